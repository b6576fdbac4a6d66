"""One view of convolutions and linear layers, for the rewrites that change their weights."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

from burnish.graph.graph import Graph, arguments, aten, is_call, is_constant, operand, value

CONVOLUTIONS = (aten.conv1d, aten.conv2d, aten.conv3d)
_TRANSPOSED = (aten.conv_transpose1d, aten.conv_transpose2d, aten.conv_transpose3d)


@dataclass(frozen=True)
class Layer:
    """A linear layer is a convolution whose window has no dimensions."""

    input: fx.Node
    weight: fx.Node
    bias: fx.Node | None
    stride: tuple[int, ...] = ()
    padding: tuple[int, ...] = ()
    dilation: tuple[int, ...] = ()
    groups: int = 1
    module: str | None = None

    @property
    def window(self) -> tuple[int, ...]:
        return tuple(value(self.weight).shape[2:])

    @property
    def channel_dim(self) -> int:
        return int(value(self.input).dim()) - len(self.window) - 1

    @property
    def is_pointwise(self) -> bool:
        """Each pixel of the result comes from the same pixel of the input."""
        return math.prod(self.window) == math.prod(self.stride) == 1 and not any(self.padding)

    def add(self, graph: Graph, before: fx.Node) -> fx.Node:
        op = (aten.linear, *CONVOLUTIONS)[len(self.window)].default
        window = [list(self.stride), list(self.padding), list(self.dilation), self.groups]
        node = graph.add(before, op, self.input, self.weight, self.bias, *(window if self.window else ()))
        node.meta["module"] = self.module
        return node


def read_layer(node: Any) -> Layer | None:
    """None unless `node` is a layer that runs in each call, with a bias per channel and even padding."""
    if not is_call(node, aten.linear, *CONVOLUTIONS) or is_constant(node) or not _has_plain_weights(node):
        return None
    given, module = arguments(node), node.meta.get("module")
    tensors = given["input"], given["weight"], given["bias"]
    window = value(given["weight"]).shape[2:]
    if not window:
        return Layer(*tensors, module=module)
    stride, dilation = (
        tuple(given[key]) * (len(window) // len(given[key])) for key in ("stride", "dilation")
    )
    padding = [0] if given["padding"] == "valid" else given["padding"]
    if padding == "same":
        reach = [step * (size - 1) for step, size in zip(dilation, window, strict=True)]
        if any(total % 2 for total in reach):
            return None
        padding = [total // 2 for total in reach]
    padding = tuple(padding) * (len(window) // len(padding))
    return Layer(*tensors, stride, padding, dilation, given["groups"], module)


def fixed_layer(node: Any) -> Layer | None:
    """A layer whose weight and bias are constants."""
    layer = read_layer(node)
    return layer if layer and is_constant(layer.weight) and is_constant(layer.bias) else None


def _has_plain_weights(node: fx.Node) -> bool:
    weight, bias = value(operand(node, 1)), operand(node, 2)
    per_channel_bias = bias is None or value(bias).shape == weight.shape[:1] or is_call(node, *_TRANSPOSED)
    return weight.is_floating_point() and weight.dim() >= 2 and per_channel_bias


def per_channel(vector: torch.Tensor, trailing: int) -> torch.Tensor:
    return vector.reshape(-1, *[1] * trailing)


def scale_transposed(weight: torch.Tensor, scale: torch.Tensor, groups: int) -> torch.Tensor:
    """The weight is [inputs, outputs / groups, *window]."""
    scale = scale.reshape(groups, 1, -1, *[1] * (weight.dim() - 2))
    return (weight.unflatten(0, (groups, -1)) * scale).flatten(0, 1)


def absorbs(node: Any, trailing: int) -> bool:
    """Whether `node` can take in a scale and a shift of the dimension that has `trailing` more after it."""
    if not isinstance(node, fx.Node) or len(node.users) != 1:
        return False
    if node.meta.get("norm"):
        return bool(value(operand(node, 2)).dim() - 1 == trailing)
    if not is_call(node, aten.linear, *CONVOLUTIONS, *_TRANSPOSED) or not _has_plain_weights(node):
        return False
    weight, bias = operand(node, 1), operand(node, 2)
    return value(weight).dim() - 2 == trailing and is_constant(weight) and is_constant(bias)


def scaled_and_shifted(
    graph: Graph, place: fx.Node, x: fx.Node, trailing: int, scale: fx.Node | None, shift: fx.Node | None
) -> fx.Node:
    """`x * scale + shift` for constant vectors, either of which may be None where `x` absorbs them."""

    def add(target: Any, *args: Any) -> fx.Node:
        return graph.add(place, target, *args)

    def moved(bias: fx.Node | None, scale: fx.Node | None, shift: fx.Node | None) -> fx.Node | None:
        bias = add(aten.mul.Tensor, bias, scale) if bias and scale else bias
        return add(aten.add.Tensor, bias, shift) if bias and shift else bias or shift

    absorbed = absorbs(x, trailing)
    if not absorbed or x.meta.get("norm"):
        scale, shift = (vector and add(per_channel, vector, trailing) for vector in (scale, shift))
        if absorbed:
            bias, x, gain = (operand(x, index) for index in range(3))
            scale, shift = moved(gain, scale, None), moved(bias, scale, shift)
        result = add(aten.addcmul.default, shift, x, scale)
        result.meta["norm"] = True
        return result
    weight = operand(x, 1)
    if scale and is_call(x, *_TRANSPOSED):
        weight = add(scale_transposed, weight, scale, arguments(x)["groups"])
    elif scale:
        weight = add(aten.mul.Tensor, weight, add(per_channel, scale, trailing + 1))
    result = add(x.target, x.args[0], weight, moved(operand(x, 2), scale, shift), *x.args[3:])
    result.meta["module"] = x.meta.get("module")
    return result
