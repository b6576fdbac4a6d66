"""Ops that only move whole rows, as shifted windows do, are one gather. A norm beside it does it for free.

Its ids are a constant: the same ops, applied to the rows' numbers.
"""

import functools
from typing import Any

import torch
from torch.fx import Node

from burnish.graph.evaluate import spelled_out
from burnish.graph.graph import Graph, arguments, aten, is_call, is_constant, operand, value
from burnish.kernels.embedding import embedding
from burnish.kernels.norm import as_hops, layer_norm
from burnish.rules.regions import chains
from burnish.rules.regions.calls import TURNS, add_result
from burnish.rules.regions.memory import slides

_NARROWEST = 8
"""Shorter rows would spend as much on their ids as on themselves."""
_MOST_PARTS = 16
"""Each thread of a norm reads the id of every part of its row."""
_MOST_MOVES = 32
"""In a row. A loop that keeps a history can make thousands."""
_PADS = (aten.pad, aten.constant_pad_nd)
_COPYING = (aten.roll, aten.flip, *_PADS)
_MOVES = (*_COPYING, aten.cat, aten.reshape, aten.permute, aten.transpose, aten.slice, aten._to_copy)


def reshape_before_sums(graph: Graph) -> None:
    """A norm can take in a sum of moved rows only if no reshape comes between them."""
    for norm in filter(_is_row_norm, graph.calls(layer_norm)):
        view: Any = norm.kwargs["x"]
        if not is_call(view, aten.reshape) or not is_call(total := operand(view, 0), aten.add.Tensor):
            continue
        terms = [x for x in total.all_input_nodes if value(x).shape == value(total).shape]
        if len(terms) < 2 or len(total.users) > 1 or value(view).shape[-1:] != value(total).shape[-1:]:
            continue
        if any(_trace(moved)[1] and value(other).is_contiguous() for moved, other in (terms, terms[::-1])):
            reshaped = (graph.add(view, aten.reshape.default, x, view.args[1]) for x in terms)
            graph.replace(view, graph.add(view, aten.add.Tensor, *reshaped, **total.kwargs))


def read_gather(graph: Graph, end: Node) -> tuple[Node, dict[str, Any]] | None:
    """If moves end here that no strides can stand for, a node in their place and `embedding`'s arguments."""
    source, moves = _trace(end)
    if not moves or (len(end.users) == 1 and _trace(next(iter(end.users)))[0] is source):
        return None
    copies = any(is_call(x, *_COPYING) or _joins_slices(x) for x in moves)
    if not (copies or _is_row_norm(source) or _leads_to_a_norm(end)):
        return None
    if any(map(slides, (source, *end.users))):
        return None  # An image lies channels-last, so its rows are not whole in memory.
    ids = _number_rows(graph, source, moves)
    if not copies and _is_a_matter_of_strides(ids, source):
        return None
    table = graph.add(end, aten.reshape.default, source, [-1, value(source).shape[-1]])
    is_whole = value(ids).shape[-1] == 1
    ids = graph.add(end, aten.squeeze.dim, ids, -1) if is_whole else ids
    rows = graph.add(end, aten.embedding.default, table, ids)
    rows.meta["val"] = value(rows).to(value(end).dtype)
    graph.replace(end, rows if is_whole else graph.add(end, aten.reshape.default, rows, [*value(end).shape]))
    return rows, {"ids": ids, "table": table, "padded": True}


def take_gathers(graph: Graph) -> None:
    for norm in filter(_is_row_norm, graph.calls(layer_norm)):
        _read_through(graph, norm)
    for gather in filter(_is_bare, graph.calls(embedding)):
        _write_through(graph, gather)


def _trace(node: Node) -> tuple[Node, list[Node]]:
    """The earliest tensor whose rows `node` holds, and the moves since, in order."""

    @functools.cache  # Slices that are joined again lead to the same node by many ways.
    def back(x: Node, room: int) -> tuple[Node, list[Node]]:
        if not room or not is_call(x, *_MOVES) or is_constant(x) or not chains.fits(x, *x.all_input_nodes):
            return x, []
        return _extended(x, [back(earlier, room - 1) for earlier in x.all_input_nodes])

    return back(node, _MOST_MOVES)


def _extended(node: Node, traces: list[tuple[Node, list[Node]]]) -> tuple[Node, list[Node]]:
    """The trace of a move, from those of its operands."""
    source = traces[0][0]
    width = (1, *value(source).shape)[-1]
    if width < _NARROWEST or any(x is not source for x, _ in traces) or not _keeps_rows(node, width):
        return node, []
    earlier = sorted({move for _, moves in traces for move in moves})
    if (
        is_call(node, aten.reshape)
        and value(node).shape[-1] > width
        and all(is_call(x, *TURNS) for x in earlier)
    ):
        return node, []  # Heads are written side by side in the first place.
    return source, [*earlier, node]


