"""A Python loop of `h = a[t] * h + b[t]`, as a state-space model has, becomes one op that gives every `h`."""

import itertools
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import fx

from burnish.graph.graph import Graph, arguments, aten, is_call, is_constant, operand, value

_FEWEST_STEPS = 8


def recurrence(a: torch.Tensor, b: torch.Tensor, start: torch.Tensor) -> torch.Tensor:
    """Time is the first dimension. Each pass doubles the steps that an element has taken in."""
    dtype, wide = b.dtype, torch.promote_types(b.dtype, torch.float32)
    a, b = a.to(wide), b.to(wide)
    span = 1
    while span < len(b):
        b = torch.cat([b[:span], torch.addcmul(b[span:], a[span:], b[:-span])])
        a = torch.cat([a[:span], a[span:] * a[:-span]])
        span *= 2
    return torch.addcmul(b, a, start.to(wide)).to(dtype)


class _Row(NamedTuple):
    """Step `t` of `whole`, whose time is `dim`. Without one, `whole` is the same in every step."""

    whole: fx.Node
    dim: int | None = None
    t: int = 0


class _Step(NamedTuple):
    a: _Row
    before: fx.Node
    b: _Row


def name_scans(graph: Graph) -> bool:
    named = False
    for node in graph.calls(aten.add.Tensor):
        for first in _readings(node) if node.users and not is_constant(node) else ():
            if first.a.t == first.b.t == 0 and (states := _follow(node, first)):
                _name(graph, first, states)
                named = True
                break
    return named


def _readings(node: Any) -> Iterator[_Step]:
    """Each way to read it as one step."""
    if not is_call(node, aten.add.Tensor) or node.kwargs or not value(node).is_floating_point():
        return
    for product, added in itertools.permutations(node.args):
        if not is_call(product, aten.mul.Tensor) or len(product.users) > 1:
            continue
        operands = (*product.args, added)
        if all(isinstance(x, fx.Node) and _kind(x) == _kind(node) for x in operands):
            is_whole = value(added).shape == value(node).shape
            for gain, before in itertools.permutations(product.args):
                if is_whole and (b := _row(added)).dim is not None:
                    yield _Step(_row(gain), before, b)


def _kind(node: fx.Node) -> tuple[torch.dtype, torch.device]:
    return value(node).dtype, value(node).device


def _row(node: fx.Node) -> _Row:
    if is_call(node, aten.select.int):
        whole, dim, t = arguments(node).values()
    elif is_call(node, operator.getitem) and is_call(operand(node, 0), aten.unbind.int):
        (whole, dim), t = arguments(operand(node, 0)).values(), operand(node, 1)
    else:
        return _Row(node)
    return _Row(whole, dim % value(whole).dim(), t % value(whole).shape[dim])


def _follow(node: fx.Node, first: _Step) -> list[fx.Node] | None:
    """The state after each step, if the loop goes through all of `b`."""
    a, _, b = first
    states, count = [node], value(b.whole).shape[b.dim]
    for t in range(1, count):
        wanted = _Step(a if a.dim is None else a._replace(t=t), states[-1], b._replace(t=t))
        sums = (user for product in states[-1].users for user in product.users)
        if (found := next((x for x in sums if wanted in _readings(x)), None)) is None:
            return None
        states.append(found)
    return states if count >= _FEWEST_STEPS else None


def _name(graph: Graph, first: _Step, states: list[fx.Node]) -> None:
    place, count = states[0], len(states)
    shape = [count, *value(place).shape]

    def time_first(row: _Row) -> fx.Node:
        x = row.whole
        if row.dim is not None:
            x = _moved(graph, place, x, row.dim, 0)
            if len(value(x)) > count:
                x = graph.add(place, aten.slice.Tensor, x, 0, 0, count)
            while value(x).dim() < len(shape):
                x = graph.add(place, aten.unsqueeze.default, x, 1)
        return x if list(value(x).shape) == shape else graph.add(place, aten.expand.default, x, shape)

    every = graph.add(place, recurrence, time_first(first.a), time_first(first.b), first.before)
    for stack in [user for user in place.users if is_call(user, aten.stack)]:
        parts, dim = arguments(stack).values()
        if list(parts) == states:
            stack.replace_all_uses_with(_moved(graph, place, every, 0, dim % len(shape)))
    for t, state in enumerate(states):
        state.replace_all_uses_with(graph.add(state, aten.select.int, every, 0, t))
    graph.prune()


def _moved(graph: Graph, place: fx.Node, x: fx.Node, source: int, destination: int) -> fx.Node:
    order = [dim for dim in range(value(x).dim()) if dim != source]
    order.insert(destination, source)
    return x if source == destination else graph.add(place, aten.permute.default, x, order)
