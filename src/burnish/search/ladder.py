"""The rules' ladder: each step is kept only if the judge finds it correct and faster."""

import itertools

from burnish.core.protocols import Lab, Workshop
from burnish.core.steps import (
    CUDA_GRAPH,
    FUSE_CONVOLUTIONS,
    HALF_PRECISION,
    INDUCTOR,
    MIXED_PRECISION,
    SETTLED_WITHOUT_INDUCTOR,
    WHOLE_MODEL,
    WITH_KERNELS,
    Plan,
)
from burnish.core.verdict import NOISE, Judged
from burnish.search.kernel_rung import with_kernels


class Ladder:
    def __init__(self, workshop: Workshop) -> None:
        self._workshop = workshop
        self._best: Judged | None = None
        self._passed_over: list[str] = []
        self._can_mix = False

    async def search(self, lab: Lab, start: Judged | None) -> Judged | None:
        offered = await self._workshop.steps()
        split = offered.index(WHOLE_MODEL) if WHOLE_MODEL in offered else len(offered)
        offered, whole = offered[:split], offered[split:]
        kernels, leftovers = await with_kernels(lab, self._workshop, offered)
        if offered and (kernels is None or leftovers):  # Otherwise Inductor would have nothing to fuse.
            await self._with_libraries(lab, offered)
        if kernels:
            plan, self._best = self._kept, kernels
            if plan:
                # The plan may have raced alone before, so the key names its rival too.
                await self._race(lab, [plan], "kernels against libraries", within=kernels.program.steps)
        if whole:
            starts = dict.fromkeys([whole[:1], whole])
            ends = [(), (INDUCTOR,), *[(CUDA_GRAPH,), (INDUCTOR, CUDA_GRAPH)] * (CUDA_GRAPH in offered)]
            plans = [(*start, *end) for start in starts for end in ends][1:]
            await self._race(lab, plans, "wrappers around the whole model")
        return max(filter(None, (start, self._best)), key=lambda item: item.speed, default=None)

    async def _with_libraries(self, lab: Lab, offered: Plan) -> None:
        steps = tuple(step for step in offered if step not in (*WITH_KERNELS, MIXED_PRECISION))
        self._can_mix = MIXED_PRECISION in offered
        compiler = steps.index(INDUCTOR)
        await self._climb(lab, steps[:compiler])
        uncompiled = self._kept
        compiled = await self._compile(lab)
        if last := steps[compiler + 1 :]:
            # Inductor's cost per call can hide its gain until a CUDA graph takes that cost away.
            await self._race(lab, [(*plan, *last) for plan in (uncompiled, *compiled)], ", ".join(last))

    @property
    def _kept(self) -> Plan:
        return self._best.program.steps if self._best else ()

    async def _climb(self, lab: Lab, untried: Plan) -> None:
        """Judges all further rungs at once, as if each will hold, and starts again above one that harms."""
        while untried:
            plans = list(itertools.accumulate(((step,) for step in untried), initial=self._kept))[1:]
            rungs = await self._judge(lab, plans, f"rules: {', '.join(untried)}")
            foot, reached = self._best, 0
            for height, rung in enumerate(rungs, 1):
                if rung.beats(self._best):
                    self._best, reached = rung, height
            climbed = zip(untried[:reached], [foot, *rungs], rungs, strict=False)
            unproven = [step for step, below, rung in climbed if not rung.beats(below)]
            instead: Plan = ()
            for step, rung in zip(untried[reached:], rungs[reached:], strict=True):
                reached += 1
                self._passed_over += [step] * rung.verdict.correct
                if self._is_harmful(rung):
                    if step == HALF_PRECISION and not rung.verdict.correct and self._can_mix:
                        instead = (MIXED_PRECISION,)
                    break
            untried = (*instead, *untried[reached:])
            if unproven:
                await self._prune(lab, unproven)

    def _is_harmful(self, rung: Judged) -> bool:
        """Whether the rungs above it could not show what their own steps gain."""
        if not rung.verdict.correct:
            return True
        return self._best.beats(rung) if self._best else rung.speed < 1 / NOISE

    async def _prune(self, lab: Lab, unproven: list[str]) -> None:
        """A step that gained nothing on its own rung stays only if the whole is slower without it."""
        kept = self._kept
        omissions = dict.fromkeys([tuple(unproven), *((step,) for step in unproven)])
        plans = [tuple(step for step in kept if step not in omitted) for omitted in omissions]
        rungs = await self._judge(lab, plans, f"rules: without {', '.join(unproven)}", within=kept)
        whole = self._best
        harmless = {
            omitted: rung
            for omitted, rung in zip(omissions, rungs, strict=True)
            if rung.beats(None) and not (whole and whole.beats(rung))
        }
        if not harmless:
            return
        dropped = next(iter(harmless))
        for omitted, rung in harmless.items():
            if rung.beats(harmless[dropped]):
                dropped = omitted
        self._best = harmless[dropped]
        self._passed_over += dropped
        if rest := [step for step in unproven if step not in dropped and (step,) in harmless]:
            await self._prune(lab, rest)

    async def _compile(self, lab: Lab) -> list[Plan]:
        """A step that lost by adding a cast or a transpose gets a second chance: Inductor fuses those."""
        again = [step for step in self._passed_over if step not in SETTLED_WITHOUT_INDUCTOR]
        plans = [
            (*(step for step in steps if step != FUSE_CONVOLUTIONS), INDUCTOR)  # Inductor cannot trace those.
            for steps in (self._kept, (*self._kept, *again))
        ]
        return await self._race(lab, plans, INDUCTOR)

    async def _race(self, lab: Lab, plans: list[Plan], stage: str, within: Plan = ()) -> list[Plan]:
        """Keeps the best of these alternatives, and returns those that are correct."""
        rungs = await self._judge(lab, list(dict.fromkeys(plans)), f"rules: {stage}", within)
        for rung in rungs:
            if rung.beats(self._best):
                self._best = rung
        return [rung.program.steps for rung in rungs if rung.verdict.correct]

    async def _judge(self, lab: Lab, plans: list[Plan], stage: str, within: Plan = ()) -> list[Judged]:
        """The best so far runs again beside the new rungs, since only times of one race compare."""
        lab.announce(stage)
        programs = [await self._workshop.emit(plan) for plan in plans]
        key = "rules/" + ",".join("+".join(plan) for plan in plans)
        key += f" within {'+'.join(within)}" if within else ""
        if self._best is None:
            return await lab.judge(key, programs)
        again, *rungs = await lab.judge(key, [self._best.program, *programs])
        self._best = again if again.verdict.correct else None
        return rungs
