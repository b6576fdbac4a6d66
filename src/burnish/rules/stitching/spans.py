"""Divides a graph's launches into spans, along the model's own modules."""

import itertools
from collections.abc import Iterator, Sequence

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from burnish.graph.graph import Graph, is_random, value
from burnish.graph.recurrent import recurrent
from burnish.rules.regions.calls import is_leftover, is_region

_MOST_KERNELS = 8
"""A transformer block, or two residual blocks."""
_MOST_OPS = 48
"""The same, where each norm, activation and cast is an op of its own."""


def is_launch(node: Node) -> bool:
    return is_region(node) or is_leftover(node)


def spans(graph: Graph) -> list[list[Node]]:
    """Each is a row of consecutive launches: the largest modules that are small enough."""
    launches = list(filter(is_launch, graph.fx.nodes))
    most = _MOST_KERNELS if any(map(is_region, launches)) else _MOST_OPS
    rows = (list(row) for fits, row in itertools.groupby(launches, _can_be_cut) if fits)
    return [span for row in rows for span in _divided(row, 0, most)]


def module_of(span: Sequence[Node]) -> str:
    """The innermost module that holds all of it, or else its first and last."""
    paths = [_path(node) for node in span]
    shared = [
        level[0] for level in itertools.takewhile(lambda x: len(set(x)) == 1, zip(*paths, strict=False))
    ]
    named = [".".join(path) for path in paths if path]
    return ".".join(shared) or " to ".join(dict.fromkeys(named[:1] + named[-1:])) or "the model's forward"


def _divided(row: list[Node], depth: int, most: int) -> Iterator[list[Node]]:
    if len(row) <= most or all(len(_path(node)) <= depth for node in row):
        yield from _even_parts(row, most)
        return
    children = [list(child) for _, child in itertools.groupby(row, lambda node: _path(node)[: depth + 1])]
    # Layers of one launch each, as in a flat `Sequential`, gain only by being fused with their neighbours.
    for are_single, some in itertools.groupby(children, lambda child: len(child) == 1):
        if are_single:
            yield from _even_parts([node for (node,) in some], most)
        else:
            for child in some:
                yield from _divided(child, depth + 1, most)


def _even_parts(row: list[Node], most: int) -> Iterator[list[Node]]:
    count = -(-len(row) // most)
    for part in range(count):
        yield row[len(row) * part // count : len(row) * (part + 1) // count]


def _path(node: Node) -> list[str]:
    return [name for name in (node.meta.get("module") or "").split(".") if name]


def _can_be_cut(node: Node) -> bool:
    """A flag that is derived from the weights, such as whether a mask is causal, cannot be an argument."""
    held = tree_leaves([value(x) for x in (node, *node.all_input_nodes)])
    is_plain = all(
        isinstance(x, torch.Tensor) and x.dtype != torch.float64 and not x.is_complex() for x in held
    )
    return is_plain and not is_random(node) and node.target is not recurrent
