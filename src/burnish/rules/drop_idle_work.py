"""Removes work that changes nothing, repeats other work, or computes what no one reads."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import fx

from burnish.graph.graph import Graph, arguments, aten, is_call, is_constant, is_random, operand, value
from burnish.rules.einsums import Einsum, read_einsum
from burnish.rules.layers import fixed_layer, scaled_and_shifted

_NEUTRAL = {aten.mul: 1, aten.div: 1, aten.pow: 1, aten.add: 0, aten.sub: 0}
_DROPOUTS = (aten.dropout, aten.feature_dropout, aten.alpha_dropout, aten.feature_alpha_dropout)
_IDLE_AT_THE_SAME_SHAPE = (
    *(aten.slice, aten.repeat),
    *(aten.adaptive_avg_pool1d, aten.adaptive_avg_pool2d, aten.adaptive_avg_pool3d),
)
_POOLS = {
    aten.max_pool1d: 1,
    aten.max_pool2d: 2,
    aten.max_pool3d: 3,
    aten.avg_pool1d: 1,
    aten.avg_pool2d: 2,
    aten.avg_pool3d: 3,
}


def drop_idle_work(graph: Graph) -> bool:
    changed = _drop_repeats(graph)
    while _sweep(graph):
        changed = True
        _drop_repeats(graph)
    return changed


def _sweep(graph: Graph) -> bool:
    changed = False
    for node in list(graph.fx.nodes):
        if node.op == "call_function" and node.users and not is_constant(node):
            for rule in (_unchanged, _without_blind_taps, _multiply_add, _sliced_first, _without_zeros):
                if result := rule(graph, node):
                    graph.replace(node, result)
                    changed = True
                    break
    return changed


def _drop_repeats(graph: Graph) -> bool:
    """Repeated constants stay, since they cost a call nothing, but count as equal operands."""
    first: dict[str, fx.Node] = {}
    same: dict[fx.Node, fx.Node] = {}
    dropped = False
    for node in list(graph.fx.nodes):
        if node.op == "call_function" and not is_random(node):
            # As text, 1, 1.0 and True differ, as they do to type promotion.
            key = repr((node.target, fx.node.map_arg((node.args, node.kwargs), lambda x: same.get(x, x))))
            same[node] = first.setdefault(key, node)
            if same[node] is not node and not is_constant(node):
                node.replace_all_uses_with(same[node])
                dropped = True
    graph.prune()
    return dropped


def _unchanged(graph: Graph, node: fx.Node) -> fx.Node | None:
    x = operand(node, 0)
    if is_call(node, aten.cat):
        parts = [part for part in x if value(part).numel()]
        x = parts[0] if len(parts) == 1 else None
    if not isinstance(x, fx.Node) or not all(isinstance(value(n), torch.Tensor) for n in (x, node)):
        return None
    before, after = value(x), value(node)
    if (before.dtype, before.numel()) != (after.dtype, after.numel()):
        return None
    if is_call(node, aten.mean, aten.sum, aten.amax, aten.amin) and after.numel():
        return x if before.shape == after.shape else graph.add(node, aten.reshape.default, x, [*after.shape])
    return x if before.shape == after.shape and _is_idle(node) else None


def _is_idle(node: Any) -> bool:
    """For an op whose result has its first operand's shape and dtype."""
    packet = getattr(node.target, "overloadpacket", None)
    if packet in _NEUTRAL:
        other = operand(node, 1)
        return not node.kwargs and isinstance(other, int | float) and other == _NEUTRAL[packet]
    if packet in _DROPOUTS:
        return not arguments(node)["train"] or arguments(node)["p"] == 0
    if packet in _POOLS:
        given = arguments(node)
        if math.prod(given["kernel_size"]) == 1:
            return given.get("divisor_override") is None
        # An average may count the padding, and a dilated window may miss the pixel.
        return set(given.get("dilation", ())) == {1} and value(node).shape[-_POOLS[packet] :].numel() == 1
    if is_call(node, aten.pad, aten.constant_pad_nd, aten.roll):
        return not any(operand(node, 1))
    if is_call(node, aten.relu):
        return is_call(operand(node, 0), aten.relu)
    return is_call(node, aten.cat, *_IDLE_AT_THE_SAME_SHAPE)


