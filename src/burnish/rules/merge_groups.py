"""A grouped 1x1 convolution as a dense one: more products, but cuDNN's fastest kernels take no groups."""

import math

import torch
from torch import fx

from burnish.graph.graph import Graph, arguments, aten, is_constant, value

_LARGEST_WEIGHT = 2**22


def block_diagonal(weight: torch.Tensor, groups: int) -> torch.Tensor:
    dense = torch.block_diag(*weight.flatten(1).chunk(groups))
    return dense.reshape(*dense.shape, *weight.shape[2:])


def merge_groups(graph: Graph) -> bool:
    grouped = [node for node in graph.calls(aten.conv1d, aten.conv2d, aten.conv3d) if _is_mergeable(node)]
    for convolution in grouped:
        given = arguments(convolution)
        given["weight"] = graph.add(convolution, block_diagonal, given["weight"], given.pop("groups"))
        convolution.args, convolution.kwargs = tuple(given.values()), {}
    return bool(grouped)


def _is_mergeable(convolution: fx.Node) -> bool:
    given = arguments(convolution)
    weight, groups = value(given["weight"]), given["groups"]
    _, inputs, *window = weight.shape
    pointwise = math.prod(window) == 1 and groups > 1 and inputs > 1
    return pointwise and is_constant(given["weight"]) and weight.numel() * groups <= _LARGEST_WEIGHT
