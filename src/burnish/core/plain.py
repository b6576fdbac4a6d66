"""Dataclasses to and from JSON-like data, checked against their annotations."""

import dataclasses
import difflib
import functools
import math
import types
import typing
from collections.abc import Mapping
from typing import Any, Literal, TypeVar, Union, cast

T = TypeVar("T")

_hints = functools.cache(typing.get_type_hints)
_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


class PlainError(ValueError):
    """Data does not fit its dataclass. The message gives the dotted path of the value."""


def to_plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {f.name: to_plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: to_plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [to_plain(item) for item in value]
    return value


def from_plain(kind: type[T], data: Any) -> T:
    """Absent keys take their defaults, so adding a field keeps stored data readable."""
    return cast(T, _read(kind, data, ""))


def _read(kind: Any, data: Any, path: str) -> Any:
    origin, args = typing.get_origin(kind), typing.get_args(kind)
    if origin in (Union, types.UnionType):
        (required,) = (arg for arg in args if arg is not type(None))
        return None if data is None else _read(required, data, path)
    if origin is Literal:
        _expect(data in args, path, "one of " + ", ".join(args), data)
        return data
    if origin is tuple:
        _expect(isinstance(data, list | tuple), path, "a list", data)
        return tuple(_read(args[0], item, path) for item in data)
    if origin is dict:
        _expect(isinstance(data, Mapping), path, "a table", data)
        return {key: _read(args[1], item, _join(path, key)) for key, item in data.items()}
    if dataclasses.is_dataclass(kind):
        return _read_dataclass(kind, data, path)
    if kind is float and type(data) is int:
        return float(data)
    _expect(type(data) is kind and not (kind is float and math.isnan(data)), path, _NAMES[kind], data)
    return data


def _read_dataclass(kind: Any, data: Any, path: str) -> Any:
    _expect(isinstance(data, Mapping), path, "a table", data)
    hints = _hints(kind)
    for key in data:
        if key not in hints:
            near = difflib.get_close_matches(key, hints, n=1)
            advice = f"did you mean {near[0]}?" if near else "known keys: " + ", ".join(hints)
            raise PlainError(f"unknown key {_join(path, key)}; {advice}")
    return kind(**{key: _read(hints[key], item, _join(path, key)) for key, item in data.items()})


def _expect(holds: bool, path: str, wanted: str, found: Any) -> None:
    if not holds:
        raise PlainError(f"{path or 'the value'} must be {wanted}, not {found!r}")


def _join(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key
