"""The ops around which Regions form, each read as a call of a kernel family."""

import math
import string
from typing import Any

import torch
from torch.fx import Node

from burnish.graph.graph import Graph, arguments, aten, is_call, is_constant, value
from burnish.kernels.convolution import convolution
from burnish.kernels.depthwise import depthwise
from burnish.kernels.embedding import embedding
from burnish.kernels.matmul import matmul
from burnish.kernels.norm import layer_norm
from burnish.kernels.pooling import mean, pooling
from burnish.kernels.product import round_to_tf32
from burnish.kernels.scan import scan
from burnish.kernels.small_linear import small_linear
from burnish.rules.half_precision import NORMS
from burnish.rules.name_scans import recurrence
from burnish.rules.regions.attending import ATTENTIONS, read_attention, read_rotation
from burnish.rules.regions.calls import Call
from burnish.rules.regions.chains import fits, fits_indices, uncast

_FEW_ROWS = 16
_SMALL_READS = 2**22
"""`small_linear` reads its weights once for each row."""
_LONGEST_ROW = 2**14
_POOLS = {
    **dict.fromkeys([aten.max_pool1d.default, aten.max_pool2d.default, aten.max_pool3d.default], "max"),
    **dict.fromkeys([aten.avg_pool1d.default, aten.avg_pool2d.default, aten.avg_pool3d.default], "avg"),
}
_ADAPTIVE = (aten.adaptive_avg_pool1d, aten.adaptive_avg_pool2d, aten.adaptive_avg_pool3d)


def in_order(weight: torch.Tensor, dims: list[int]) -> torch.Tensor:
    """The same tensor, with `dims` from outermost to innermost in memory."""
    return torch.empty_permuted(weight.shape, dims, dtype=weight.dtype, device=weight.device).copy_(weight)


def read_anchor(graph: Graph, node: Node, tf32: tuple[Any, ...]) -> Call | None:
    """`tf32` lists the families whose float32 products may use it. New nodes are constants."""
    if node.op != "call_function" or is_constant(node) or node.meta.get("opaque"):
        return None
    if is_call(node, *ATTENTIONS):
        return read_attention(graph, node)
    if is_call(node, aten.embedding.default):
        return _embedding(node)
    if not fits(node, *(x for x in node.all_input_nodes if isinstance(value(x), torch.Tensor))):
        return None
    if is_call(node, recurrence):
        return scan, dict(zip(("a", "b", "start"), node.args, strict=True))
    if is_call(node, aten.conv1d.default, aten.conv2d.default, aten.conv3d.default):
        call = _convolution(graph, node)
    elif is_call(node, aten.linear.default, aten.matmul, aten.mm, aten.bmm, aten.einsum):
        call = _contraction(graph, node)
    else:
        return _pooling_or_mean(node) or _mean(node) or _layer_norm(node) or read_rotation(node)
    if call and call[0] in tf32 and value(node).dtype == torch.float32 and is_constant(call[1]["weight"]):
        call[1].update(weight=graph.add(node, round_to_tf32, call[1]["weight"]), tf32=True)
    return call


def read_pooling(node: Node) -> Call | None:
    if node.target not in _POOLS:
        return None
    given, kind = arguments(node), _POOLS[node.target]
    dims = _pooled_dims(node)
    if (
        value(node).dim() != dims + 2
        or given.get("divisor_override")
        or (kind == "avg" and given["ceil_mode"])
    ):
        return None
    window = given["kernel_size"], given["stride"] or given["kernel_size"], given["padding"]
    kind += "_inside" * (not given.get("count_include_pad", True))
    return pooling, {
        "x": node.args[0],
        "kind": kind,
        "window": _each([*window, given.get("dilation", 1)], dims),
    }


def _pooling_or_mean(node: Node) -> Call | None:
    """One window over a whole image would be summed tap by tap, by a few programs."""
    if not (call := read_pooling(node)):
        return None
    x, (size, _, padding, _) = call[1]["x"], call[1]["window"]
    is_whole = call[1]["kind"] != "max" and size == list(value(x).shape[2:]) and not any(padding)
    return (mean, {"x": x, "dims": list(range(2, value(x).dim()))}) if is_whole else call


def _convolution(graph: Graph, node: Node) -> Call | None:
    given = arguments(node)
    x, weight, rank = given["input"], given["weight"], value(node).dim()
    if rank != value(weight).dim():
        return None
    (outputs, inputs, *taps), spatial = value(weight).shape, list(range(2, rank))
    window = _each([given["stride"], given["padding"], given["dilation"]], rank - 2)
    bias = given["bias"] and graph.add(node, aten.reshape.default, given["bias"], [-1, *[1] * (rank - 2)])
    shared = {"x": x, "after": [["add", bias]] if bias else []}
    pointwise = math.prod(taps) == 1 and value(x).shape[2:] == value(node).shape[2:] and not any(window[1])
    if pointwise and given["groups"] == 1 and _is_small(node, weight):
        flat = graph.add(node, aten.reshape.default, weight, [outputs, inputs])
        return small_linear, {**shared, "weight": flat, "dim": 1}
    family: Any = depthwise if inputs == 1 and outputs == given["groups"] > 1 else convolution
    if is_constant(weight):
        # A few channels that lie in planes are read along a window's rows.
        planar = inputs < 8 and value(x).stride(1) > 1 and uncast(x).op == "placeholder"
        order = [1, *spatial, 0] if family is depthwise else [0, 1, *spatial] if planar else [0, *spatial, 1]
        weight = graph.add(node, in_order, weight, order)
    return family, {**shared, "weight": weight, "window": window}


