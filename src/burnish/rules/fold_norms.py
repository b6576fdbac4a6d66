"""An inference BatchNorm is a scale and a shift, which a convolution or linear layer before it absorbs."""

from typing import Any

import torch
from torch import fx

from burnish.graph.graph import Graph, aten, is_call, is_constant, operand, set_operand, value

_CONVOLUTIONS = (aten.conv1d, aten.conv2d, aten.conv3d)


def norm_scale(gain: torch.Tensor | None, variance: torch.Tensor, eps: float) -> torch.Tensor:
    scale = torch.rsqrt(variance + eps)
    return scale if gain is None else gain * scale


def norm_shift(
    shift: torch.Tensor | None, mean: torch.Tensor, scale: torch.Tensor, bias: torch.Tensor | None
) -> torch.Tensor:
    """`bias` is added before the norm."""
    centred = -mean if bias is None else bias - mean
    return centred * scale if shift is None else centred * scale + shift


def per_channel(vector: torch.Tensor, trailing: int) -> torch.Tensor:
    return vector.reshape(-1, *[1] * trailing)


def fold_norms(graph: Graph) -> bool:
    norms = [node for node in graph.calls(aten.batch_norm) if _is_foldable(node)]
    for norm in norms:
        args: Any = norm.args
        x, gain, shift, mean, variance, _, _, eps, _ = args
        if _absorbs(x):
            weight = operand(x, 1)
            scale = graph.add(x, norm_scale, gain, variance, eps)
            bias = graph.add(x, norm_shift, shift, mean, scale, operand(x, 2))
            scale = graph.add(x, per_channel, scale, value(weight).dim() - 1)
            set_operand(x, 1, graph.add(x, aten.mul.Tensor, weight, scale))
            set_operand(x, 2, bias)
            norm.replace_all_uses_with(x)
        else:
            scale = graph.add(norm, norm_scale, gain, variance, eps)
            bias = graph.add(norm, norm_shift, shift, mean, scale, None)
            bias, scale = (graph.add(norm, per_channel, v, value(x).dim() - 2) for v in (bias, scale))
            affine = graph.add(norm, aten.addcmul.default, bias, x, scale)
            affine.meta["norm"] = True
            norm.replace_all_uses_with(affine)
        graph.fx.erase_node(norm)
    return bool(norms)


def _is_foldable(norm: fx.Node) -> bool:
    x, *weights = norm.all_input_nodes
    return all(w.op == "placeholder" and is_constant(w) and value(w).dtype == value(x).dtype for w in weights)


def _absorbs(layer: fx.Node) -> bool:
    """The layer's output channels must be the norm's dimension 1, and no one else may read them."""
    if len(layer.users) != 1 or not is_call(layer, aten.linear, *_CONVOLUTIONS):
        return False
    batched = value(layer).dim() == value(operand(layer, 1)).dim()
    return batched and is_constant(operand(layer, 1)) and is_constant(operand(layer, 2))
