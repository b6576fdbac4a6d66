"""Dataclasses to and from JSON-like data, checked against their annotations."""

import dataclasses
import difflib
import functools
import math
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any, Literal, NoReturn, TypeVar, Union, cast

T = TypeVar("T")
_Reader = Callable[[Any, str], Any]
"""Takes the data, and its dotted path."""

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
    return cast(T, _reader(cast(Any, kind))(data, ""))


@functools.cache
def _reader(kind: Any) -> _Reader:
    """Studies an annotation once, since a long journal has it read for millions of values."""
    origin, args = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any:
        return lambda data, path: data
    if origin in (Union, types.UnionType):
        (required,) = (_reader(arg) for arg in args if arg is not type(None))
        return lambda data, path: None if data is None else required(data, path)
    if origin is Literal:
        return lambda data, path: data if data in args else _refuse(path, "one of " + ", ".join(args), data)
    if origin is tuple:
        return functools.partial(_read_tuple, _scalar(args[0]), _reader(args[0]))
    if origin is dict:
        return functools.partial(_read_dict, _reader(args[1]))
    return functools.partial(_read_dataclass if dataclasses.is_dataclass(kind) else _read_scalar, kind)


@functools.cache
def _field_readers(kind: Any) -> dict[str, tuple[type | None, _Reader]]:
    return {name: (_scalar(hint), _reader(hint)) for name, hint in typing.get_type_hints(kind).items()}


def _scalar(kind: Any) -> type | None:
    """A value of exactly this type needs no reader, unless it is NaN, which differs from itself."""
    is_optional = typing.get_origin(kind) in (Union, types.UnionType)
    return next((x for x in (typing.get_args(kind) if is_optional else [kind]) if x in _NAMES), None)


def _read_scalar(kind: Any, data: Any, path: str) -> Any:
    if type(data) is kind and not (kind is float and math.isnan(data)):
        return data
    return float(data) if kind is float and type(data) is int else _refuse(path, _NAMES[kind], data)


def _read_tuple(scalar: type | None, read: _Reader, data: Any, path: str) -> tuple[Any, ...]:
    if not isinstance(data, (list, tuple)):
        _refuse(path, "a list", data)
    return tuple([item if type(item) is scalar and item == item else read(item, path) for item in data])


def _read_dict(read: _Reader, data: Any, path: str) -> dict[str, Any]:
    if not isinstance(data, (dict, Mapping)):
        _refuse(path, "a table", data)
    return {key: read(item, _join(path, key)) for key, item in data.items()}


def _read_dataclass(kind: Any, data: Any, path: str) -> Any:
    if not isinstance(data, (dict, Mapping)):
        _refuse(path, "a table", data)
    readers, values = _field_readers(kind), dict(data)
    if not values.keys() <= readers.keys():
        key = next(key for key in data if key not in readers)
        near = difflib.get_close_matches(key, readers, n=1)
        advice = f"did you mean {near[0]}?" if near else "known keys: " + ", ".join(readers)
        raise PlainError(f"unknown key {_join(path, key)}; {advice}")
    for key, item in data.items():
        scalar, read = readers[key]
        if type(item) is not scalar or item != item:
            values[key] = read(item, _join(path, key))
    try:
        return kind(**values)
    except TypeError:
        for field in dataclasses.fields(kind):
            if field.name not in values and field.default is field.default_factory:  # Both are MISSING.
                raise PlainError(f"{_join(path, field.name)} is missing") from None
        raise


def _refuse(path: str, wanted: str, found: Any) -> NoReturn:
    raise PlainError(f"{path or 'the value'} must be {wanted}, not {found!r}")


def _join(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key
