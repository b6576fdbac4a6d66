"""Layers that read the same input through the same window become one wider layer, which reads it once."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from torch import fx

from burnish.graph.graph import Graph, aten, is_call, value
from burnish.rules.layers import CONVOLUTIONS, Layer, fixed_layer
from burnish.rules.name_activations import ACTIVATIONS


def merge_siblings(graph: Graph) -> bool:
    families: dict[Any, list[fx.Node]] = defaultdict(list)
    for node in graph.calls(aten.linear, *CONVOLUTIONS):
        if (layer := fixed_layer(node)) and layer.groups == 1:
            after = _activation(node)
            activation = after and repr((after.target, after.args[1:], after.kwargs))
            families[layer.input, layer.window, layer.stride, layer.padding, layer.dilation, activation] += [
                node
            ]
    merged = [siblings for siblings in families.values() if len(siblings) > 1]
    for siblings in merged:
        _merge(graph, siblings)
    return bool(merged)


def _activation(layer: fx.Node) -> fx.Node | None:
    user, *others = layer.users
    return user if not others and is_call(user, *ACTIVATIONS) else None


def _merge(graph: Graph, siblings: list[fx.Node]) -> None:
    # Read anew, since merging an earlier family may have replaced their input.
    layers = [layer for node in siblings if (layer := fixed_layer(node))]
    place = siblings[0]
    for layer in layers:
        graph.hoist([layer.weight, layer.bias], place)
    weight = graph.add(place, aten.cat.default, [layer.weight for layer in layers])
    bias = None
    if any(layer.bias for layer in layers):
        bias = graph.add(place, aten.cat.default, [x.bias or _no_bias(graph, place, x) for x in layers])
    whole = replace(layers[0], weight=weight, bias=bias).add(graph, place)
    after: Any = _activation(place)
    if after:
        whole = graph.add(place, after.target, whole, *after.args[1:], **after.kwargs)
    start, dim = 0, layers[0].channel_dim
    for node in siblings:
        end = start + value(node).shape[dim]
        graph.replace(_activation(node) or node, graph.add(node, aten.slice.Tensor, whole, dim, start, end))
        start = end


def _no_bias(graph: Graph, place: fx.Node, layer: Layer) -> fx.Node:
    weight = value(layer.weight)
    return graph.add(place, aten.zeros.default, [len(weight)], dtype=weight.dtype, device=weight.device)