def _contraction(graph: Graph, node: Node) -> Call | None:
    args: Any = node.args
    after = []
    if is_call(node, aten.einsum):
        equation, operands = args[0].replace(" ", ""), list(args[1])
    else:
        operands = list(args[:2])
        left, right = (value(x).dim() for x in operands)
        if right < 2 or (is_call(node, aten.linear) and right != 2) or max(left, right) > 8:
            return None
        batch = string.ascii_lowercase[: max(left, right, 2) - 2]
        rows = batch[len(batch) - max(left - 2, 0) :] + "m" * (left > 1)
        columns = "nk" if is_call(node, aten.linear) else f"{batch[len(batch) - right + 2 :]}kn"
        equation = f"{rows}k,{columns}->{batch}{'m' * (left > 1)}n"
    if is_call(node, aten.linear):
        after = [["add", bias]] if (bias := arguments(node)["bias"]) else []
        if is_constant(operands[1]) and value(operands[1]).stride(1) > 1:
            operands[1] = graph.add(node, in_order, operands[1], [0, 1])
        if _is_small(node, operands[1]):
            dim = value(node).dim() - 1
            return small_linear, {"x": operands[0], "weight": operands[1], "dim": dim, "after": after}
    if len(operands) != 2 or "->" not in equation or "." in equation:
        return None
    *terms, result = equation.replace("->", ",").split(",")
    sizes = {
        (i, n)
        for term, x in zip(terms, operands, strict=True)
        for i, n in zip(term, value(x).shape, strict=True)
    }
    everywhere = "".join(terms) + result
    regular = all(len(set(term)) == len(term) for term in terms) and len(sizes) == len(set(everywhere))
    if not regular or not all(terms) or any(everywhere.count(i) < 2 for i in everywhere):
        return None
    if is_constant(operands[0]):
        terms, operands = terms[::-1], operands[::-1]
    if is_constant(operands[1]) and not is_call(node, aten.linear):
        group = [0 if i in terms[0] and i in result else 1 if i in result else 2 for i in terms[1]]
        stride = [-value(operands[0]).stride(terms[0].index(i)) if i in terms[0] else 0 for i in terms[1]]
        order = sorted(range(len(group)), key=lambda d: (group[d], stride[d]))
        operands[1] = graph.add(node, in_order, operands[1], order)
    equation = f"{terms[0]},{terms[1]}->{result}"
    return matmul, {"x": operands[0], "weight": operands[1], "equation": equation, "after": after}


def _mean(node: Node) -> Call | None:
    if not is_call(node, aten.mean, *_ADAPTIVE) or node.kwargs:
        return None
    args: Any = node.args
    rank = value(args[0]).dim()
    if is_call(node, aten.mean):
        dims = sorted(d % rank for d in args[1]) if len(args) > 1 and args[1] and rank else list(range(rank))
    elif set(args[1]) == {1}:
        dims = list(range(rank - _pooled_dims(node), rank))
    else:
        return None
    return (mean, {"x": args[0], "dims": dims}) if dims else None


def _layer_norm(node: Node) -> Call | None:
    if not is_call(node, *NORMS):
        return None
    given = arguments(node)
    if math.prod(given["normalized_shape"]) > _LONGEST_ROW or given["eps"] is None:
        return None
    after = [[name, given[key]] for name, key in (("mul", "weight"), ("add", "bias")) if given.get(key)]
    dims = len(given["normalized_shape"])
    kind = {"rms": True} if is_call(node, aten.rms_norm) else {}
    return layer_norm, {"x": given["input"], "dims": dims, "eps": given["eps"], "after": after, **kind}


def _embedding(node: Node) -> Call | None:
    table, ids = node.args[:2]
    span = value(ids).untyped_storage().nbytes() // value(ids).itemsize
    if not fits(node, table) or value(ids).device != value(node).device or not fits_indices(span):
        return None
    return embedding, {"ids": ids, "table": table}


def _is_small(layer: Node, weight: Node) -> bool:
    outputs, inputs, *_ = value(weight).shape
    rows = value(layer).numel() // outputs
    few = rows == 1 or (rows <= _FEW_ROWS and rows * outputs * inputs <= _SMALL_READS)
    return bool(few and inputs <= _LONGEST_ROW and is_constant(weight))


def _pooled_dims(node: Node) -> int:
    """The 2 of `max_pool2d`."""
    return int(str(node.target).partition("pool")[2][0])


def _each(numbers: list[Any], dims: int) -> list[list[int]]:
    lists = [list(item) if isinstance(item, list | tuple) else [item] for item in numbers]
    return [item * (dims // len(item)) for item in lists]