def _keeps_rows(move: Any, width: int) -> bool:
    shape, given = value(move).shape, arguments(move)
    if is_call(move, aten.reshape, aten.cat, aten._to_copy):
        return bool(shape[-1] % width == 0)
    if is_call(move, aten.slice):
        return bool(shape[-1] == value(move.args[0]).shape[-1])
    if is_call(move, aten.permute):
        return given["dims"][-1] in (-1, len(shape) - 1)
    if is_call(move, *_PADS):
        return not any(given["pad"][:2]) and not given["value"] and given.get("mode") in (None, "constant")
    dims = move.args[1:] if is_call(move, aten.transpose) else given["dims"]
    return bool(dims) and {-1, len(shape) - 1}.isdisjoint(dims)


def _joins_slices(move: Any) -> bool:
    """Side by side, as when patches merge. Each slice would otherwise be a copy of its own."""
    if not is_call(move, aten.cat) or not all(is_call(x, aten.slice) for x in move.args[0]):
        return False
    return operand(move, 1) in (-1, value(move).dim() - 1)


def _is_row_norm(node: Any) -> bool:
    return is_call(node, layer_norm) and node.kwargs["dims"] == 1


def _leads_to_a_norm(end: Node) -> bool:
    sums = [user for user in end.users if is_call(user, aten.add)]
    return len(end.users) == 1 and any(_is_row_norm(user) for x in (end, *sums) for user in x.users)


def _number_rows(graph: Graph, source: Node, moves: list[Any]) -> Node:
    """The source's rows that make up each row of the last move, along the last dimension. Padding is -1."""
    x, end = value(source), moves[-1]
    count = graph.add(end, aten.arange.start, 1, x[..., 0].numel() + 1, dtype=torch.int32, device=x.device)
    count.meta["name"] = "rows"
    ids = {source: graph.add(end, aten.reshape.default, count, [*x.shape[:-1], 1])}
    for move in moves:
        first, *rest = torch.fx.node.map_arg(move.args, ids.__getitem__)
        if is_call(move, aten.reshape):
            rest = [[*value(move).shape[:-1], value(move).shape[-1] // x.shape[-1]]]
        is_cast = is_call(move, aten._to_copy)
        ids[move] = first if is_cast else graph.add(end, move.target, first, *rest, **move.kwargs)
    return graph.add(end, aten.contiguous.default, graph.add(end, aten.sub.Tensor, ids[end], 1))


def _is_a_matter_of_strides(ids: Node, source: Node) -> bool:
    """Whether the result is a view of the source, or the source can be written as a view of the result."""

    def is_even(places: torch.Tensor) -> bool:
        return all(len(places.diff(dim=d).unique()) < 2 for d in range(places.dim()))

    known: Any = spelled_out(ids)
    shape = value(source).shape[:-1]
    return is_even(known) or (
        known.numel() == shape.numel() and is_even(known.flatten().argsort().view(shape))
    )


def _is_bare(node: Any) -> bool:
    """Whether it is a gather that does nothing else."""
    is_gather = is_call(node, embedding) and node.kwargs.get("padded", False)
    return is_gather and not node.kwargs.get("after") and "home" not in node.meta


def _read_through(graph: Graph, norm: Node) -> None:
    given = dict[str, Any](norm.kwargs)
    x, steps = given["x"], list(given["before"])
    ways = [(x, steps)]
    if steps and steps[0][0] == "add":
        ways.append((steps[0][1], [["add", x], *steps[1:]]))
    for rows, before in ways:
        gather = operand(rows, 0) if is_call(rows, aten.reshape) and len(rows.users) == 1 else rows
        if not _is_bare(gather) or len(gather.users) > 1 or value(rows).shape != value(x).shape:
            continue
        table = gather.kwargs["table"]
        parts, rest = divmod(value(x).shape[-1], value(table).shape[-1])
        if not rest and parts <= _MOST_PARTS:
            ids = graph.add(norm, aten.reshape.default, gather.kwargs["ids"], [*value(x).shape[:-1], -1])
            norm.kwargs = given | {"x": table, "before": before, "ids": ids}
            graph.prune()
            return


def _write_through(graph: Graph, gather: Any) -> None:
    """The norm's other readers get a second result, in the old order."""
    table, ids = gather.kwargs["table"], gather.kwargs["ids"]
    norm = operand(table, 0)
    if not _is_row_norm(norm) or "hops" in norm.kwargs or "home" in norm.meta:
        return
    others = [user for user in norm.users if user is not table and user not in _further(norm).values()]
    known: Any = spelled_out(ids)
    has_all = len(known[known >= 0].unique()) == len(value(table))
    if (len(norm.users) > 1 and not has_all) or (others and "unrounded" in _further(norm)):
        return
    if others:
        norm.replace_all_uses_with(add_result(graph, norm, "unrounded", norm), others.__contains__)
    graph.hoist([ids], norm)
    norm.update_kwarg("hops", graph.add(norm, as_hops, ids, len(value(table))))
    norm.meta["val"] = value(gather)
    graph.replace(gather, norm)


def _further(region: Node) -> dict[str, Node]:
    return dict(region.meta.get("further", {}))
