"""Runs with made-up Verdicts, in which every text that comes from outside can be chosen."""

from dataclasses import replace

from burnish.api.config import settings_from
from burnish.core.audit import Audit, Catches, Defect
from burnish.core.feedback import Note
from burnish.core.plain import to_plain
from burnish.core.problem import Environment, Facts, Problem
from burnish.core.profile import Gaps, KernelTime, Peaks, Survey, Timeline, Work
from burnish.core.program import Program
from burnish.core.query import Query, Reply
from burnish.core.result import Contribution, Result
from burnish.core.verdict import Baseline, Judged, Kernel, OutputError, Ratio, Verdict
from burnish.runs import person
from burnish.runs.run import Run

LONG_KERNEL = (
    "sm90_xmma_fprop_implicit_gemm_f16f16_f16f32_f32_nhwckrsc_nhwc_tilesize128x128x64_warpgroupsize1x1x1"
)


def correct(speed, text="output"):
    return Verdict(
        "correct",
        "The Program passed every probe.",
        errors=(OutputError(text, text, "norm", 1e-6, 4e-6),),
        relative_error=1e-6,
        outputs_checked=64,
        time_ms=8 / speed,
        speedup={
            name: Ratio(speed / own, 0.9 * speed / own, 1.1 * speed / own)
            for name, own in (("eager", 1), ("tuned", 2))
        },
        baselines={
            "eager": Baseline("eager", 8.0),
            "tuned": Baseline(text, 4.0, None, {text: "4 ms", "b": text}),
        },
        kernels=(Kernel(text, "program", 1, 1.0),),
        notes=(text,),
    )


def timeline(*names):
    kernels = tuple(KernelTime(name, 2, 1 / rank, 0.1) for rank, name in enumerate(names, 1))
    return Timeline(3.0, 2.0, 0.1, Gaps(1, 0.1, 0.1, names[0]), 4, kernels, (), 0, 0.0)


def source(number, text="", lines=20):
    body = [f"    step_{line} = compute({line})" for line in range(lines)]
    return "\n".join([f"# {text}", "class ModelNew:", *body[:10], f"    version = {number}", *body[10:], ""])


def searched(folder, count=4, text="plain", lines=20, settings=None, **changes):
    """Each Program comes from the one before it. Every third fails, and the last one wins."""
    problem = Problem(text, source(0, text, lines), made_from=text)
    environment = Environment("cuda", text, "2.11")
    audit = Audit((Defect("input_blind", text),), (Catches(text, ("zeros",), ("bf16",)),))
    with Run.create(folder, problem, settings_from(settings or {})) as run:
        journal, parent = run.journal, None
        journal.set_note("facts", to_plain(Facts(environment, (text,), (text,), audit=audit)))
        person.add_note(journal, Note(text))
        for number in range(count + 1):
            prompt = f"{text}\nImprove this:\n{source(number - 1, text, lines)}"
            query = Query(f"q{number}", "optimizer" if number else "brainstormer", prompt)
            reply = Reply(f"{text}\n```python\n{source(number, text, lines)}```", text, 100, 50, 0.25)
            journal.record_reply(journal.record_call(query, "provider", None).seq, reply)
            if number:
                program = Program(
                    source(number, text, lines), "agent", f"{text} {number}", (), parent, query.id
                )
                fails = number % 3 == 0 and number < count
                verdict = Verdict("failed", text, log=text) if fails else correct(1 + number, text)
                journal.record_judged(f"agent/{program.id}", [Judged(program, verdict)])
                parent = program.id
        before = timeline(text, LONG_KERNEL, *(f"kernel_{n}" for n in range(10)))
        work, peaks = Work(10**9, 10**6, 10**6, 10**6), Peaks(1e13, "tf32", 1e12, 0.01)
        journal.set_note(Survey.key(program.id), to_plain(Survey(before, timeline(text), work, peaks)))
        result = Result(
            text,
            "improved",
            text,
            verdict.speedup,
            count + 1,
            0.25 * (count + 1),
            origin="agent",
            applied=(text,),
            verdict=verdict,
            environment=environment,
            contributions=(Contribution("rewrites", (text,), Ratio(1.5, 1.4, 1.6)),),
            over_rules=Ratio(2.0, 1.9, 2.1),
        )
        run.save(replace(result, **changes), f"# A header.\n\n{program.source}")
    return folder
