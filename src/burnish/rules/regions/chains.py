"""Reads runs of elementwise ops as the steps that a kernel applies on its way in or out."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node

from burnish.graph.graph import arguments, aten, is_call, is_constant, operand, value
from burnish.rules.half_precision import scale_and_shift

Step = list[Any]

FLOATS = (torch.float32, torch.float16, torch.bfloat16)
_LARGEST_SPAN = 2**31 - 2**20
"""Kernels index with 32 bits."""
_UNARY = ("relu", "sigmoid", "silu", "tanh", "mish", "hardsigmoid", "hardswish")
_BINARY: dict[Any, tuple[str, str | None]] = {
    aten.add: ("add", "add"),
    aten.mul: ("mul", "mul"),
    aten.sub: ("sub", "subtract_from"),
    aten.rsub: ("subtract_from", "sub"),
    aten.div: ("div", None),
    aten.maximum: ("at_least", "at_least"),
    aten.minimum: ("at_most", "at_most"),
    aten.clamp_min: ("at_least", None),
    aten.clamp_max: ("at_most", None),
}
"""The step's name when the running value is the first operand, and when it is the second."""


def fits(*nodes: Any) -> bool:
    """Whether kernels can read and write these tensors together."""
    tensors = [value(node) for node in nodes]
    return all(
        isinstance(x, torch.Tensor)
        and x.dtype in FLOATS
        and x.device == tensors[0].device
        and fits_indices(x.numel())
        and fits_indices(x.untyped_storage().nbytes() // x.itemsize)
        for x in tensors
    )


def fits_indices(elements: int) -> bool:
    return 0 < elements < _LARGEST_SPAN


def as_steps(node: Any, x: Node) -> list[Step] | None:
    """What `node` does to `x`, if steps can do it. A cast or a change of layout is no step at all."""
    if node.op != "call_function" or is_constant(node) or node.meta.get("opaque"):
        return None
    if not fits(node, *node.all_input_nodes) or value(node).shape != value(x).shape:
        return None
    if sum(argument is x for argument in node.args) != 1:
        return None
    if is_call(node, aten._to_copy, aten.clone, aten.contiguous):
        return []
    for name in _UNARY:
        if is_call(node, getattr(aten, name)):
            return [[name]]
    if is_call(node, aten.neg):
        return [["mul", -1]]
    if is_call(node, aten.gelu):
        return [["gelu_tanh" if arguments(node)["approximate"] == "tanh" else "gelu"]]
    if is_call(node, aten.leaky_relu):
        return [["leaky_relu", arguments(node)["negative_slope"]]]
    if is_call(node, aten.relu6):
        return [["relu"], ["at_most", 6]]
    if is_call(node, aten.hardtanh, aten.clamp.default):
        limits = zip(("at_least", "at_most"), list(arguments(node).values())[1:], strict=True)
        return [[name, limit] for name, limit in limits if limit is not None]
    if node.kwargs:
        return None
    if is_call(node, aten.addcmul, scale_and_shift) and node.args[1] is x:
        return [["mul", node.args[2]], ["add", node.args[0]]]
    names = _BINARY.get(getattr(node.target, "overloadpacket", None))
    if names and len(node.args) == 2 and (step := names[node.args[1] is x]):
        return [[step, node.args[node.args[0] is x]]]
    return None


def after(
    node: Node, wanted: Callable[[Node, list[Step]], bool] = lambda *_: True
) -> tuple[Node, list[Step]]:
    """Follows `node` for as long as one op alone reads it. Returns the last op, and the steps up to it."""
    steps: list[Step] = []
    while len(node.users) == 1:
        (user,) = node.users
        more = as_steps(user, node)
        if more is None or not wanted(user, more):
            break
        node, steps = user, steps + more
    return node, steps


def before(node: Node, wanted: Callable[[list[Step]], bool]) -> tuple[Node, list[Step]]:
    """Goes back from `node` through ops that nothing else reads, and through casts, which cost nothing."""
    steps: list[Step] = []
    while found := step_back(node):
        source, more = found
        if (more and len(node.users) > 1) or not wanted(more):
            break
        if not more and len(node.users) > 1:
            return uncast(node), steps
        node, steps = source, more + steps
    return node, steps


def step_back(node: Node) -> tuple[Node, list[Step]] | None:
    for source in node.all_input_nodes:
        if not is_constant(source) and (steps := as_steps(node, source)) is not None:
            return source, steps
    return None


def uncast(node: Any) -> Any:
    while is_call(node, aten._to_copy) and as_steps(node, operand(node, 0)) == []:
        node = operand(node, 0)
    return node


def tensors_of(steps: list[Step]) -> list[Node]:
    return [item for step in steps for item in step if isinstance(item, Node)]
