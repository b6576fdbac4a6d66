"""cuDNN adds the bias, a residual and the ReLU as it writes a convolution's result, saving three passes."""

from typing import Any

import torch
from torch import fx

from burnish.graph.graph import Graph, arguments, aten, is_call, operand, value

_DTYPES = (torch.float16, torch.bfloat16, torch.float32)


def fuse_convolutions(graph: Graph) -> bool:
    fused = False
    for relu in graph.calls(aten.relu.default):
        convolution, residual = _match(operand(relu, 0))
        if convolution is None:
            continue
        given = arguments(convolution)
        window = [list(given[name]) * (2 // len(given[name])) for name in ("stride", "padding", "dilation")]
        added = () if residual is None else (residual, 1.0)
        relu.target = (
            aten.cudnn_convolution_add_relu.default if added else aten.cudnn_convolution_relu.default
        )
        relu.args = (given["input"], given["weight"], *added, given["bias"], *window, 1)
        # These ops cannot run on fake tensors, so the node keeps the value that it had.
        relu.meta |= {"opaque": True, "module": convolution.meta["module"]}
        fused = True
    graph.prune()
    return fused


def _match(node: Any) -> tuple[fx.Node | None, fx.Node | None]:
    if _is_fusable(node):
        return node, None
    if is_call(node, aten.add.Tensor) and len(node.users) == 1 and not node.kwargs:
        for one, other in (node.args, node.args[::-1]):
            alike = isinstance(other, fx.Node) and other is not one and _form(other) == _form(node)
            if alike and _is_fusable(one) and _form(one) == _form(node):
                return one, other
    return None, None


def _is_fusable(node: Any) -> bool:
    if not is_call(node, aten.conv2d.default) or len(node.users) != 1:
        return False
    result = value(node)
    return result.is_cuda and result.dim() == 4 and result.dtype in _DTYPES and arguments(node)["groups"] == 1


def _form(node: fx.Node) -> tuple[Any, ...]:
    return value(node).shape, value(node).dtype
