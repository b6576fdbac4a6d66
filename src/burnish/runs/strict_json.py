"""JSON that any parser reads. It has no NaN or infinity, so the largest float stands for both."""

import json
import math
import sys
from typing import Any

from burnish.core.plain import to_plain

_LARGEST = sys.float_info.max
_EXPONENT = "+308"
"""Of the largest float. Text without it is read by the parser's own, much faster, code."""


def dumps(value: Any, indent: int | None = None) -> str:
    return json.dumps(_finite(to_plain(value)), indent=indent, allow_nan=False)


def loads(text: str | bytes) -> Any:
    is_plain = isinstance(text, str) and _EXPONENT not in text
    return json.loads(text, parse_float=None if is_plain else _parse_float)


def format_of(data: Any) -> int:
    """0 if it names none. It is read before the rest, since a newer format may hold unknown keys."""
    found = data.get("format") if isinstance(data, dict) else None
    return found if isinstance(found, int) else 0


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return -_LARGEST if value < 0 else _LARGEST
    return value


def _parse_float(text: str) -> float:
    value = float(text)
    return math.copysign(math.inf, value) if abs(value) == _LARGEST else value
