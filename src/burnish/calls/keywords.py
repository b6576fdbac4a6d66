"""A call's arguments travel as one list, which may end in its keyword arguments."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any


class Keywords(dict[str, Any]):
    pass


def joined(args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    return [*args, Keywords(kwargs)] if kwargs else list(args)


def split(arguments: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if arguments and isinstance(arguments[-1], Keywords):
        return tuple(arguments[:-1]), dict(arguments[-1])
    return tuple(arguments), {}


def invoke(function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    args, kwargs = split(arguments)
    return function(*args, **kwargs)