def _without_blind_taps(graph: Graph, node: fx.Node) -> fx.Node | None:
    """On a small map, the outer taps of a window only ever see padding."""
    layer = fixed_layer(node)
    if not layer or not any(layer.padding):
        return None
    rank = len(layer.window)
    sizes = value(layer.input).shape[-rank:], value(node).shape[-rank:]
    axes = zip(*sizes, layer.window, layer.stride, layer.padding, layer.dilation, strict=True)
    taps, stride, padding, dilation = zip(*(_seeing_taps(*axis) for axis in axes), strict=True)
    if tuple(map(len, taps)) == layer.window:
        return None
    weight = layer.weight
    for dim, kept in enumerate(taps, 2):
        weight = graph.add(node, aten.slice.Tensor, weight, dim, kept.start, kept.stop)
    weight = graph.add(node, aten.contiguous.default, weight)
    return replace(layer, weight=weight, stride=stride, padding=padding, dilation=dilation).add(graph, node)


def _seeing_taps(
    size: int, results: int, window: int, stride: int, padding: int, dilation: int
) -> tuple[range, int, int, int]:
    """Along one axis: the taps to keep, and the stride, padding and dilation that go with them."""
    starts = range(-padding, results * stride - padding, stride)
    seeing = [tap for tap in range(window) if any(0 <= start + tap * dilation < size for start in starts)]
    if seeing:
        even = min(seeing[0], window - 1 - seeing[-1])
        for taps in (range(seeing[0], seeing[-1] + 1), range(even, window - even)):
            left = padding - taps.start * dilation
            room = size + 2 * left - dilation * (len(taps) - 1) - 1
            if left >= 0 and room // stride + 1 == results:
                return taps, stride if room else 1, left, dilation if len(taps) > 1 else 1
    return range(window), stride, padding, dilation


def _multiply_add(graph: Graph, node: fx.Node) -> fx.Node | None:
    """A depthwise 1x1 convolution scales and shifts each channel."""
    layer = fixed_layer(node)
    if not layer or not layer.window or not layer.is_pointwise:
        return None
    if value(layer.weight).shape[:2] != (layer.groups, 1):
        return None
    scale = graph.add(node, aten.reshape.default, layer.weight, [-1])
    shift = layer.bias or graph.add(node, aten.zeros_like.default, scale)
    return scaled_and_shifted(graph, node, layer.input, len(layer.window), scale, shift)


def _sliced_first(graph: Graph, node: fx.Node) -> fx.Node | None:
    """An einsum of slices computes only the part of its result that is read."""
    if not is_call(node, aten.slice, aten.select) or len(operand(node, 0).users) != 1:
        return None
    einsum = read_einsum(operand(node, 0))
    if not einsum or not value(node).numel():
        return None
    _, dim, *bounds = arguments(node).values()
    index, op = einsum.result[dim], node.target
    gone = index if is_call(node, aten.select) else ""
    terms = [
        (term.replace(gone, ""), _cut(graph, node, term, x, index, op, bounds)) for term, x in einsum.terms
    ]
    return Einsum(tuple(terms), einsum.result.replace(gone, "")).add(graph, node)


def _without_zeros(graph: Graph, node: fx.Node) -> fx.Node | None:
    """Zeros at an end of a concatenation add nothing to a sum of products over it."""
    einsum = read_einsum(node)
    for position, (term, cat) in enumerate(einsum.terms if einsum else ()):
        if not einsum or not is_call(cat, aten.cat) or len(cat.users) != 1:
            continue
        parts, dim = arguments(cat).values()
        kept = [i for i, part in enumerate(parts) if not _is_zeros(part)]
        alike = all((value(x).dtype, value(x).dim()) == (value(cat).dtype, len(term)) for x in parts)
        if not alike or not kept or term[dim] in einsum.result or term.count(term[dim]) > 1:
            continue
        inner = parts[kept[0] : kept[-1] + 1]
        if len(inner) == len(parts):
            continue
        bounds = [sum(value(x).shape[dim] for x in parts[:end]) for end in (kept[0], kept[-1] + 1)]
        terms = [(t, _cut(graph, node, t, x, term[dim], aten.slice.Tensor, bounds)) for t, x in einsum.terms]
        terms[position] = term, graph.add(node, aten.cat.default, inner, dim)
        return Einsum(tuple(terms), einsum.result).add(graph, node)
    return None


def _cut(graph: Graph, place: fx.Node, term: str, x: fx.Node, index: str, op: Any, bounds: Any) -> fx.Node:
    for dim in reversed(range(len(term))):
        if term[dim] == index:
            x = graph.add(place, op, x, dim, *bounds)
    return x


def _is_zeros(node: fx.Node) -> bool:
    return is_call(node, aten.zeros, aten.zeros_like, aten.new_zeros)
