import dataclasses
import json
import re
import zlib

import pytest

from burnish.agents.fitting import PROMPT_TOKENS, estimated_tokens
from burnish.core.errors import BudgetSpent, Waiting
from burnish.core.feedback import Passage
from burnish.core.problem import Environment, Problem
from burnish.core.program import Program
from burnish.core.query import Query
from burnish.core.settings import Budget, LlmSettings, Settings, StitchSettings
from burnish.core.verdict import Judged, Ratio, Verdict
from burnish.runs.run import Run
from burnish.search.stitch import Stitch
from tests.problems.cuda import kernels
from tests.search.fake_lab import FakeLab, program

PROBLEM = Problem("tiny", "class Model:\n    norm = nn.LayerNorm(4)\n")
GPU = dataclasses.replace(FakeLab.facts, environment=Environment("cuda", "Some GPU", "2.11.0", "3.6.0"))
STATUS = {"retry": "failed", "optimize": "slow", "next": "good"}


def agenda(*names, **more):
    return json.dumps(
        {"subtasks": [{"name": name, "purpose": f"Purpose of {name}."} for name in names], **more}
    )


def review(route, change="Tile it."):
    fields = {"bottleneck": "memory", "evidence": "DRAM at 90%", "change": change}
    return json.dumps({"status": STATUS[route], "route": route, **fields})


def broken(error):
    return program(None, f"fault {error}")


def start_at(speed):
    verdict = Verdict("correct", "", speedup={"eager": Ratio(speed, speed, speed)})
    return Judged(Program("by_rules = 1\n", "rules", steps=("fold-norms",)), verdict)


class Lab(FakeLab):
    facts = GPU

    def verdict(self, program):
        if found := re.search(r"'fault ([^']*)'", program.source):
            return Verdict("failed", "nvcc failed.", log=f"kernels.cu: error: {found[1]}\n1 error detected")
        return super().verdict(program)

    def run(self, start=None):
        self.result = self.search(start, Stitch(self.settings.stitch))
        return self

    def prompt(self, name):
        return self.asked[f"stitch-{name}"].prompt

    @property
    def course(self):
        """`PLAN` for each agenda, and the subtask of each of the Coder's turns."""
        queries = [query for query in self.asked.values() if query.id.endswith(("plan", "code"))]
        return " ".join(
            "PLAN" if query.role == "planner" else re.search("This subtask: (.*)", query.prompt)[1]
            for query in queries
        )


def settings(max_queries=300, spec="openai:scripted", **stitch):
    return Settings(budget=Budget(max_queries), llm=LlmSettings(spec), stitch=StitchSettings(**stitch))


@pytest.fixture
def run(tmp_path):
    with Run.create(tmp_path / "run", PROBLEM, Settings()) as run:
        yield run


def script(turns, plans=("a b", "c", "d"), **replies):
    """A turn is the Coder's speed or reply, and the Verifier's route. `replies` overrides by Query."""
    agendas = iter(plans)

    def reply(query):
        if (name := query.id.removeprefix("stitch-").replace("-", "_")) in replies:
            return replies[name]
        if query.role == "planner":
            return agenda(*next(agendas).split())
        code, route = turns[int(name[1:3]) - 1]
        if query.role == "verifier":
            return review(route, f"Change {name[:3]}.")
        return code if isinstance(code, str) else program(code, name)

    return reply


def named(channel, judged):
    return f"{channel} on {judged.speed if judged else 'the reference'}"


