"""A shuffle of channels is a copy, which dense layers that read it can make to their weights instead."""

from dataclasses import replace
from typing import Any

import torch
from torch import fx

from burnish.graph.graph import Graph, aten, is_call, operand, value
from burnish.rules.layers import fixed_layer

_MOVES = (aten.reshape, aten.transpose, aten.permute, aten.t, aten.squeeze, aten.unsqueeze)


def reorder_inputs(weight: torch.Tensor, order: list[int]) -> torch.Tensor:
    return weight.index_select(1, torch.tensor(order, device=weight.device))


def fold_shuffles(graph: Graph) -> bool:
    folded = False
    for end in reversed(graph.calls(*_MOVES)):
        readers = {user: layer for user in end.users if (layer := fixed_layer(user)) and layer.groups == 1}
        if len(readers) != len(end.users) or any(layer.input is not end for layer in readers.values()):
            continue
        dims = {layer.channel_dim for layer in readers.values()}
        if len(dims) == 1 and (shuffle := _shuffle(end, *dims)):
            source, order = shuffle
            for node, layer in readers.items():
                weight = graph.add(node, reorder_inputs, layer.weight, order)
                graph.replace(node, replace(layer, input=source, weight=weight).add(graph, node))
            folded = True
    return folded


def _shuffle(end: fx.Node, dim: int) -> tuple[fx.Node, list[int]] | None:
    """The earliest tensor of which `end` is a shuffle along `dim`, and where each of its channels goes."""
    chain = [end]
    while is_call(chain[0], *_MOVES):
        chain.insert(0, operand(chain[0], 0))
    for start, source in enumerate(chain[:-1]):
        moves = chain[start + 1 :]
        reorders = any(is_call(move, aten.transpose, aten.permute, aten.t) for move in moves)
        if reorders and value(source).shape == value(end).shape and (order := _destinations(moves, dim)):
            return source, order
    return None


def _destinations(moves: list[Any], dim: int) -> list[int] | None:
    shape = value(moves[-1]).shape
    if not 0 < shape.numel() < 2**31:
        return None
    places = moved = torch.arange(shape.numel(), dtype=torch.int32).reshape(shape)
    for move in moves:
        moved = move.target(moved, *move.args[1:])
    first_pixel = tuple(slice(None) if index == dim else 0 for index in range(len(shape)))
    order = moved[first_pixel].argsort()
    shuffles = not torch.equal(order, torch.arange(len(order)))
    return order.tolist() if shuffles and torch.equal(moved.index_select(dim, order), places) else None
