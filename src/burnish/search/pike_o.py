"""PIKE-O (Nagaitsev et al., arXiv 2511.16964): evolution on islands, with several iterations in flight."""

import asyncio
import random
from collections import deque
from collections.abc import Coroutine
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from burnish.core.errors import BurnishError
from burnish.core.protocols import Lab
from burnish.core.settings import Settings
from burnish.core.verdict import Judged
from burnish.search.frame import Candidate, Frame
from burnish.search.gathering import gathered
from burnish.search.islands import Islands, Member


@dataclass(frozen=True)
class _Iteration:
    child: asyncio.Task[Judged | None]
    island: int
    repairs_an_edit: bool = False


@dataclass(frozen=True)
class PikeO:
    settings: Settings

    async def search(self, lab: Lab, start: Judged | None) -> NoReturn:
        """Every iteration asks a new Query, so the Budget's Halt always ends it."""
        flight: deque[_Iteration] = deque()
        try:
            await self._evolve(lab, Frame(lab, start, self.settings.pike.repairs), flight)
        except BurnishError as error:  # The calls in flight are paid for.
            await gathered([_raising(error), *(iteration.child for iteration in flight)])
            raise
        finally:
            for iteration in flight:
                iteration.child.cancel()
            await asyncio.gather(*(iteration.child for iteration in flight), return_exceptions=True)

    async def _evolve(self, lab: Lab, frame: Frame, flight: deque[_Iteration]) -> NoReturn:
        """Children join in the order of their iterations, so iteration i sees those up to i - in_flight."""
        settings = self.settings.pike_o
        islands, edits = Islands(settings), deque[Judged]()
        number = 0
        while True:
            number += 1
            if len(flight) == settings.in_flight:
                child, oldest = await flight[0].child, flight.popleft()
                if child and oldest.repairs_an_edit:
                    edits.append(child)
                elif child:
                    islands.add(Member(child, oldest.island))

            lab.announce(f"PIKE-O: iteration {number}")
            candidate = Candidate(f"pikeo-i{number:03}", f"PIKE-O iteration {number}")
            island = (number - 1) % settings.islands
            dice = random.Random(f"{self.settings.search.seed}/{number}")
            edits += await lab.edits(candidate.id)
            edit = edits.popleft() if edits else None
            if edit and not edit.verdict.correct:
                flight.append(_begun(frame.repair(candidate, edit), island, repairs_an_edit=True))
                continue

            parent = Member(edit, island) if edit else islands.parent(island, dice)
            if parent:
                if edit:
                    islands.add(parent)
                candidate, island = replace(candidate, seed=parent.judged), parent.island
                if settings.crossover:
                    peers = islands.peers(parent, dice)
                    inspirations = islands.inspirations([parent.judged, *peers], dice)
                    candidate = replace(candidate, peers=tuple(peers), inspirations=tuple(inspirations))
            flight.append(_begun(frame.develop(candidate), island))


def _begun(
    work: Coroutine[Any, Any, Judged | None], island: int, repairs_an_edit: bool = False
) -> _Iteration:
    return _Iteration(asyncio.create_task(work), island, repairs_an_edit)


async def _raising(error: BurnishError) -> NoReturn:
    raise error
