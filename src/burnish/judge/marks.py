"""What one Program's answers have shown so far, and the kind of fault that a wrong one points to."""

from typing import Any

from burnish.core.plain import from_plain
from burnish.core.verdict import Fault, OutputError

_ROUNDING = 0.02
"""A relative error below this is what fewer bits give, and one above it what other logic gives."""
_ROUNDING_SHARE = 500
"""Rounding touches every element a little, so none is further past its limit than this."""
_ABSURD = 1e20


class Wrong(Exception):
    def __init__(self, fault: Fault, reason: str) -> None:
        super().__init__(reason)
        self.fault = fault


class Marks:
    def __init__(self) -> None:
        self.errors: dict[str, OutputError] = {}
        """The worst of each output."""
        self.relative_error: float | None = None
        self.checked = 0
        """Outputs of the instance that is being called."""
        self._passed: set[tuple[int, int]] = set()

    def enter(self, weights: int, probes: list[int], found: dict[str, Any], poisoned: bool) -> None:
        """`found` is the examiner's reply for one burst. Raises `Wrong` for its first bad answer."""
        if fault := found.get("fault"):
            raise Wrong(*fault)
        if found["relative_error"] is not None:
            self.relative_error = max(found["relative_error"], self.relative_error or 0.0)
        for probe, slot, off_by in zip(probes, found["errors"], found["off_by"], strict=True):
            self.checked += 1
            errors = [from_plain(OutputError, item) for item in slot]
            for error in errors:
                if error.share >= self.errors.get(error.output, error).share:
                    self.errors[error.output] = error
            worst = max(errors, key=lambda error: error.share, default=None)
            if worst is not None and worst.share > 1:
                raise Wrong(
                    self._fault(weights, probe, worst, off_by, poisoned),
                    f"{worst.output} is off with {worst.probe}: {worst.measure} error {worst.error:.3g}, "
                    f"where {worst.limit:.3g} is allowed"
                    + " (memory that it has not written reads as NaN)"
                    * ("NaN" in worst.measure),
                )
            self._passed.add((weights, probe))

    def _fault(
        self, weights: int, probe: int, worst: OutputError, off_by: float | None, poisoned: bool
    ) -> Fault:
        is_drawn, has_nan = "drawn" in worst.probe, "NaN" in worst.measure
        if poisoned and is_drawn and (has_nan or (off_by or 0) > _ABSURD):
            return "unwritten"
        if (weights, probe) in self._passed:
            return "stale"
        if off_by and off_by < _ROUNDING and (worst.share < _ROUNDING_SHARE or "atol" in worst.measure):
            return "precision"
        if (weights, 0) not in self._passed:
            return "weights" if self._passed else "values"
        return "stale" if is_drawn else "input_range"
