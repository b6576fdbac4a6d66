"""Reads attention as a Region, with the work around it: masks, repeated heads, rotation and the cache."""

import math
from typing import Any

import torch
from torch.fx import Node

from burnish.graph.graph import Graph, arguments, aten, is_call, is_constant, operand, value
from burnish.kernels.attention import flash_attention
from burnish.kernels.elementwise import elementwise
from burnish.kernels.rotary import rotary
from burnish.rules.fuse_attention import activated_attention, attention
from burnish.rules.regions.calls import RESHAPES, Call, written
from burnish.rules.regions.chains import fits, fits_indices, uncast
from burnish.rules.simplify_masks import read_mask

ATTENTIONS = (aten.scaled_dot_product_attention.default, attention, activated_attention)
_WIDEST_HEAD = 256
_WIDEST_ROTATION = 2**12
_FEW_KEYS = 64


def read_attention(graph: Graph, node: Node) -> Call | None:
    args: Any = node.args
    grouped = False
    if is_call(node, aten.scaled_dot_product_attention.default):
        named = arguments(node)
        if named["dropout_p"] or (named["is_causal"] and named["attn_mask"]):
            return None
        scale = value(args[0]).shape[-1] ** -0.5 if named["scale"] is None else named["scale"]
        args, grouped = (*args[:3], named["attn_mask"], named["is_causal"], scale), named["enable_gqa"]
    names = ("q", "k", "v", "bias", "causal", "scale", "activation")
    given: dict[str, Any] = dict(zip(names, (*args, "softmax"), strict=False))
    (q, k, v), mask = map(value, args[:3]), given["bias"]
    is_boolean = mask is not None and value(mask).dtype == torch.bool
    if not fits(node, *args[:3], *[mask] * (mask is not None and not is_boolean)):
        return None
    shared = -3 if grouped else -2
    if k.shape[:-2] != v.shape[:-2] or q.shape[:shared] != k.shape[:shared] or q.dim() != k.dim():
        return None
    if max(q.shape[-1], v.shape[-1]) > _WIDEST_HEAD or not given["scale"] > 0 or q.dim() > 4:
        return None
    if is_boolean:
        if not fits_indices(value(mask).untyped_storage().nbytes()):
            return None
        causal, rest = read_mask(node)
        given |= {"bias": None, "causal": causal}
        if rest:
            given["visible"] = _before_its_cast(graph, node, rest[0]) if len(rest) == 1 else mask
    cosine = _read_cosine(given["q"], given["k"])
    if own := cosine | _compact_bias(graph, node, given["bias"], bool(cosine)):
        given = {"visible": None, **given, **own}  # No library is offered a Region that names `visible`.
    k, v = _unrepeated(given["k"]), _unrepeated(given["v"])
    if value(k).shape[:-2] == value(v).shape[:-2]:
        given |= {"k": k, "v": v}
    return flash_attention, given


def read_rotation(node: Node) -> Call | None:
    """`x * cos + cat([-second half, first half]) * sin`."""
    args: Any = node.args
    if not is_call(node, aten.add.Tensor) or node.kwargs or not all(is_call(x, aten.mul) for x in args):
        return None
    for straight, crossed in (args, args[::-1]):
        for cat, sin in (crossed.args, crossed.args[::-1]):
            x = _swapped_in(cat)
            if x is None or x not in straight.args or value(x).shape != value(node).shape:
                continue
            angles = [straight.args[straight.args[0] is x], sin]
            if all(isinstance(t, Node) for t in angles) and fits(x, *angles):
                return rotary, {"x": x, "angles": angles}
    return None


def take_rotation(graph: Graph, region: Node) -> None:
    """Each query is read once, so attention can turn it on the way. A key is read many times."""
    q: Any = region.kwargs["q"]
    if is_call(q, rotary) and len(q.users) == 1 and "home" not in q.meta:
        x = q.kwargs["x"]
        if value(x).dtype == value(q).dtype and q not in (region.kwargs["k"], region.kwargs["v"]):
            region.kwargs = {**region.kwargs, "q": x, "angles": q.kwargs["angles"]}
            graph.prune()


def take_copies(graph: Graph, region: Node) -> None:
    """Attention also writes the copies of its keys and values that a model returns as its cache."""
    given: Any = region.kwargs
    if value(given["k"]).shape[-2] > value(given["q"]).shape[-2]:
        return
    for name in ("k", "v"):
        if copy := next((user for user in given[name].users if _is_returned_copy(user)), None):
            blank = copy.kwargs["out"]
            graph.hoist([blank], region)
            region.update_kwarg(f"keep_{name}", blank)
            graph.replace(copy, graph.add(region.next, written, blank, region))


def _read_cosine(q: Node, k: Node) -> dict[str, Any]:
    """The arguments for queries and keys of length one, where the queries may then have a gain."""
    found, unit = {}, uncast(q)
    if is_call(unit, aten.mul.Tensor):
        unit, gain = sorted(unit.args, key=is_constant)
        if not (isinstance(gain, Node) and fits(q, gain) and value(gain).shape[-1:] in ((), (1,))):
            return {}
        found["gain"] = gain
    (queries, first), (keys, second) = _unnormalised(unit, q), _unnormalised(k, k)
    return found | {"q": queries, "k": keys, "cosine": [first, second]} if queries and keys else {}


