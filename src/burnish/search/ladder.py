"""The rules' ladder: each step is kept only if the judge finds it correct and faster."""

import itertools

from burnish.core.protocols import Lab, Workshop
from burnish.core.steps import FUSE_CONVOLUTIONS, INDUCTOR
from burnish.core.verdict import Judged

Plan = tuple[str, ...]


class Ladder:
    def __init__(self, workshop: Workshop) -> None:
        self._workshop = workshop
        self._best: Judged | None = None
        self._passed_over: list[str] = []

    async def search(self, lab: Lab, start: Judged | None) -> Judged | None:
        steps = await self._workshop.steps()
        if not steps:
            return start
        compiler = steps.index(INDUCTOR)
        await self._climb(lab, steps[:compiler])
        await self._compile(lab)
        await self._climb(lab, steps[compiler + 1 :])
        return max(filter(None, (start, self._best)), key=lambda item: item.speed, default=None)

    @property
    def _kept(self) -> Plan:
        return self._best.program.steps if self._best else ()

    async def _climb(self, lab: Lab, untried: Plan) -> None:
        """Judges all further rungs at once, as if each will hold, and starts again above one that fails."""
        while untried:
            plans = list(itertools.accumulate(((step,) for step in untried), initial=self._kept))[1:]
            for rung in await self._judge(lab, plans, f"rules: {', '.join(untried)}"):
                step, untried = untried[0], untried[1:]
                if not rung.beats(self._best):
                    self._passed_over += [step] * rung.verdict.correct
                    break
                self._best = rung

    async def _compile(self, lab: Lab) -> None:
        """A step that lost by adding a cast or a transpose gets a second chance: Inductor fuses those."""
        plans = dict.fromkeys(
            (*(step for step in steps if step != FUSE_CONVOLUTIONS), INDUCTOR)  # Inductor cannot trace those.
            for steps in (self._kept, (*self._kept, *self._passed_over))
        )
        for rung in await self._judge(lab, list(plans), f"rules: {INDUCTOR}"):
            if rung.beats(self._best):
                self._best = rung

    async def _judge(self, lab: Lab, plans: list[Plan], stage: str) -> list[Judged]:
        """The best so far runs again beside the new rungs, since only times of one race compare."""
        lab.announce(stage)
        programs = [await self._workshop.emit(plan) for plan in plans]
        key = "rules/" + ",".join("+".join(plan) for plan in plans)
        if self._best is None:
            return await lab.judge(key, programs)
        again, *rungs = await lab.judge(key, [self._best.program, *programs])
        self._best = again if again.verdict.correct else None
        return rungs
