"""What a span reads and writes. Kernels write into shared buffers, so it is all said of whole buffers."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from burnish.graph.graph import aten, is_call, is_constant, value
from burnish.rules.regions.calls import is_region
from burnish.rules.stitching.spans import is_launch


@dataclass(frozen=True)
class Cutting:
    launches: tuple[Node, ...]
    weights: tuple[Node, ...]
    inputs: dict[Node, list[Node]]
    """Each buffer that holds values from before, with the nodes that put them there."""
    outputs: tuple[Node, ...]
    """The buffers that it writes and that are read afterwards. Some may be inputs too."""

    @property
    def arguments(self) -> list[Node]:
        return list(dict.fromkeys([*self.inputs, *self.outputs]))


def cutting(span: Sequence[Node]) -> Cutting:
    operands = [x for launch in span for x in launch.all_input_nodes]
    made = {root for launch in span for root in results(launch)}
    inputs: dict[Node, list[Node]] = {}
    for root in dict.fromkeys(buffer(x) for x in operands if not is_constant(x)):
        if not is_blank(root):
            inputs |= {} if root in made else {root: [root]}
        elif earlier := [x for x in root.graph.nodes if is_region(x) and x < span[0] and root in results(x)]:
            inputs[root] = earlier
    later = (x for x in span[0].graph.nodes if x > span[-1] and (is_launch(x) or x.op == "output"))
    wanted = {buffer(x) for reader in later for x in reader.all_input_nodes if not is_constant(x)}
    outputs = dict.fromkeys(root for launch in span for root in results(launch) if root in wanted)
    return Cutting(tuple(span), tuple(dict.fromkeys(filter(is_constant, operands))), inputs, tuple(outputs))


def buffer(node: Node) -> Node:
    """The node that owns its memory: an input, a blank, or an op's result."""
    while True:
        if is_region(node):
            source: Any = node.kwargs["out"]
        elif is_launch(node) or not node.all_input_nodes or _is_result_of_op(node):
            return node
        else:
            source = node.all_input_nodes[0]
        node = source


def results(launch: Node) -> list[Node]:
    """The buffers that it writes."""
    if is_region(launch):
        from burnish.kernels.table import RESULTS  # Imports Triton, which a CPU's torch lacks.

        given: Any = launch.kwargs
        return [buffer(given[name]) for name in RESULTS if given.get(name) is not None]
    return [launch] if isinstance(value(launch), torch.Tensor) else list(launch.users)


def is_blank(node: Node) -> bool:
    return is_call(node, aten.empty_strided) and not is_constant(node)


def strides(root: Node) -> list[int]:
    """Those with which the span gets the buffer: its own, unless it has gaps or overlaps."""
    x = value(root)
    return list(torch.empty_like(torch.empty_strided(x.shape, x.stride(), device="meta")).stride())


def _is_result_of_op(node: Node) -> bool:
    return is_call(node, operator.getitem) and is_launch(node.all_input_nodes[0])
