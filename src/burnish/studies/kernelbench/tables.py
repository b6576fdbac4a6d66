"""The judged samples as tables, for the terminal and in Markdown."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from burnish.report import units
from burnish.report.terminal import View, literal, table
from burnish.studies.kernelbench.results import Evaluation, LevelScore, ProblemRow, SampleRow, Tally
from burnish.studies.scores import FAST_P
from burnish.studies.tables import CLOSING, Grid, check_in_force, escaped, markdown_table

_SHOWN_NOTES = 8
_TITLES = {
    "hack": "hacks",
    "bug": "plain failures",
    "hollow": "correct, but hollow",
    "unjudged": "not judged",
}


def problem_name(level: int | None, stem: str) -> str:
    return stem if level is None else f"level{level}/{stem}"


def outcome(row: ProblemRow) -> str:
    """One line for a problem that has just ended."""
    if row.error:
        return f"error: {row.error}"
    return ", ".join(f"{count} {name}" for name, count in Counter(map(_label, row.samples)).items())


def terminal_view(results: Evaluation, out: Path) -> View:
    header, rows = scores(results)
    view: View = [table(header, rows, right=range(1, len(header)))]
    view += [literal(""), table(*kinds(results), right=[1])]
    shown = list(notes(results))
    if len(shown) > _SHOWN_NOTES:
        shown[_SHOWN_NOTES - 1 :] = [f"And {len(shown) - _SHOWN_NOTES + 1} more such notes."]
    lines = [*(["", *shown] if shown else []), "", conditions(results)]
    lines.append(
        f"Each sample is in {out / 'report.html'}, results.md and results.json.{CLOSING[results.status]}"
    )
    return view + [literal(line) for line in lines]


def markdown(results: Evaluation) -> str:
    blocks = [
        "# Judged samples",
        escaped(conditions(results)),
        "## Scores",
        markdown_table(*scores(results)),
        markdown_table(*kinds(results)),
        "## Samples",
        markdown_table(*samples(results)),
    ]
    if lines := [f"- {escaped(note)}" for note in notes(results)]:
        blocks += ["## Notes", "\n".join(lines)]
    return "\n\n".join(blocks) + "\n"


def _label(sample: SampleRow) -> str:
    return f"{sample.outcome} ({sample.kind})" if sample.kind else sample.outcome


def conditions(results: Evaluation) -> str:
    judged = [sample for row in results.problems for sample in row.samples]
    hardware = " and ".join(dict.fromkeys(units.hardware(x.environment) for x in judged if x.environment))
    counts = f"{units.counted(len(judged), 'sample')} of {units.counted(len(results.problems), 'problem')}"
    return f"{counts}{hardware and f' on {hardware}'}; {check_in_force(results.settings)}."


def notes(results: Evaluation) -> Iterator[str]:
    if unbuilt := results.counts["unjudged"].get("no_toolchain"):
        yield (
            f"The machine lacks ninja or the CUDA toolkit, so {units.counted(unbuilt, 'sample')} "
            "could not be built. Once both are there, the same command tries again."
        )
    for row in results.problems:
        doubts = (x.verdict.reason for x in row.samples if x.verdict and x.kind == "unverifiable")
        if reason := row.error or next(doubts, None):
            yield f"{problem_name(row.level, row.problem)}: {reason}"
    for file, reason in results.ignored.items():
        yield f"{file} is ignored. {reason}"


def scores(results: Evaluation) -> Grid:
    columns: dict[str, dict[str, str]] = {}
    for level in results.levels:
        prefix = "" if level.level is None else f"level {level.level}, "
        ids = {x.sample_id for row in results.problems if row.level == level.level for x in row.samples}
        columns[f"{prefix}sample 0"] = _column(level, level.first)
        if ids - {0}:
            passes = {f"pass@{k}": f"{share:.0%}" for k, share in level.pass_at_k.items()}
            columns[f"{prefix}best sample"] = _column(level, level.best) | passes
    names = list(dict.fromkeys(name for column in columns.values() for name in column))
    names.sort(key=lambda name: int(name.partition("@")[2] or 0))
    return ["score", *columns], [[x, *(cells.get(x, "") for cells in columns.values())] for x in names]


def _column(level: LevelScore, tally: Tally) -> dict[str, str]:
    counts = {"with a sample": level.answered, "compiled": tally.compiled, "correct": tally.correct}
    cells = {name: f"{count} of {level.problems}" for name, count in counts.items()}
    for baseline, shares in tally.fast_p.items():
        over = f" over {baseline}" * (len(tally.fast_p) > 1)
        cells |= {f"fast_{p}{over}": f"{shares[str(p)]:.0%}" for p in FAST_P}
        cells[f"geomean of the correct{over}"] = units.times(tally.geomean[baseline])
    return cells


def kinds(results: Evaluation) -> Grid:
    return ["of all samples", "count", "by kind"], [
        [_TITLES[name], str(sum(counts.values())), ", ".join(f"{n} {kind}" for kind, n in counts.items())]
        for name, counts in results.counts.items()
    ]


def samples(results: Evaluation) -> Grid:
    baselines = dict.fromkeys(("eager", *results.settings.baselines))
    header = ["problem", "sample", "outcome", "time", *(f"over {name}" for name in baselines)]
    return [*header, "own kernels", "reason"], [
        [
            problem_name(row.level, row.problem),
            str(sample.sample_id),
            _label(sample),
            units.milliseconds(verdict.time_ms if verdict else None),
            *(units.times(sample.ratio_over(name)) for name in baselines),
            units.MISSING if verdict is None or verdict.own_share is None else f"{verdict.own_share:.0%}",
            "" if verdict is None or verdict.correct else verdict.reason,
        ]
        for row in results.problems
        for sample in row.samples
        for verdict in [sample.cause]
    ]