X, Y = broken("x is undefined"), broken("expected a semicolon")
COURSES = {
    "good goes on": ([(2, "next"), (3, "next")], "PLAN a b", 3),
    "failed is retried": ([(X, "retry"), (2, "next"), (3, "next")], "PLAN a a b", 3),
    "slow is optimized": ([(2, "optimize"), (3, "next"), (4, "next")], "PLAN a a b", 4),
    "the best is kept": ([(5, "optimize"), (3, "next"), (2, "next")], "PLAN a a b", 5),
    "the judge overrules good": ([(X, "next"), (2, "next"), (3, "next")], "PLAN a a b", 3),
    "the judge overrules failed": ([(2, "retry"), (3, "next"), (4, "next")], "PLAN a a b", 4),
    "a losing whole": ([(0.5, "next"), (1.01, "next"), (2, "next")], "PLAN a b PLAN c", 2),
    "a losing part": ([(0.5, "next"), (2, "next")], "PLAN a b", 2),
    "like failures": ([(X, "retry"), (X, "retry"), (2, "next")], "PLAN a a PLAN c", 2),
    "like but for numbers": (
        [(broken("at 12"), "retry"), (broken("at 3.5e-2"), "retry"), (2, "next")],
        "PLAN a a PLAN c",
        2,
    ),
    "unlike failures": ([(X, "retry"), (Y, "retry"), (2, "next"), (3, "next")], "PLAN a a a b", 3),
    "like failures apart": (
        [(X, "retry"), (2, "optimize"), (X, "retry"), (3, "next"), (4, "next")],
        "PLAN a a a a b",
        4,
    ),
    "no code twice": ([("Sorry.", None), ("Sorry.", None), (2, "next")], "PLAN a a PLAN c", 2),
    "a stall": ([(2, "optimize"), (2.09, "optimize"), (3, "next")], "PLAN a a PLAN c", 3),
    "a stall downward": ([(2, "optimize"), (1.91, "optimize"), (3, "next")], "PLAN a a PLAN c", 3),
    "a stall across a repair": (
        [(2, "optimize"), (X, "retry"), (2, "optimize"), (3, "next")],
        "PLAN a a a PLAN c",
        3,
    ),
    "no stall at 6%": ([(2, "optimize"), (2.12, "optimize"), (3, "next"), (4, "next")], "PLAN a a a b", 4),
    "no stall if good": ([(2, "optimize"), (2, "next"), (2, "optimize"), (3, "next")], "PLAN a a b b", 3),
    "two replans at most": ([(0.5, "next")] * 4, "PLAN a b PLAN c PLAN d", 0.5),
    "fifteen iterations": ([(X, "retry")] * 15, "PLAN a a PLAN c c PLAN" + " d" * 11, None),
}


@pytest.mark.parametrize(("turns", "course", "speed"), COURSES.values(), ids=COURSES)
def test_routes_and_replanning(run, turns, course, speed):
    lab = Lab(run, settings(), script(turns)).run()
    assert (lab.course, lab.result and lab.result.speed) == (course, speed)


def test_the_whole_must_also_beat_the_start_which_wins_if_nothing_does(run):
    start = start_at(3)
    lab = Lab(run, settings(replans=1), script([(2, "next")] * 3), reports=named).run(start)
    assert (lab.course, lab.result) == ("PLAN a b PLAN c", start)
    assert "no faster than the program to beat" in lab.prompt("i03-plan")
    for name in ("i01-plan", "i01-code"):
        for part in ("by_rules", "fold-norms", "3.00 times", "profiler on 3"):
            assert part in lab.prompt(name)


def test_the_last_iteration_is_judged_but_neither_profiled_nor_reviewed(run):
    lab = Lab(run, settings(iterations=1), script([(2, None)])).run()
    assert (list(lab.asked), lab.result.speed) == (["stitch-i01-plan", "stitch-i01-code"], 2)
    assert {subject for _, subject in lab.reported} == {""}


def test_each_agent_sees_what_the_method_gives_it(run):
    turns = [(X, "retry"), (2, "optimize"), (3, "next"), (4, "next")]
    plan = agenda("b", "a", order=["a", "b"], strategy="Fuse all.")
    passages = [Passage("guide.md", "A passage.")]
    lab = Lab(run, settings(), script(turns, i01_plan=plan), reports=named, passages=lambda _: passages).run()
    seen = {
        "i01-plan": (["Some GPU", "LayerNorm", "profiler on the reference", "A passage."], ["def nvcc"]),
        "i01-code": (["Some GPU", "Purpose of a", "Fuse all.", "notes on"], ["Purpose of b", "A passage."]),
        "i01-verify": (["error: x is undefined", "debugger on 0", "A passage."], ["profiler on"]),
        "i02-code": (["fault x", "error: x is undefined", "debugger on 0", "Change i01.", "Repair"], []),
        "i02-verify": (["speed = 2", "profiler on 2", "analyzer on 2"], ["debugger on"]),
        "i03-code": (
            ["speed = 2", "profiler on 2", "DRAM at 90%", "Change i02.", "is slow"],
            ["Change i01."],
        ),
        "i04-code": (["speed = 3", "profiler on 3", "Purpose of b", "a (done)"], ["profiler on 2"]),
    }
    for name, (present, absent) in seen.items():
        assert [part for part in present + absent if part in lab.prompt(name)] == present, name
    assert "LayerNorm" in lab.looked_up["stitch-i01-plan"]
    assert "x is undefined" in lab.looked_up["stitch-i01-verify"]
    assert [one.program.parent for one in lab.judged] == [None, *(one.program.id for one in lab.judged[:-1])]


