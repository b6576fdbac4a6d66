"""Attention's boolean mask loses what hides nothing, and is no longer spread over every query.

While it is exported, a model cannot look at its mask, so it builds the general one even from no mask at all.
"""

from typing import Any

import torch
from torch import fx

from burnish.graph.evaluate import spelled_out
from burnish.graph.graph import Graph, arguments, aten, is_call, is_constant, operand, value

_CONJUNCTIONS = (aten.__and__.Tensor, aten.bitwise_and.Tensor, aten.logical_and.default)


def simplify_masks(graph: Graph) -> bool:
    changed = False
    for node in graph.calls(aten.scaled_dot_product_attention.default):
        given = arguments(node)
        mask = given["attn_mask"]
        if not mask or value(mask).dtype != torch.bool or given["is_causal"] or is_constant(node):
            continue
        gathers = [x for x in factors(mask) if _gathers_in_order(x)]
        for gather in gathers:
            shape = list(value(gather).shape)
            graph.replace(gather, graph.add(gather, aten.reshape.default, operand(gather, 0), shape))
        mask = operand(node, 3)
        causal, rest = read_mask(node)
        if len(rest) + causal <= 1 and rest != [mask] and all(value(x).dim() > 1 for x in rest):
            node.args = (*node.args[:3], rest[0] if rest else None, given["dropout_p"], causal)
            changed = True
        changed |= bool(gathers)
    graph.prune()
    return changed


def read_mask(attention: fx.Node) -> tuple[bool, list[fx.Node]]:
    """Whether its boolean mask hides every later key, and the mask's other factors that may hide any."""
    queries, keys = (value(x).shape[-2] for x in attention.args[:2])
    causal, rest = False, []
    for factor in factors(operand(attention, 3)):
        known = spelled_out(factor)
        if known is None or not known.all():
            if known is not None and (known == torch.ones(queries, keys, dtype=torch.bool).tril()).all():
                causal = True
            else:
                rest.append(factor)
    return causal, rest


def factors(mask: Any) -> list[fx.Node]:
    """The masks that must all show a key. Each broadcasts to the scores."""
    if is_call(mask, aten.expand):
        return factors(operand(mask, 0))
    if is_call(mask, *_CONJUNCTIONS) and all(value(x).dtype == torch.bool for x in mask.args):
        return list(dict.fromkeys(factor for x in mask.args for factor in factors(x)))
    return [mask]


def _gathers_in_order(node: fx.Node) -> bool:
    if not is_call(node, aten.index.Tensor) or is_constant(node) or None in operand(node, 1):
        return False
    indices: list[Any] = [spelled_out(index) for index in operand(node, 1)]
    if any(index is None for index in indices):
        return False
    source = value(operand(node, 0))
    places = torch.arange(source.numel())
    return places.view(source.shape)[tuple(indices)].flatten().equal(places)