def _unnormalised(unit: Node, like: Node) -> tuple[Node | None, float]:
    """The `x` and `eps` of `x / max(|x|, eps)` over the last dimension."""
    if not is_call(unit := uncast(unit), aten.div.Tensor):
        return None, 0
    x, length, eps = operand(unit, 0), uncast(operand(unit, 1)), 0
    if is_call(length, aten.expand):
        length = uncast(operand(length, 0))
    if is_call(length, aten.clamp_min.default):
        length, eps = uncast(operand(length, 0)), operand(length, 1)
    if not is_call(length, aten.linalg_vector_norm):
        return None, 0
    source, power, dims, keepdim, _ = arguments(length).values()
    is_length = power == 2 and keepdim and list(dims or ()) in ([-1], [value(source).dim() - 1])
    if not is_length or uncast(source) is not uncast(x):
        return None, 0
    is_alike = (value(x).shape, value(x).dtype) == (value(like).shape, value(like).dtype)
    return x if is_alike and fits(like, x) else None, eps


def _compact_bias(graph: Graph, attention: Node, bias: Node | None, anyway: bool) -> dict[str, Any]:
    """A constant bias once for all the images that share it, in rows that start on 16 bytes."""
    if bias is None or not is_constant(bias):
        return {}
    shape, keys = value(bias).shape, value(operand(attention, 1)).shape[-2]
    repeats = math.gcd(_repeats(bias), shape[0]) if len(shape) == value(attention).dim() > 2 else 1
    is_windowed = (repeats > 1 and shape[0] > repeats) or (keys % 8 and keys < _FEW_KEYS)
    if shape[-1:] != (keys,) or not (anyway or is_windowed):
        return {}
    once = graph.add(attention, aten.slice.Tensor, bias, 0, 0, shape[0] // repeats)
    padded = graph.add(attention, aten.pad.default, once, [0, -keys % 8])
    return {"bias": graph.add(attention, aten.contiguous.default, padded)}


def _repeats(node: Any) -> int:
    """Into how many equal parts its elements fall, whatever the weights are."""
    if is_call(node, *RESHAPES, aten._to_copy):
        return _repeats(operand(node, 0))
    if not is_call(node, aten.expand, aten.add, aten.mul):
        return 1
    shape, counts = value(node).shape, []
    for x in node.all_input_nodes:
        own = (*[1] * (len(shape) - value(x).dim()), *value(x).shape, 1)
        first = next((d for d, size in enumerate(own) if size > 1), len(shape))
        counts.append(math.prod(shape[:first]) * math.gcd(_repeats(x), own[first]))
    return math.gcd(*counts)


def _is_returned_copy(node: Any) -> bool:
    if not is_call(node, elementwise) or node.kwargs.get("after") or "home" in node.meta:
        return False
    return all(user.op == "output" for user in node.users)


def _swapped_in(cat: Any) -> Any:
    if not is_call(cat, aten.cat.default) or len(operand(cat, 0)) != 2:
        return None
    (negated, first), rank = operand(cat, 0), value(cat).dim()
    if (operand(cat, 1) or 0) % rank != rank - 1 or not is_call(negated, aten.neg):
        return None
    halves = first, operand(negated, 0)
    if not all(is_call(half, aten.slice.Tensor) for half in halves):
        return None
    x = operand(first, 0)
    features, middle = range(value(x).shape[-1]), value(x).shape[-1] // 2
    for half, wanted in zip(halves, (features[:middle], features[middle:]), strict=True):
        source, dim, *bounds = arguments(half).values()
        if source is not x or dim % rank != rank - 1 or features[slice(*bounds)] != wanted:
            return None
    return x if len(features) == 2 * middle <= _WIDEST_ROTATION else None


def _unrepeated(x: Node) -> Node:
    """The heads that `x` holds each several times in a row."""
    if not is_call(x, aten.reshape) or not is_call(spread := operand(x, 0), aten.expand):
        return x
    if not is_call(lifted := operand(spread, 0), aten.unsqueeze) or value(x).dim() < 3:
        return x
    source: Node = operand(lifted, 0)
    *batch, _, keys, width = value(x).shape
    heads = value(lifted).shape[:-3][-1:]
    grouped = value(spread).shape[:-3] == (*batch, *heads) and value(spread).shape[-2:] == (keys, width)
    plain = value(lifted).shape == (*batch, *heads, 1, keys, width)
    return source if grouped and plain and value(source).shape == (*batch, *heads, keys, width) else x


def _before_its_cast(graph: Graph, place: Node, mask: Node) -> Node:
    """The kernel takes integers too, so a tokenizer's mask is read as it comes."""
    cast = mask
    while is_call(cast, *RESHAPES):
        cast = operand(cast, 0)
    if not is_call(cast, aten._to_copy):
        return mask
    source = value(operand(cast, 0))
    if source.dtype not in (torch.int32, torch.int64) or source.device != value(mask).device:
        return mask
    return graph.add(place, aten.reshape.default, operand(cast, 0), list(value(mask).shape))