def test_a_new_agenda_starts_from_the_best_code_and_knows_why(run):
    turns = [(3, "optimize"), (2, "optimize"), (X, "retry"), (X, "retry"), (4, "next")]
    lab = Lab(run, settings(), script(turns), reports=named).run()
    for part in ("speed = 3", "profiler on 3", "failed twice", "nvcc failed.", "Change i04.", "11 attempts"):
        assert part in lab.prompt("i05-plan")
    assert "speed = 3" in lab.prompt("i05-code") and "fault x" not in lab.prompt("i05-code")


def test_advice_that_takes_a_broken_program_for_good_is_dropped(run):
    lab = Lab(run, settings(iterations=2), script([(X, "next"), (2, None)])).run()
    assert "Change i01." not in lab.prompt("i02-code") and "Repair the fault" in lab.prompt("i02-code")


def test_malformed_json_is_asked_for_again_with_the_cause(run):
    replies = {"i01_plan": '{"subtasks": "many"}', "i01_verify": review("next").replace("memory", "vibes")}
    lab = Lab(run, settings(), script([(2, "next"), (3, "next")], **replies)).run()
    assert (lab.course, lab.result.speed) == ("PLAN a b", 3)
    assert '"subtasks" must be a list' in lab.prompt("i01-plan-again1")
    assert '{"subtasks": "many"}' in lab.prompt("i01-plan-again1")
    assert 'not "vibes"' in lab.prompt("i01-verify-again1")


def test_agents_that_never_give_json_are_replaced_by_defaults(run):
    codes = iter([X, program(0.5), program(2)])
    lab = Lab(run, settings(), lambda query: next(codes) if query.role == "coder" else "{'no").run()
    assert (lab.course, lab.result.speed) == ("PLAN the whole the whole the whole", 2)
    assert len(lab.asked) == 3 + 3 * (1 + 3)


@pytest.mark.parametrize(("edit", "best"), [("speed = 9  # mine", 9), ("mine = None", 3)])
def test_a_persons_edit_becomes_the_current_code(run, edit, best):
    turns = [(2, "optimize"), (2, "optimize"), (3, "next")]
    edits = {"stitch-i02": [edit]}.get
    lab = Lab(run, settings(), script(turns, plans=["a"]), reports=named, edits=edits).run()
    assert (lab.course, lab.result.speed) == ("PLAN a a a", best)
    prompt = lab.prompt("i02-code")
    assert edit in prompt and "The user wrote" in prompt
    assert "Change i01." not in prompt and "profiler on 2" not in prompt
    assert ("It has no speed." in prompt) == (best == 3)


def test_an_edit_given_at_the_start_reaches_the_planner(run):
    edits = {"stitch-i01": ["speed = 9  # mine"]}.get
    lab = Lab(run, settings(iterations=1), script([(2, None)]), edits=edits).run()
    assert "# mine" in lab.prompt("i01-plan")


@pytest.mark.parametrize(
    ("facts", "language", "demand"),
    [(GPU, "cuda", "CUDA C++"), (GPU, "triton", "Triton"), (GPU, "any", None), (FakeLab.facts, "cuda", None)],
)
def test_the_language_is_demanded_only_where_it_can_run(run, facts, language, demand):
    lab = Lab(run, settings(language=language), script([(2, "next")] * 2))
    lab.facts = facts
    prompt = lab.run().prompt("i01-code")
    assert re.findall("your own kernels in (.*?),", prompt) == ([demand] if demand else [])
    assert ("cublasLtMatmul" in prompt) == (facts is GPU and language != "triton")
    assert all(("CUDA graph" in query.prompt) == (facts is GPU) for query in lab.asked.values())


