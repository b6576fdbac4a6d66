"""The ladder's first try on a GPU: every rewrite, a measured kernel for each Region, and a CUDA graph."""

from burnish.core.protocols import Lab, Workshop
from burnish.core.steps import (
    ADDING_WORK,
    HALF_PRECISION,
    INSTEAD_OF_KERNELS,
    KERNELS,
    MIXED_PRECISION,
    PARALLEL_STREAMS,
    TF32,
    Plan,
)
from burnish.core.verdict import Judged

_GIVING_UP = (
    (MIXED_PRECISION,),
    (HALF_PRECISION,),
    (HALF_PRECISION, MIXED_PRECISION),
    (HALF_PRECISION, MIXED_PRECISION, TF32),
)
"""What is left out, from the fastest plan to the most exact."""


async def with_kernels(lab: Lab, workshop: Workshop, offered: Plan) -> tuple[Judged | None, int]:
    """The best Program with kernels if it beats eager, and how many of its ops no Region covers."""
    tried: set[Plan] = {()}
    for omitted in _GIVING_UP if KERNELS in offered else ():
        whole, leftovers = await workshop.outline(_without(offered, *INSTEAD_OF_KERNELS, *omitted))
        if whole in tried:
            continue
        tried.add(whole)
        doubtful = [step for step in whole if step in (*ADDING_WORK, PARALLEL_STREAMS)]
        lesser = {
            step: plan for step in doubtful if (plan := (await workshop.outline(_without(whole, step)))[0])
        }
        first, *others = rungs = await _judge(lab, workshop, [whole, *lesser.values()])
        best = max(rungs, key=lambda rung: rung.speed)
        if not best.verdict.correct:
            continue
        needless = [step for step, rung in zip(lesser, others, strict=True) if rung.speed > first.speed]
        if len(needless) > 1 and (least := (await workshop.outline(_without(whole, *needless)))[0]):
            best = max(await _judge(lab, workshop, [best.program.steps, least]), key=lambda rung: rung.speed)
        return best if best.beats(None) else None, leftovers
    return None, 0


def _without(plan: Plan, *omitted: str) -> Plan:
    return tuple(step for step in plan if step not in omitted)


async def _judge(lab: Lab, workshop: Workshop, plans: list[Plan]) -> list[Judged]:
    programs = [await workshop.emit(plan) for plan in plans]
    lab.announce("rules: kernels")
    return await lab.judge("kernels/" + ",".join("+".join(plan) for plan in plans), programs)
