"""StitchCUDA (ICML 2026): a Planner cuts the work into subtasks, a Coder does one, a Verifier routes."""

import itertools
import re
from dataclasses import dataclass

from burnish.agents.state import Cause, State, Turn
from burnish.core.protocols import Lab
from burnish.core.settings import StitchSettings
from burnish.core.verdict import Judged
from burnish.search.stitch_team import Team

STALL = 0.05
"""A revision that changes the speed by no more than this share has stalled."""


@dataclass(frozen=True)
class Stitch:
    settings: StitchSettings

    async def search(self, lab: Lab, start: Judged | None) -> Judged | None:
        team = Team(lab, start, self.settings)
        state = await team.study("stitch-i01")
        for iteration in range(1, self.settings.iterations + 1):
            place = f"stitch-i{iteration:02}"
            for edit in (edits := await team.edits(place)):
                state.take_edit(edit)
            is_done = state.is_finished and not state.replan_for
            if is_done and not edits:
                break
            if state.agenda is None or state.replan_for or is_done:
                state.follow(await team.plan(place, state))

            attempt = await team.code(place, state)
            if attempt and iteration < self.settings.iterations:  # Nobody would read the last Review.
                attempt = await team.verify(place, state, attempt)
            state.record(attempt)

            if attempt and attempt.review and attempt.review.route == "next":
                state.advance()
            if state.replans < self.settings.replans and (cause := cause_to_replan(state)):
                state.replan(cause)
        return state.winner


def cause_to_replan(state: State) -> Cause | None:
    if state.is_finished:
        # Every Program is whole, so the judge has tested the whole already.
        return None if state.current and state.wins(state.current.judged) else "loses"
    faults = [_fault(turn) for turn in state.streak[-2:]]
    if len(faults) == 2 and faults[0] is not None and faults[0] == faults[1]:
        return "failures"
    newest_first = (turn.attempt.judged for turn in reversed(state.streak) if turn.attempt)
    speeds = list(itertools.islice((judged.speed for judged in newest_first if judged.verdict.correct), 2))
    if len(speeds) == 2 and not faults[-1] and abs(speeds[0] - speeds[1]) <= STALL * speeds[1]:
        return "stall"
    return None


def _fault(turn: Turn) -> str | None:
    """What like failures share: the judge's reason and the error's own words, less their numbers."""
    if turn.attempt is None:
        return "no code"
    verdict = turn.attempt.judged.verdict
    if verdict.correct:
        return None
    parts = [verdict.status, verdict.reason]
    if verdict.status == "failed":
        # Every failed build has the same reason. A C++ compiler names the cause first, and Python last.
        parts += re.findall(r"\berror: .*", verdict.log)[:1] or verdict.log.strip().splitlines()[-1:]
    return re.sub(r"0x[0-9a-f]+|\b\d[\d.,]*(?:e[-+]?\d+)?", "#", " ".join(parts))
