"""A concatenation costs no pass: each part is written straight into its slice of the whole."""

from dataclasses import dataclass
from typing import Any

from torch.fx import Node

from burnish.graph.graph import Graph, aten, is_call, is_constant, operand, value
from burnish.kernels.elementwise import elementwise
from burnish.rules.regions import chains
from burnish.rules.regions.calls import add_blank, add_region, is_region, written
from burnish.rules.regions.memory import strides_for


@dataclass
class _Whole:
    memory: Node
    dim: int
    parts: list[Node]
    writers: list[Node]

    def find(self, parts: list[Node]) -> int | None:
        starts = range(len(self.parts) - len(parts) + 1)
        return next((i for i in starts if self.parts[i : i + len(parts)] == parts), None)

    def view(self, graph: Graph, place: Node, first: int, count: int) -> Node:
        if count == len(self.parts):
            return self.memory
        start, stop = (sum(value(x).shape[self.dim] for x in self.parts[:i]) for i in (first, first + count))
        return graph.add(place, aten.slice.Tensor, self.memory, self.dim, start, stop)


def write_in_place(graph: Graph) -> None:
    """A concatenation of parts that already lie side by side, as in a dense block, is a slice."""
    cats = [node for node in graph.calls(aten.cat.default) if _is_plain(node)]
    parts = {cat: _parts(cat) for cat in cats}
    wholes: list[_Whole] = []
    homes: dict[Node, tuple[_Whole, int]] = {}
    for cat in sorted(cats, key=lambda node: -len(parts[node])):
        found = ((whole, whole.find(parts[cat])) for whole in wholes if _is_alike(whole, cat))
        if not (home := next(((whole, i) for whole, i in found if i is not None), None)):
            wholes.append(
                _allocate(graph, cat, parts[cat], [c for c in cats if set(parts[c]) & set(parts[cat])])
            )
        homes[cat] = home or (wholes[-1], 0)
    done: dict[Node, tuple[Node, list[Node]]] = {}
    replaced = {}
    for cat in cats:
        whole, first = homes[cat]
        writers = whole.writers[first : first + len(parts[cat])]
        earlier, covered = done.get(whole.memory, (cat, []))
        needs = (
            [earlier, *(x for x in writers if x not in covered)]
            if {*covered} < {*writers} and covered
            else writers
        )
        node = graph.add(cat, written, whole.view(graph, cat, first, len(writers)), *needs)
        node.meta["module"], done[whole.memory], replaced[cat] = cat.meta.get("module"), (node, writers), node
    for cat, node in replaced.items():
        (next(iter(cat.users)) if value(node).dtype != value(cat).dtype else cat).replace_all_uses_with(node)
    graph.prune()


def _allocate(graph: Graph, cat: Node, parts: list[Node], related: list[Node]) -> _Whole:
    (user, *others), result = cat.users, cat
    private = related == [cat] and all(len(x.users) == 1 or not is_region(x) for x in parts)
    if private and not others and is_call(user, aten._to_copy) and chains.as_steps(user, cat) == []:
        result = user
    first = min([*related, *filter(is_region, parts)])
    memory = add_blank(graph, first, result, strides_for(result, [cat, *related]))
    whole = _Whole(memory, _dim(cat), parts, [])
    for index, part in enumerate(parts):
        writer = part
        if not is_region(part) or "home" in part.meta:
            needed = min(c for c in related if part in _parts(c))
            writer = add_region(graph, needed, part, elementwise, x=part)
        writer.meta["home"] = True
        writer.update_kwarg("out", whole.view(graph, writer, index, 1))
        whole.writers.append(writer)
    return whole


def _is_plain(cat: Node) -> bool:
    parts: Any = cat.args[0]
    same = all((value(x).dim(), value(x).dtype) == (value(cat).dim(), value(cat).dtype) for x in parts)
    return not is_constant(cat) and same and chains.fits(cat, *parts)


def _is_alike(whole: _Whole, cat: Node) -> bool:
    return whole.dim == _dim(cat) and value(whole.memory).dtype == value(cat).dtype


def _parts(cat: Node) -> list[Node]:
    def is_nested(x: Node) -> bool:
        return is_call(x, aten.cat.default) and _is_plain(x) and _dim(x) == _dim(cat)

    return [part for x in operand(cat, 0) for part in (_parts(x) if is_nested(x) else [x])]


def _dim(cat: Node) -> int:
    return int((operand(cat, 1) or 0) % value(cat).dim())
