"""The accuracy contract for one output tensor: how error is measured, and how much is allowed."""

import math
from dataclasses import dataclass, field

import torch

YARDSTICKS = 4
FLOOR = 3e-5
RELATIVE_CAP = 1e-2

NORM, LARGEST, MEDIAN = "norm", "largest element", "median relative"
_MISPLACED = "misplaced NaN, infinite or extreme values"
_FLIPPED = "differing elements"
_ELEMENTWISE = "elements outside atol and rtol"

_CHUNK = 2**25
_MEDIAN_SAMPLE = 2**18
_MEDIAN_LEAST = 8
"""Over fewer elements, one that is near zero by chance decides the median."""


@dataclass
class Expected:
    """One output of one probe."""

    truth: torch.Tensor
    native: torch.Tensor | None = None
    """The reference's own output; kept only where the tests of position or tolerance need it."""
    unstable: torch.Tensor | None = None
    """For an integer output: where a rounding-sized change flips the reference too."""
    tolerance: tuple[float, float] | None = None
    limits: dict[str, float] = field(default_factory=dict)
    size: dict[str, float] = field(default_factory=dict)
    """Each measure, taken of truth itself."""
    _sample: torch.Tensor | None = None

    @classmethod
    def of(cls, truth: torch.Tensor, native: torch.Tensor) -> "Expected":
        if not is_inexact(native):
            return cls(truth, unstable=truth != native, limits={_FLIPPED: 0})
        # Rounding truth to float32 costs 500 times less than the floor, and halves what is held.
        stored = _flat(truth).to(torch.promote_types(_flat(native[None][:0]).dtype, torch.float32))
        expected = cls(stored)
        if has_odd_values(native) or has_odd_values(stored):
            expected.native = _flat(native)
        step = max(1, stored.numel() // _MEDIAN_SAMPLE) | 1
        sample = torch.arange(0, stored.numel(), step, device=stored.device)
        sample = sample[(stored[sample] != 0) & (_oddness(stored[sample]) == 0)]
        expected._sample = sample if len(sample) >= _MEDIAN_LEAST else None
        expected.size = expected.errors(torch.zeros_like(stored))
        return expected

    def set_limits(self, yardstick: dict[str, float], floor: float = FLOOR) -> None:
        if self.unstable is None:
            for measure in self.size.keys() - {_MISPLACED}:
                self.limits[measure] = max(YARDSTICKS * yardstick[measure], floor * self.size[measure])
            self.limits[_MISPLACED] = 0

    def cap_relative_error(self, native_error: float) -> None:
        cap = RELATIVE_CAP * self.size.get(NORM, 0.0)
        if NORM in self.limits and native_error <= cap:
            self.limits[NORM] = min(self.limits[NORM], cap)

    def require_close(self, native: torch.Tensor, atol: float, rtol: float) -> None:
        if self.unstable is None:
            self.native, self.tolerance = _flat(native), (atol, rtol)
            self.limits[_ELEMENTWISE] = 0

    def errors(self, output: torch.Tensor) -> dict[str, float]:
        output = output.to(self.truth.device)
        if self.unstable is not None:
            return {_FLIPPED: float(((output != self.truth) & ~self.unstable).sum())}
        output = _flat(output)
        errors = self._measure(output, self.truth)
        if self.native is not None or not math.isfinite(errors[NORM]):
            errors = self._measure_around_odd_values(output)
        if self.tolerance is not None and self.native is not None:
            atol, rtol = self.tolerance
            close = torch.isclose(output.to(self.native.dtype), self.native, rtol, atol, equal_nan=True)
            errors[_ELEMENTWISE] = float((~close).sum())
        return errors

    def _measure(self, output: torch.Tensor, truth: torch.Tensor) -> dict[str, float]:
        if truth.numel() == 0:
            return {NORM: 0.0, LARGEST: 0.0, MEDIAN: 0.0}
        figures = []
        for ours, theirs in zip(output.split(_CHUNK), truth.split(_CHUNK), strict=True):
            difference = ours - theirs
            # Squares of float32 values overflow and underflow in float32.
            figures.append(torch.linalg.vector_norm(difference, dtype=torch.float64))
            figures.append(torch.linalg.vector_norm(difference, math.inf))
        if self._sample is not None:
            sampled = self.truth[self._sample]
            figures.append(((output[self._sample] - truth[self._sample]) / sampled).abs().median())
        values = torch.stack([figure.double() for figure in figures]).tolist()
        median = values.pop() if self._sample is not None else 0.0
        return {NORM: math.hypot(*values[::2]), LARGEST: max(values[1::2]), MEDIAN: median}

    def _measure_around_odd_values(self, output: torch.Tensor) -> dict[str, float]:
        ours, theirs = _oddness(output), _oddness(self.truth)
        misplaced = ours != theirs
        if self.native is not None:
            misplaced &= ours != _oddness(self.native)
        odd = (ours != 0) | (theirs != 0)
        errors = self._measure(output.masked_fill(odd, 0), self.truth.masked_fill(odd, 0))
        return {_MISPLACED: float(misplaced.sum()), **errors}


def is_inexact(x: torch.Tensor) -> bool:
    return x.is_floating_point() or x.is_complex()


def has_odd_values(x: torch.Tensor) -> bool:
    if not is_inexact(x) or x.numel() == 0:
        return False
    return not torch.linalg.vector_norm(x, math.inf).item() < torch.finfo(x.dtype).max


def _oddness(x: torch.Tensor) -> torch.Tensor:
    """0 for an ordinary value, 1 for NaN, +-2 for the dtype's extremes and +-3 for infinities."""
    extreme = (x.abs() >= torch.finfo(x.dtype).max).to(torch.int8)
    kind = 2 * extreme + x.isinf()
    return torch.where(x < 0, -kind, kind) + x.isnan()


def _flat(x: torch.Tensor) -> torch.Tensor:
    return (torch.view_as_real(x.resolve_conj()) if x.is_complex() else x).reshape(-1)
