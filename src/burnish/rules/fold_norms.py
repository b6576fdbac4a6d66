"""An inference BatchNorm is a scale and a shift, which a convolution or linear layer before it absorbs.

So is arithmetic with a number, or with a constant for each channel.
"""

import math
from typing import Any

import torch
from torch import fx

from burnish.graph.graph import Graph, aten, is_call, is_constant, make_constant, value
from burnish.rules.layers import absorbs, scaled_and_shifted


def norm_scale(gain: torch.Tensor | None, variance: torch.Tensor, eps: float) -> torch.Tensor:
    scale = torch.rsqrt(variance + eps)
    return scale if gain is None else gain * scale


def norm_shift(shift: torch.Tensor | None, mean: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    return -mean * scale if shift is None else shift - mean * scale


def fold_norms(graph: Graph) -> bool:
    independent, folded = graph.independent(), False
    for node in graph.calls(aten.batch_norm, aten.mul, aten.div, aten.add, aten.sub, aten.rsub):
        is_norm = is_call(node, aten.batch_norm)
        if result := _fold_norm(graph, node) if is_norm else _fold_arithmetic(graph, node, independent):
            graph.replace(node, result)
            folded = True
    return folded


def _fold_norm(graph: Graph, norm: fx.Node) -> fx.Node | None:
    args: Any = norm.args
    x, gain, shift, mean, variance, training, _, eps, _ = args
    weights = [w for w in (gain, shift, mean, variance) if w is not None]
    if training or not all(is_constant(w) and value(w).dtype == value(x).dtype for w in weights):
        return None
    scale = graph.add(norm, norm_scale, gain, variance, eps)
    shift = graph.add(norm, norm_shift, shift, mean, scale)
    return scaled_and_shifted(graph, norm, x, value(x).dim() - 2, scale, shift)


def _fold_arithmetic(graph: Graph, node: fx.Node, independent: set[fx.Node]) -> fx.Node | None:
    if len(node.args) != 2 or node.kwargs or node in independent:
        return None
    args: Any = node.args
    swapped = is_constant(args[0]) or args[0] in independent
    x, constant = args[::-1] if swapped else args
    if not (is_constant(constant) or constant in independent) or (swapped and is_call(node, aten.div)):
        return None
    if not isinstance(x, fx.Node) or (value(x).shape, value(x).dtype) != (
        value(node).shape,
        value(node).dtype,
    ):
        return None
    trailing = next((count for count in range(4) if absorbs(x, count)), None)
    if trailing is None or not _is_per_channel(constant, trailing):
        return None
    make_constant(constant)
    if isinstance(constant, fx.Node) and value(constant).dim() > 1:
        constant = graph.add(node, aten.reshape.default, constant, [-1])

    def filled(op: Any) -> fx.Node:
        channels = value(x).shape[-1 - trailing]
        return graph.add(node, op, [channels], dtype=value(x).dtype, device=value(x).device)

    scale = shift = None
    if is_call(node, aten.mul, aten.div):
        op = aten.mul.Tensor if is_call(node, aten.mul) else aten.div.Tensor
        scale = graph.add(node, op, filled(aten.ones.default), constant)
    else:
        negated = not is_call(node, aten.add) and swapped != is_call(node, aten.rsub)
        op = aten.add.Tensor if negated or is_call(node, aten.add) else aten.sub.Tensor
        shift = graph.add(node, op, filled(aten.zeros.default), constant)
        scale = graph.add(node, aten.mul.Tensor, filled(aten.ones.default), -1) if negated else None
    return scaled_and_shifted(graph, node, x, trailing, scale, shift)


def _is_per_channel(constant: Any, trailing: int) -> bool:
    if not isinstance(constant, fx.Node):
        # Infinite weights would give NaN where the reference gives an infinity.
        return type(constant) in (int, float) and 0 < abs(constant) < math.inf
    sizes = reversed(value(constant).shape)
    per_channel = all(size == 1 or index == trailing for index, size in enumerate(sizes))
    return per_channel and value(constant).is_floating_point()
