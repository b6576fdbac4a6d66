"""A linear layer on a few rows of concatenated inputs is a sum of layers, which read them where they lie."""

import torch
from torch import fx

from burnish.graph.graph import Graph, aten, is_call, is_constant, operand, value
from burnish.rules.layers import Layer, fixed_layer

_FEW_ROWS = 16
"""With more, writing and reading the partial sums costs more than the launches that are saved."""


def columns(weight: torch.Tensor, start: int, stop: int) -> torch.Tensor:
    return weight[:, start:stop].contiguous()


def split_joined_inputs(graph: Graph) -> bool:
    found = [
        (node, layer)
        for node in graph.calls(aten.linear)
        if (layer := fixed_layer(node)) and _joins(layer.input)
    ]
    for node, layer in found:
        total, start = None, 0
        for part in operand(layer.input, 0):
            weight = graph.add(node, columns, layer.weight, start, start := start + value(part).shape[-1])
            term = Layer(part, weight, None if total else layer.bias, module=layer.module).add(graph, node)
            total = graph.add(node, aten.add.Tensor, total, term) if total else term
        assert total is not None
        graph.replace(node, total)
    return bool(found)


def _joins(cat: fx.Node) -> bool:
    """Any other part can be written into the concatenation by whatever computes it."""
    if not is_call(cat, aten.cat.default) or len(cat.users) > 1:
        return False
    whole, parts = value(cat), operand(cat, 0)
    return (
        (operand(cat, 1) or 0) % whole.dim() == whole.dim() - 1
        and 0 < whole.numel() <= _FEW_ROWS * whole.shape[-1]
        and all(x.op == "placeholder" and not is_constant(x) for x in parts)
        and all(
            (value(x).dtype, value(x).dim()) == (whole.dtype, whole.dim()) and value(x).numel() for x in parts
        )
    )
