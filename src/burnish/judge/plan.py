"""How many probes and slots a Problem gets, and what that takes of the device's memory."""

import math
from dataclasses import dataclass

from burnish.core.papers import PAPER_CHECKS
from burnish.core.settings import JudgeSettings

LEAN_SHARE = 0.25
"""A Problem is lean if its probes and mailbox would otherwise hold more than this share of the device."""

_KEPT_PARTS = 256
"""A lean examiner still keeps an output that is smaller than that share by this factor."""
_LARGE_BYTES = 2**28
_POOLED_ELEMENTS = 64
_MOST_DRAWS = 16
_DERIVED_KINDS = 3
_MOST_SLOTS = 6
_MAILBOX_BYTES = 2**29
_SIDE_BY_SIDE_BYTES = 2**26
_PROCESS_BYTES = {True: 750 * 2**20, False: 300 * 2**20}
"""What a worker takes before it holds a tensor, on a GPU and on a CPU."""
_MEMBERS = {"compile": 1, "tuned": 3, "autotune": 2}
"""How many processes a baseline usually adds to eager's."""
_USUAL_CALLERS = 4


@dataclass(frozen=True)
class Sizes:
    """What one call of the reference shows."""

    input_bytes: int
    output_bytes: int
    weight_bytes: int
    call_bytes: int
    """The peak of a call: its inputs, outputs and working memory."""
    fewest: int
    """The elements of the smallest output."""
    examples: int = 0
    buffer_bytes: int = 0
    """Each instance holds them, but a call may touch little of them, as of a key-value cache."""

    @property
    def io_bytes(self) -> int:
        return self.input_bytes + self.output_bytes

    @property
    def pooled(self) -> int:
        """How many draws share a yardstick, so that an output of few elements does not fail by luck."""
        return min(_MOST_DRAWS, math.ceil(_POOLED_ELEMENTS / self.fewest))

    @property
    def draws(self) -> int:
        return max(self.pooled, 3) if self.io_bytes < _LARGE_BYTES else 2

    @property
    def slots(self) -> int:
        return max(2, min(_MOST_SLOTS, _MAILBOX_BYTES // max(1, self.io_bytes)))

    def mailboxes(self, cores: int, on_gpu: bool) -> int:
        """Small calls get several, so that Programs are probed side by side.

        A GPU runs one process at a time anyway, and another's kernels would blur the checks of streams.
        """
        each = max(1, self.slots * self.io_bytes + self.call_bytes)
        return 1 if on_gpu else max(1, min(2 * cores - 1, _SIDE_BY_SIDE_BYTES // each))


@dataclass(frozen=True)
class Room:
    keep_bytes: int | None
    """Given if the Problem is lean: the largest expected output that stays on the device."""
    claim_bytes: int
    seats: int
    """How many Programs fit on the device beside the baselines."""


def room_for(sizes: Sizes, settings: JudgeSettings, programs: int, memory_bytes: int, on_gpu: bool) -> Room:
    """`programs` is how many are usually built at a time, beside the baselines."""
    check, sets = PAPER_CHECKS.get(settings.protocol), 2 if sizes.weight_bytes else 1
    draws = max(check.draws, sizes.examples) if check else sizes.draws + sizes.examples
    probes = draws if check else sets * (draws + _DERIVED_KINDS * min(draws, sizes.pooled))
    held, mailbox = draws * sizes.input_bytes + probes * sizes.output_bytes, sizes.slots * sizes.io_bytes
    process, runners = (
        _PROCESS_BYTES[on_gpu],
        1 + programs + sum(_MEMBERS.get(x, 0) for x in settings.baselines),
    )
    # A Program's process has an instance for each set of weights, and holds one output across the next call.
    resting = process + sets * sizes.weight_bytes + sizes.buffer_bytes
    calling, instance = sizes.call_bytes + sizes.output_bytes, sizes.weight_bytes + sizes.buffer_bytes
    keep_bytes = None
    if held + mailbox > LEAN_SHARE * memory_bytes:
        keep_bytes = int(LEAN_SHARE * memory_bytes / _KEPT_PARTS)
        held = sets * instance + probes * min(sizes.output_bytes, keep_bytes)
    else:
        calling += sizes.input_bytes  # It keeps one set of inputs, to call at a reused address.
    # Truth takes twice a call's memory, beside the reference's own output. The mailbox comes later.
    preparing = (2 + sets) * instance + 2 * sizes.call_bytes + sizes.output_bytes
    preparing += sizes.io_bytes * (keep_bytes is None)
    judging = mailbox + runners * resting + min(runners, _USUAL_CALLERS) * calling
    seats = max(2, (memory_bytes - held - mailbox) // (resting + calling) - 2)
    scratch = min(2**30, 8 * sizes.output_bytes)  # For the chunks of a comparison.
    return Room(keep_bytes, process + held + scratch + max(preparing, judging), seats)
