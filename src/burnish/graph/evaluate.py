"""Runs a Graph on real tensors, as `prepare` and `compute` would."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx, nn
from torch.fx import Node

from burnish.calls.packing import tensors_in
from burnish.graph.graph import Graph, is_constant


@torch.no_grad()
def evaluate(
    graph: Graph,
    model: nn.Module,
    args: Sequence[Any],
    device: torch.device | str,
    observe: Callable[[Node, Any], None] | None = None,
    constants_only: bool = False,
) -> dict[Node, Any]:
    """The values of the graph's outputs. `observe` sees every other value before it is freed.

    With `constants_only`, `args` is not read, and the result holds the constants that a call reads.
    """
    scope = {
        "torch": torch,
        "operator": operator,
        "model": model,
        "device": device,
        "weight": lambda path: operator.attrgetter(path)(model).detach(),
        **dict(zip(graph.parameters, tensors_in(args), strict=False)),
    }
    nodes = [node for node in graph.fx.nodes if node.users and (is_constant(node) or not constants_only)]
    readers = {node: len(node.users) for node in nodes}
    values: dict[Node, Any] = {}

    def real(item: Any) -> Any:
        if isinstance(item, torch.device) and item.type != "cpu":
            return torch.device(device)
        return values[item] if isinstance(item, Node) else item

    def run(node: Node) -> Any:
        if node.op == "placeholder":
            return eval(
                node.meta["source"], scope
            )  # Capture writes the expression, and Programs hold it too.
        target: Any = node.target
        operands, keywords = fx.node.map_aggregate((node.args, node.kwargs), real)
        return target(*operands, **keywords)

    for node in nodes:
        values[node] = run(node)
        if observe:
            observe(node, values[node])
        for source in node.all_input_nodes:
            readers[source] -= 1
            if not readers[source]:
                del values[source]
    return values
