"""A graph of Regions, from which a Program is written once each has been given an implementation."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from burnish.core.region import Region
from burnish.graph.graph import Graph, value
from burnish.kernels.convolution import convolution
from burnish.kernels.matmul import matmul
from burnish.kernels.table import FUNCTIONS
from burnish.rules.regions.calls import is_leftover, is_region, settle, storage
from burnish.rules.regions.candidates import describe
from burnish.rules.regions.cut import cut
from burnish.rules.regions.memory import boundary
from burnish.rules.regions.parallel_streams import parallel_streams
from burnish.rules.regions.tiles import Card

_FEW_LEFTOVERS = 4
_LAUNCH_BYTES = 2**20
"""What a launch costs by itself, as memory traffic."""


@dataclass(frozen=True)
class Lowered:
    graph: Graph
    regions: tuple[Region, ...]
    """One for each Region node, in order."""
    redirected: tuple[int, ...]
    """The arguments that a CUDA graph may read where they lie."""

    @property
    def leftovers(self) -> int:
        """How many ops no Region covers."""
        return sum(map(is_leftover, self.graph.fx.nodes))

    @property
    def is_promising(self) -> bool:
        """Each leftover op is a pass that Inductor might fuse away, so where they move much it wins."""
        are_few = self.leftovers <= max(_FEW_LEFTOVERS, len(self.regions) // 8)
        return bool(self.regions) and (are_few or self.left_share <= 1 / 8)

    @property
    def left_share(self) -> float:
        """The bytes that the leftovers move, over those that the Regions do."""
        left, covered = (sum(map(_traffic, filter(f, self.graph.fx.nodes))) for f in (is_leftover, is_region))
        return left / max(1, covered)

    @property
    def has_branches(self) -> bool:
        return parallel_streams(self.graph.copy())

    @property
    def uses_tf32(self) -> bool:
        return any(node.kwargs.get("tf32") for node in self.graph.fx.nodes)

    def settled(self, choices: Mapping[str, int], edit: Callable[[Graph], Graph] | None = None) -> Graph:
        """`choices` gives a candidate's index by the Region's fingerprint. `edit` may take Regions out."""
        graph = self.graph.copy()
        for node, region in zip(filter(is_region, graph.fx.nodes), self.regions, strict=True):
            node.meta["choice"] = region.candidates[choices.get(region.fingerprint, 0)]
        graph = edit(graph) if edit else graph
        for node in filter(is_region, graph.fx.nodes):
            options = json.loads(node.meta["choice"])
            settle(node, FUNCTIONS[options.pop("function")], options)
        return graph


def lower(graph: Graph, tf32: bool, native: bool, constants: Callable[[Graph], dict[Node, Any]]) -> Lowered:
    """`constants` gives their real values. Under `native`, TF32 is for convolutions alone, as in PyTorch."""
    graph = graph.copy()
    cut(graph, () if not tf32 else (convolution,) if native else (convolution, matmul))
    nodes = list(filter(is_region, graph.fx.nodes))
    arguments, results = boundary(graph)
    for blank in results:
        blank.meta["result"] = True
    names = [graph.parameters[index] for index in arguments]
    inputs = [node for node in graph.fx.find_nodes(op="placeholder") if node.meta["source"] in names]
    flags = [x for node in nodes for x in node.all_input_nodes if not isinstance(value(x), torch.Tensor)]
    real = constants(graph) if flags else {}
    redirected, known = set(map(storage, inputs + results)), {x: real[x] for x in flags}
    card = _card(value(nodes[0]).device) if nodes else Card()
    return Lowered(graph, tuple(describe(node, card, redirected, known) for node in nodes), tuple(arguments))


def _traffic(node: Node) -> int:
    """The bytes that it reads and writes."""
    operands = [x for x in node.all_input_nodes if x is not node.kwargs.get("out")]
    tensors = [x for x in tree_leaves([value(x) for x in (node, *operands)]) if isinstance(x, torch.Tensor)]
    return _LAUNCH_BYTES + sum(min(x.nbytes, x.untyped_storage().nbytes()) for x in tensors)


def _card(device: torch.device) -> Card:
    if device.type != "cuda":
        return Card()
    properties: Any = torch.cuda.get_device_properties(device)
    return Card(properties.multi_processor_count, properties.shared_memory_per_block_optin)
