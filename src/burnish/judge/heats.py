"""Decides how long a race goes on."""

import statistics
import time

from burnish.core.verdict import NOISE, Ratio
from burnish.judge.entrant import Entrant
from burnish.judge.timing import Times, Track

_SEARCH_ROUNDS = 9
"""The fewest whose interval survives one disturbed round."""
_FINAL_ROUNDS = 24
_MOST_HEATS = 3
_MOST_CLOSE_HEATS, _CLOSE_S = 10, 6
_CLOSE, _SHARP = 1.15, 1.03


def settle(track: Track, starters: list[Entrant], eager: Entrant, final: bool, on_gpu: bool) -> Times:
    """Starts afresh after an impossible time, and adds heats while noise hides the outcome."""
    rounds, began = _FINAL_ROUNDS if final else _SEARCH_ROUNDS, time.monotonic()
    times = track.race(starters, rounds)
    if too_fast(times, eager):
        times = track.race(list(times), rounds)
    for heats in range(1, _MOST_CLOSE_HEATS):
        rivals = [own for entrant, own in times.items() if entrant.program.origin != "baseline"]
        gains = [Ratio.of(times[eager], own) for own in rivals] if eager in times else []
        hidden = heats < _MOST_HEATS and any(gain.is_inconclusive for gain in gains)
        close = final and time.monotonic() - began < _CLOSE_S and any(_is_close(x, on_gpu) for x in gains)
        if not (hidden or close):
            break
        more = track.race(list(times), rounds)
        times = {entrant: times[entrant] + found for entrant, found in more.items()}
    return times


def too_fast(times: Times, eager: Entrant) -> list[Entrant]:
    """Those below the time that moving a call's bytes takes. A reference that is, moves only some of them."""
    below = [entrant for entrant, found in times.items() if statistics.median(found) < entrant.floor_ms]
    return [] if eager in below else below


def _is_close(gain: Ratio, on_gpu: bool) -> bool:
    """A slim win; or on a GPU, whose short calls the host disturbs most, a blurred tie."""
    if gain.is_win and gain.low < NOISE:
        return True
    return on_gpu and 1 / _CLOSE < gain.ratio < _CLOSE and gain.high / gain.low > _SHARP
