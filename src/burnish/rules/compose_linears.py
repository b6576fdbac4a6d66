"""Two linear maps with nothing between them are one, where that takes fewer multiplications."""

import math
from dataclasses import replace

import torch
from torch import fx

from burnish.graph.graph import Graph, aten, value
from burnish.rules.layers import CONVOLUTIONS, Layer, fixed_layer


def composed_weight(second: torch.Tensor, first: torch.Tensor) -> torch.Tensor:
    """One of the two windows is a single tap, which broadcasts over the other."""
    return torch.einsum("om...,mi...->oi...", second.double(), first.double()).to(first.dtype).contiguous()


def composed_bias(bias: torch.Tensor | None, second: torch.Tensor, first_bias: torch.Tensor) -> torch.Tensor:
    carried = torch.einsum("om...,m->o", second.double(), first_bias.double())
    return (carried if bias is None else carried + bias).to(second.dtype)


def compose_linears(graph: Graph) -> bool:
    composed = False
    while any(_compose(graph, node) for node in graph.calls(aten.linear, *CONVOLUTIONS)):
        composed = True
    return composed


def _compose(graph: Graph, node: fx.Node) -> bool:
    second = fixed_layer(node)
    first = fixed_layer(second.input) if second and len(second.input.users) == 1 else None
    if not second or not first or not (both := _geometry(first, second)):
        return False
    apart = _multiplications(second.input, first) + _multiplications(node, second)
    if value(node).numel() * value(first.weight).shape[1] * math.prod(both.window) >= apart:
        return False
    weight = graph.add(node, composed_weight, second.weight, first.weight)
    bias = (
        graph.add(node, composed_bias, second.bias, second.weight, first.bias) if first.bias else second.bias
    )
    both = replace(both, input=first.input, weight=weight, bias=bias, module=second.module)
    graph.replace(node, both.add(graph, node))
    return True


def _geometry(first: Layer, second: Layer) -> Layer | None:
    """A layer that moves its window as the composed one does."""
    if first.groups != 1 or second.groups != 1 or len(first.window) != len(second.window):
        return None
    if math.prod(second.window) == 1 and not any(second.padding):
        return replace(first, stride=tuple(a * b for a, b in zip(first.stride, second.stride, strict=True)))
    # Padding would stand where the composed layer assumes the first one's bias.
    return second if first.is_pointwise and (first.bias is None or not any(second.padding)) else None


def _multiplications(node: fx.Node, layer: Layer) -> int:
    return int(value(node).numel() * value(layer.weight).shape[1:].numel())
