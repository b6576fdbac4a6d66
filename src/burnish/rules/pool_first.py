"""Average pooling commutes with a 1x1 convolution, which then has far fewer pixels to work on."""

from typing import Any

from torch import fx

from burnish.graph.graph import Graph, arguments, aten, is_call, operand, value


def pool_first(graph: Graph) -> bool:
    pools = [node for node in graph.calls(aten.avg_pool2d) if _commutes(node, operand(node, 0))]
    for pool in pools:
        convolution = operand(pool, 0)
        op: Any = convolution.target
        pooled = graph.add(pool, aten.avg_pool2d.default, operand(convolution, 0), *pool.args[1:])
        pool.replace_all_uses_with(graph.add(pool, op, pooled, *convolution.args[1:]))
    graph.prune()
    return bool(pools)


def _commutes(pool: fx.Node, convolution: fx.Node) -> bool:
    if not is_call(convolution, aten.conv2d.default) or len(convolution.users) != 1:
        return False
    ours, theirs = arguments(pool), arguments(convolution)
    pointwise = value(theirs["weight"]).shape[2:] == (1, 1) and set(theirs["stride"]) == {1}
    # Padding or another divisor would change the share of the bias in a window.
    true_mean = set(ours["padding"]) == {0} and ours["divisor_override"] is None
    return pointwise and set(theirs["padding"]) == {0} and true_mean
