"""`addmm` with a constant weight becomes a linear layer, which other rules and the kernels know."""

from typing import Any

from torch import fx

from burnish.graph.graph import Graph, aten, is_call, is_constant, operand, value


def name_linears(graph: Graph) -> bool:
    products = [node for node in graph.calls(aten.addmm.default) if _is_layer(node)]
    for node in products:
        args: Any = node.args
        bias, x, weight = args
        whole = x
        while is_call(whole, aten.reshape):
            whole = operand(whole, 0)
            # Without the reshapes around it, the layer meets its activation or its residual.
            if _restores(node, whole):
                node, x = next(iter(node.users)), whole
                break
        turned = graph.add(node, aten.transpose.int, weight, 0, 1)
        graph.replace(node, graph.add(node, aten.linear.default, x, turned, bias))
    return bool(products)


def _is_layer(node: fx.Node) -> bool:
    bias, _, weight = node.args
    fixed = is_constant(bias) and is_constant(weight) and not is_constant(node)
    return fixed and not node.kwargs and value(bias).shape == value(weight).shape[1:]


def _restores(product: fx.Node, x: fx.Node) -> bool:
    """Whether the product's one reader gives its rows the dimensions that they have in `x`."""
    user, *others = product.users
    shape = (*value(x).shape[:-1], value(product).shape[-1])
    return not others and is_call(user, aten.reshape) and value(user).shape == shape
