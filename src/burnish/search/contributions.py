"""What each group of steps gave, from one race in which each Program adds a group to the one before."""

import itertools

from burnish.core.protocols import Lab, Workshop
from burnish.core.result import Contribution
from burnish.core.steps import GROUPS
from burnish.core.verdict import Judged, Ratio


async def contributions(
    lab: Lab, workshop: Workshop, choice: Judged
) -> tuple[Judged, tuple[Contribution, ...]]:
    """Also returns the choice again: a Program with fewer groups, if that turns out faster."""
    steps = choice.program.steps
    groups = {name: used for name, known in GROUPS.items() if (used := tuple(s for s in known if s in steps))}
    rungs = [choice]
    if len(groups) > 1:
        lab.announce("rules: measuring what each step gave")
        plans = list(itertools.accumulate(groups.values()))[:-1]
        programs = [await workshop.emit([step for step in steps if step in plan]) for plan in plans]
        rungs = await lab.judge(f"contributions/{choice.program.label}", [*programs, choice.program])
    found: list[Contribution] = []
    best, below, count = rungs[-1], None, len(rungs)
    for height, ((name, used), rung) in enumerate(zip(groups.items(), rungs, strict=True), 1):
        found.append(Contribution(name, tuple(GROUPS[name][step] for step in used), _gain(rung, below)))
        below = rung if rung.verdict.correct else below
        if rung.speed > best.speed and rung.beats(None):
            best, count = rung, height
    return best, tuple(found[:count])


def _gain(rung: Judged, below: Judged | None) -> Ratio | None:
    if rung.verdict.speedup is None:
        return None
    if below is None:
        return rung.verdict.speedup["eager"]
    rounds = min(len(below.verdict.rounds_ms), len(rung.verdict.rounds_ms))
    return Ratio.of(below.verdict.rounds_ms[:rounds], rung.verdict.rounds_ms[:rounds])