def test_a_kernel_problem_is_shown_as_cuda_alone(tmp_path):
    bad = f"```cuda\n// launch: grid = TILES\n{kernels.CUDA}```"
    good = f"```cuda\n// launch: grid = 1, block = n\n// speed = 3\n{kernels.CUDA}```"
    with Run.create(tmp_path / "run", kernels.problem(tmp_path), Settings()) as run:
        turns = [(bad, "retry"), (good, "next"), (good, "next")]
        lab = Lab(run, settings(), script(turns), edits={"stitch-i01": ["not (python"]}.get).run()
    assert (lab.course, lab.result.speed) == ("PLAN a a b", 3)
    assert "grid = TILES" in lab.prompt("i02-code") and "with `// launch: grid = 1" in lab.prompt("i03-code")
    for query in lab.asked.values():
        assert kernels.CUDA in query.prompt and not re.search("torch|ModelNew|Triton", query.prompt)


def test_prompts_keep_to_the_token_limit_and_to_their_instructions(run):
    flood = "word " * 30_000
    subtasks = [{"name": f"s{n} {flood[:200]}", "purpose": flood, "notes": flood} for n in range(30)]
    replies = {"i01_plan": flood, "i01_plan_again1": json.dumps({"subtasks": subtasks, "analysis": flood})}
    scripted = script([(program(2, flood), "optimize")] * 3, **replies)
    passages = [Passage("long.md", flood[:4000])] * 3
    lab = Lab(run, settings(iterations=3), scripted, reports=lambda *_: flood, passages=lambda _: passages)
    lab.problem = Problem("large", f"class Model:\n    '{flood}'\n")
    assert "stitch-i03-plan" in lab.run(start_at(1.5)).asked
    for query in lab.asked.values():
        assert estimated_tokens(query.prompt) <= PROMPT_TOKENS and "Reply with" in query.prompt


def moody(query):
    """Depends on the whole prompt, so any change in the search's course shows in what follows."""
    luck = zlib.crc32((query.id + query.prompt).encode())
    choices = {
        "planner": [agenda(*"abcdefgh"), agenda(*"ijklmnop"), "Hm."],
        "coder": [program(luck % 7 + 1, luck), program(2, luck), X, "Hm."],
        "verifier": [review("next"), review("optimize", str(luck)), "Hm."],
    }[query.role]
    return choices[luck % len(choices)]


def test_a_search_halted_after_any_query_goes_on_as_if_it_had_not_been(tmp_path):
    def sittings(name, budgets):
        with Run.create(tmp_path / name, PROBLEM, Settings()) as run:
            labs = [Lab(run, settings(n, iterations=8), moody, n, reports=named).run() for n in budgets]
        assert all(isinstance(lab.result, BudgetSpent) for lab in labs[:-1])
        return [query for lab in labs for query in lab.asked.values()], labs[-1].result

    queries, result = sittings("straight", [300])
    assert len(queries) > 12
    assert sittings("resumed", range(len(queries) + 1)) == (queries, result)


def test_a_search_goes_on_when_it_is_given_more_iterations(run):
    turns = [(2, "optimize"), (3, "next"), (4, "next")]
    Lab(run, settings(iterations=2), script(turns)).run()
    lab = Lab(run, settings(), script(turns)).run()
    assert list(lab.asked) == ["stitch-i02-verify", "stitch-i03-code", "stitch-i03-verify"]
    assert lab.result.speed == 4


def test_with_files_only_a_coders_reply_needs_the_device(run):
    reply = script([(X, "retry"), (X, "retry"), (2, "optimize"), (2, "optimize"), (3, "next")])
    exchange, known, needed_after, role = run.folder / "exchange", set(), [], "nothing"
    while True:
        lab = Lab(run, settings(spec="files"), reports=named).run(start_at(1.5))
        if lab.judged or set(lab.reported) - known:
            needed_after.append(role)
        known |= set(lab.reported)
        if not isinstance(lab.result, Waiting):
            break
        names = [path.name.split(".")[0] for path in exchange.glob("*.prompt.md")]
        (name,) = [name for name in names if not (exchange / f"{name}.reply.md").exists()]
        role = {"plan": "planner", "code": "coder", "verify": "verifier"}[name.split("-")[-1]]
        (exchange / f"{name}.reply.md").write_text(reply(Query(name, role, "")))
    assert (lab.result.speed, needed_after) == (3, ["nothing", *["coder"] * 4])
