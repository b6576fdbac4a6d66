"""Finds the other right answers of a reference that chooses between near-equal scores, as a router does."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

_CHOICES = {f"aten::{name}" for name in ("argmax", "argmin", "argsort", "max", "min", "sort", "topk")}
_PAIRS = 8


def opposite_noise(x: torch.Tensor, turn: int, salt: int) -> torch.Tensor:
    """Turns 2n and 2n + 1 get opposite values, so one of the two breaks an exact tie each way."""
    generator = torch.Generator(x.device).manual_seed(turn // 2 + (salt << 16))
    noise = torch.empty_like(x, memory_format=torch.contiguous_format).normal_(generator=generator)
    return noise.neg_() if turn % 2 else noise


class _Swayed(TorchDispatchMode):
    """Takes the indices of each choice from scores with noise on them. All values stay as they are."""

    def __init__(self, noise: float, turn: int) -> None:
        super().__init__()
        self.choices, self.flipped = 0, False
        self._noise, self._turn = noise, turn

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        found = op(*args, **(kwargs or {}))
        if op._schema.name not in _CHOICES or op._schema.is_mutable or not args[0].is_floating_point():
            return found
        scores, indices = args[0], found[1] if isinstance(found, tuple) else found
        if indices.is_floating_point() or not scores.numel():
            return found
        self.choices += 1
        # A score near zero is off by as much as the usual one, since it is a sum of terms as large.
        sizes = scores.abs().nan_to_num(0, 0, 0)
        noise = opposite_noise(scores, self._turn, self.choices) * sizes.clamp(min=sizes.median())
        swayed = op(scores + self._noise * noise, *args[1:], **(kwargs or {}))
        swayed = swayed[1] if isinstance(found, tuple) else swayed
        self.flipped = self.flipped or not torch.equal(swayed, indices)
        return (found[0], swayed) if isinstance(found, tuple) else swayed


class Ties:
    def __init__(self, noise: float) -> None:
        """`noise` is relative, and as large as the rounding of an honest Program may be."""
        self._noise, self._matters = noise, True
        self._has_mattered, self._idle_flips = False, 0

    def other_answers(
        self, run: Callable[[], list[torch.Tensor]], truth: list[torch.Tensor]
    ) -> Iterator[list[torch.Tensor]]:
        """What `run` returns when near ties go the other way. It stops trying if no choice bears on that."""
        for turn in range(2 * _PAIRS * self._matters):
            try:
                with _Swayed(self._noise, turn) as mode:
                    outputs = run()
            except torch.OutOfMemoryError:
                raise
            except Exception:  # The model has an op that no mode can follow, or cannot take another choice.
                self._matters = False
                return
            if not mode.choices:
                self._matters = False
                return
            if mode.flipped and [x.shape for x in outputs] == [x.shape for x in truth]:
                if not all(map(torch.equal, outputs, truth)):
                    self._has_mattered = True
                    yield outputs
                elif not self._has_mattered:
                    self._idle_flips += 1
            if self._idle_flips >= 2 * _PAIRS and not self._has_mattered:  # Only the values are used.
                self._matters = False
                return
