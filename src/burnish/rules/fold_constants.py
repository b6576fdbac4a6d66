"""Work that depends on the weights alone is done once, when they load."""

import math
from typing import Any

from torch import fx

from burnish.graph.graph import Graph, arguments, aten, is_constant, make_constant, value

_SHAPE_ONLY = {
    **dict.fromkeys((aten.zeros_like, aten.new_zeros), aten.zeros.default),
    **dict.fromkeys((aten.ones_like, aten.new_ones), aten.ones.default),
    **dict.fromkeys((aten.full_like, aten.new_full), aten.full.default),
}
"""These read no element of their operand."""


def fold_constants(graph: Graph) -> bool:
    shaped = [node for node in graph.calls(*_SHAPE_ONLY) if not is_constant(node)]
    for node in shaped:
        graph.replace(node, _from_its_shape(graph, node))
    foldable = [node for node in graph.independent() if not is_constant(node)]
    for node in foldable:
        make_constant(node)
    einsums = [node for node in graph.calls(aten.einsum) if not is_constant(node)]
    contracted = [node for node in einsums if _contract_constants(graph, node)]
    return bool(shaped or foldable or contracted)


def _from_its_shape(graph: Graph, node: Any) -> fx.Node:
    op, result = _SHAPE_ONLY[node.target.overloadpacket], value(node)
    fill = [arguments(node)["fill_value"]] if op is aten.full.default else []
    return graph.add(node, op, list(result.shape), *fill, dtype=result.dtype, device=result.device)


def _contract_constants(graph: Graph, einsum: fx.Node) -> bool:
    """Makes one operand of an einsum's constant ones, unless that would be larger than they are."""
    args: Any = einsum.args
    left, arrow, result = args[0].replace(" ", "").partition("->")
    terms = list(zip(left.split(","), args[1], strict=True))
    fixed = [(term, node) for term, node in terms if is_constant(node)]
    varying = [(term, node) for term, node in terms if not is_constant(node)]
    if len(fixed) < 2 or not arrow or "." in args[0]:
        return False
    sizes: dict[str, int] = {}
    for term, node in sorted(fixed, key=lambda item: -value(item[1]).numel()):
        sizes |= {i: max(size, sizes.get(i, 0)) for i, size in zip(term, value(node).shape, strict=True)}
    needed = result + "".join(term for term, _ in varying)
    kept = "".join(index for index in sizes if index in needed)
    if math.prod(sizes[index] for index in kept) > sum(value(node).numel() for _, node in fixed):
        return False
    whole = graph.add(einsum, aten.einsum.default, *_operands(fixed, kept))
    einsum.args, einsum.kwargs = _operands([(kept, whole), *varying], result), {}
    return True


def _operands(terms: list[tuple[str, fx.Node]], result: str) -> tuple[str, list[Any]]:
    return ",".join(term for term, _ in terms) + f"->{result}", [node for _, node in terms]
