"""Averaging commutes with a 1x1 convolution or a linear layer, which then has far less to work on."""

from dataclasses import replace
from typing import Any

from torch import fx

from burnish.graph.graph import Graph, arguments, aten, is_call, operand, value
from burnish.rules.layers import Layer, read_layer

_WINDOWED = {aten.avg_pool1d: 1, aten.avg_pool2d: 2, aten.avg_pool3d: 3}
_POOLS = {**_WINDOWED, aten.adaptive_avg_pool1d: 1, aten.adaptive_avg_pool2d: 2, aten.adaptive_avg_pool3d: 3}


def pool_first(graph: Graph) -> bool:
    moved = False
    while any(_move(graph, node) for node in graph.calls(aten.mean, *_POOLS)):
        moved = True
    return moved


def _move(graph: Graph, pool: fx.Node) -> bool:
    shrinks = 0 < value(pool).numel() < value(operand(pool, 0)).numel()
    result = shrinks and (_pool_before(graph, pool) or _mean_before(graph, pool))
    if result:
        graph.replace(pool, result)
    return bool(result)


def _pool_before(graph: Graph, pool: Any) -> fx.Node | None:
    layer, given = _pointwise(operand(pool, 0)), arguments(pool)
    if not layer or is_call(pool, aten.mean) or _POOLS[pool.target.overloadpacket] > len(layer.window):
        return None
    # Padding or another divisor would change the share of the bias in a window.
    if any(given.get("padding", ())) or given.get("divisor_override") is not None:
        return None
    return replace(layer, input=graph.add(pool, pool.target, layer.input, *pool.args[1:])).add(graph, pool)


def _mean_before(graph: Graph, pool: Any) -> fx.Node | None:
    """A mean over whole dimensions, which a transposition may have moved since the layer."""
    source = operand(pool, 0)
    rank = value(source).dim()
    if is_call(pool, aten.mean.dim) and not pool.kwargs:
        averaged = [dim % rank for dim in operand(pool, 1) or range(rank)]
    elif not is_call(pool, aten.mean, *_WINDOWED) and set(operand(pool, 1)) == {1}:
        averaged = list(range(rank - _POOLS[pool.target.overloadpacket], rank))
    else:
        return None
    order = list(range(rank))
    if is_call(source, aten.permute, aten.transpose) and len(source.users) == 1:
        if is_call(source, aten.permute):
            order = [dim % rank for dim in operand(source, 1)]
        else:
            a, b = operand(source, 1), operand(source, 2)
            order[a], order[b] = order[b], order[a]
        source = operand(source, 0)
    layer, dims = _pointwise(source), sorted(order[dim] for dim in averaged)
    if not layer or layer.channel_dim in dims:
        return None
    result = replace(layer, input=graph.add(pool, aten.mean.dim, layer.input, dims, True)).add(graph, pool)
    if order != sorted(order):
        result = graph.add(pool, aten.permute.default, result, order)
    if value(result).shape != value(pool).shape:
        result = graph.add(pool, aten.reshape.default, result, list(value(pool).shape))
    return result


def _pointwise(node: fx.Node) -> Layer | None:
    layer = read_layer(node)
    return layer if layer and layer.is_pointwise and len(node.users) == 1 else None
