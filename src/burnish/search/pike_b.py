"""PIKE-B (Nagaitsev et al., arXiv 2511.16964): rounds of candidates that branch from the fastest."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from burnish.core.protocols import Lab
from burnish.core.settings import PikeSettings
from burnish.core.verdict import Judged
from burnish.search.frame import Candidate, Frame, Library


@dataclass(frozen=True)
class PikeB:
    settings: PikeSettings

    async def search(self, lab: Lab, start: Judged | None) -> NoReturn:
        """Every round asks new Queries, so the Budget's Halt always ends it."""
        n, k = self.settings.candidates, self.settings.seeds
        frame, history = Frame(lab, start, self.settings.repairs), Library()

        ideas: list[str] = []
        if self.settings.brainstorm:
            lab.announce("PIKE-B: ideas")
            ideas = await frame.brainstorm("pikeb-ideas", n)

        seeds: list[Judged] = []
        round_ = 0
        while True:
            round_ += 1
            lab.announce(f"PIKE-B: round {round_}")
            edits = await _edits(lab, frame, round_)
            parents = [*edits, *(seed for seed in seeds if seed not in edits)][:k]
            correct = await frame.develop_all(_candidates(round_, n, [] if seeds else ideas, parents))
            history.add([*edits, *correct])
            ranked = Library(correct) if correct and self.settings.rank == "round" else history
            seeds = ranked.fastest(k)


async def _edits(lab: Lab, frame: Frame, round_: int) -> list[Judged]:
    """A person's correct Programs since the last round, fastest first. The last is repaired if need be."""
    edits = await lab.edits(f"pikeb-r{round_:02}")
    if edits:  # Its author has moved on from an earlier one that is broken.
        last = Candidate(f"pikeb-r{round_:02}-e{len(edits):02}", f"PIKE-B round {round_}, edit {len(edits)}")
        edits[-1] = await frame.repair(last, edits[-1]) or edits[-1]
    return Library(edit for edit in edits if edit.verdict.correct).fastest(len(edits))


def _candidates(round_: int, n: int, ideas: Sequence[str], seeds: Sequence[Judged]) -> list[Candidate]:
    """The seeds take turns, fastest first, so four of them get 3, 3, 2 and 2 of ten children."""
    return [
        Candidate(
            id=f"pikeb-r{round_:02}-c{number:02}",
            label=f"PIKE-B round {round_}, candidate {number}",
            idea=idea,
            seed=seed,
        )
        for number, idea, seed in zip(
            range(1, n + 1), itertools.cycle(ideas or [None]), itertools.cycle(seeds or [None])
        )
    ]
