"""Finds the hottest Regions of the rules' Program, and judges the model with agents' answers in them."""

import contextlib
import dataclasses
import statistics
from collections.abc import Mapping
from typing import Any

from burnish.api.lab import RunLab
from burnish.api.region_lab import RegionLab, still_cut
from burnish.core.plain import from_plain
from burnish.core.program import Program
from burnish.core.region import Hotspot
from burnish.core.steps import STITCHED, Plan
from burnish.core.verdict import Judged, Ratio, Verdict
from burnish.runs.winners import Winners

_UNKNOWN = Ratio(1.0, 1.0, 1.0)
"""The gain over a Program of the rules that could not be timed."""


class RunStitcher:
    """Implements `Stitcher`, on the Program of one plan."""

    def __init__(self, lab: RunLab, plan: Plan, labs: contextlib.ExitStack) -> None:
        self._lab, self._plan, self._labs = lab, plan, labs
        self._label = "+".join(plan)
        self._winners = Winners(
            lab.facts.environment, lab.settings.judge.precision, lab.settings.search.cache
        )
        self._parts: dict[str, Mapping[Hotspot, Program]] = {}
        self._copying: set[str] = set()
        """The Programs that were right only in a CUDA graph with buffers of its own."""
        self._opened: list[RegionLab] = []
        self._base: Program | None = None

    async def hottest(self) -> list[Hotspot]:
        found = await self._outlined()
        if not found["hotspots"]:
            return []
        self._lab.announce("agents: timing each Region")
        times = await self._lab.noted(f"launches/{self._label}", lambda: self._time(found["numbered"]))
        timed = [_timed(from_plain(Hotspot, hotspot), times) for hotspot in found["hotspots"]]
        return sorted((hotspot for hotspot in timed if hotspot.share), key=lambda hotspot: -hotspot.share)

    async def recall(self) -> dict[Hotspot, Program]:
        if self._lab.note("recalled") == {} or (self._lab.note("recalled") is None and not self._winners):
            await self._lab.noted("recalled", dict)
            return {}
        hotspots = {x["fingerprint"]: from_plain(Hotspot, x) for x in (await self._outlined())["hotspots"]}
        sources = await self._lab.noted("recalled", lambda: self._winners.among(hotspots))
        return {hotspots[found]: Program(source, "agent", "remembered") for found, source in sources.items()}

    async def lab_for(self, hotspot: Hotspot) -> RegionLab:
        async def in_place(program: Program) -> Verdict:
            judged, gain = await self.stitch({hotspot: program})
            if gain:
                return dataclasses.replace(judged.verdict, speedup={"eager": gain}, baselines={})
            reason = f"It passed alone, but not inside the whole model. {judged.verdict.reason}"
            return dataclasses.replace(judged.verdict, reason=reason)

        self._opened.append(
            lab := self._labs.enter_context(RegionLab(self._lab, self._plan, hotspot, in_place))
        )
        await lab.study()
        if lab.facts.unverifiable:
            lab.remark(f"The Region {hotspot.modules[0]} went to no agent. {lab.facts.unverifiable}")
        return lab

    async def stitch(self, parts: Mapping[Hotspot, Program]) -> tuple[Judged, Ratio | None]:
        base = self._base = self._base or await self._lab.emit(self._plan)
        # A graph that reads the caller's tensors in place is wrong if a library's kernel touches them.
        for copies in dict.fromkeys([self._any_copies(parts), True]):
            program = await self._program(base, parts, copies)
            before, judged = await self._lab.judge(f"stitched/{program.id}", [base, program])
            if judged.verdict.status != "wrong":
                break
        if not judged.verdict.correct:
            return judged, None
        if copies and len(parts) == 1:
            self._copying |= {part.id for part in parts.values()}
        if not before.verdict.correct:
            before, judged = await self._lab.judge(f"stitched/{program.id}/again", [base, program])
        return judged, judged.gain_over(before) or (_UNKNOWN if judged.verdict.correct else None)

    async def unjudged(self, parts: Mapping[Hotspot, Program]) -> Program:
        """For the final judgement, where the time cap left no room to race it."""
        return await self._program(await self._lab.emit(self._plan), parts, self._any_copies(parts))

    def remember(self, program: Program) -> None:
        for hotspot, part in self._parts.get(program.id, {}).items():
            self._winners.record(hotspot.fingerprint, part.source)

    def abandon_search(self) -> None:
        for lab in self._opened:
            lab.abandon_search()

    def _any_copies(self, parts: Mapping[Hotspot, Program]) -> bool:
        return any(part.id in self._copying for part in parts.values())

    async def _program(self, base: Program, parts: Mapping[Hotspot, Program], copies: bool) -> Program:
        sources = {hotspot.fingerprint: part.source for hotspot, part in parts.items()}
        names = ",".join(f"{hotspot.fingerprint}={part.id}" for hotspot, part in parts.items())
        source = await self._lab.noted(
            f"stitch/{self._label}/{names}{'/copies' * copies}",
            lambda: still_cut(
                self._lab.call_with_choices("stitch", self._plan, sources=sources, copies=copies)
            ),
        )
        label = "; ".join(
            f"{hotspot.modules[0]}{f' and {len(hotspot.modules) - 1} alike' * (len(hotspot.modules) > 1)}"
            f" ({part.label})"
            for hotspot, part in parts.items()
        )
        query = self._lab.journal.last_called(part.query for part in parts.values())
        program = Program(source, "agent", label, (*self._plan, STITCHED), base.id, query)
        self._parts[program.id] = dict(parts)
        return program

    async def _outlined(self) -> Any:
        key = f"hotspots/{self._label}"
        found = await self._lab.noted(key, lambda: self._lab.call_with_choices("hotspots", self._plan))
        self._lab.remark(*found.get("notes", ()))
        return found

    def _time(self, numbered: str) -> dict[str, float]:
        traced = self._lab.open_judge().trace(Program(numbered, "rules", "numbered"))
        return {module.name: module.time_ms for module in traced[1]} if traced else {}


def _timed(hotspot: Hotspot, times: Mapping[str, float]) -> Hotspot:
    each = tuple(
        statistics.fmean(times.get(str(number), 0.0) for number in alike)
        for alike in zip(*hotspot.launches, strict=True)
    )
    share = len(hotspot.launches) * sum(each) / (sum(times.values()) or 1.0)
    return dataclasses.replace(hotspot, launches_ms=each, share=share)
