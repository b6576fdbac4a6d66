"""Contracts tensors two at a time in the cheapest order. Work on constants alone costs a call nothing."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from torch import fx

from burnish.graph.graph import Graph, aten, is_call, is_constant, operand, value
from burnish.rules.einsums import Einsum, Term, read_einsum, unused_letters

_TRAFFIC = 32
"""Reading or writing an element takes about as long as this many multiplications."""
_LARGEST_CONSTANT = 2**24
"""In elements, for a constant that is larger than those it is made from."""
_MOST_OPERANDS = 8
_PRODUCTS = (aten.matmul, aten.mm, aten.bmm)


def order_einsums(graph: Graph) -> bool:
    changed = False
    for rule, nodes in (
        (_one_for_a_sum, lambda: graph.calls(aten.add.Tensor)),
        (_reordered, lambda: graph.calls(aten.einsum)[::-1]),
        (_reassociated, lambda: graph.calls(*_PRODUCTS)),
    ):
        for node in nodes():
            if node.users and not is_constant(node) and (result := rule(graph, node)):
                graph.replace(node, result)
                changed = True
    return changed


@dataclass(frozen=True)
class _Order:
    """How to contract some of an einsum's operands: one of them, or two smaller Orders."""

    indices: str
    constant: bool
    cost: float = 0.0
    parts: "tuple[_Order, _Order] | fx.Node | None" = None


def _reordered(graph: Graph, node: fx.Node) -> fx.Node | None:
    einsum, cost = _network(node)
    if not einsum or len(einsum.terms) < 3 or not (order := _cheapest(einsum)) or order.cost >= 0.95 * cost:
        return None
    return _contract(graph, node, order)


def _network(node: fx.Node, room: int = _MOST_OPERANDS) -> tuple[Einsum | None, float]:
    """One einsum for `node` and for the einsums that it alone reads, and what they cost as they stand."""
    einsum = read_einsum(node)
    if not einsum:
        return None, 0
    indices = [term for term, _ in einsum.terms]
    cost = _cost(einsum.sizes, indices, einsum.result) if len(indices) < 3 else math.inf
    terms, used = list(einsum.terms), "".join(indices)
    for term, x in einsum.terms:
        read_once = len(x.users) == 1 and operand(node, 1).count(x) == 1
        if is_constant(x) or not read_once or len(set(term)) < len(term):
            continue
        inner, inner_cost = _network(x, room - len(terms) + 1)
        fresh = list(unused_letters(used))
        if inner and len(terms) - 1 + len(inner.terms) <= room and len(inner.sizes) <= len(fresh):
            names = dict(zip(inner.sizes, fresh, strict=False)) | dict(zip(inner.result, term, strict=True))
            terms.remove((term, x))
            terms += _renamed(inner.terms, names)
            used += "".join(names.values())
            cost += inner_cost
    return Einsum(tuple(terms), einsum.result), cost


def _renamed(terms: Iterable[Term], names: dict[str, str]) -> list[Term]:
    return [("".join(names[index] for index in term), x) for term, x in terms]


def _size(sizes: dict[str, int], indices: str) -> int:
    return math.prod(sizes[index] for index in set(indices))


def _cost(sizes: dict[str, int], operands: list[str], result: str) -> float:
    return _size(sizes, "".join(operands)) + _TRAFFIC * sum(
        _size(sizes, term) for term in (*operands, result)
    )


def _cheapest(einsum: Einsum) -> _Order | None:
    """Tries every split of every subset of the operands. Of very many, it takes only runs of neighbours."""
    sizes, count = einsum.sizes, len(einsum.terms)
    best = {frozenset([i]): _Order(term, is_constant(x), 0, x) for i, (term, x) in enumerate(einsum.terms)}
    for length in range(2, count + 1):
        runs = (range(start, start + length) for start in range(count - length + 1))
        subsets = itertools.combinations(range(count), length) if count <= _MOST_OPERANDS else runs
        for subset in map(frozenset, subsets):
            outside = einsum.result + "".join(t for i, (t, _) in enumerate(einsum.terms) if i not in subset)
            limit = max(_LARGEST_CONSTANT, sum(value(einsum.terms[i][1]).numel() for i in subset))
            orders = []
            for part in [part for part in best if min(subset) in part and part < subset]:
                if subset - part in best:
                    a, b = best[part], best[subset - part]
                    kept = einsum.result if length == count else _kept(a.indices, b.indices, outside)
                    constant = a.constant and b.constant
                    # A trace of the cost remains, so that weights also load in a cheap order.
                    cost = _cost(sizes, [a.indices, b.indices], kept) * (1e-9 if constant else 1)
                    if not constant or _size(sizes, kept) <= limit:
                        orders.append(_Order(kept, constant, a.cost + b.cost + cost, (a, b)))
            if orders:
                best[subset] = min(orders, key=lambda order: order.cost)
    return best.get(frozenset(range(count)))


def _kept(a: str, b: str, needed: str) -> str:
    """In the order in which a batched product leaves them."""
    return "".join(index for index in dict.fromkeys([*(i for i in a if i in b), *a, *b]) if index in needed)


def _contract(graph: Graph, place: fx.Node, order: _Order) -> fx.Node:
    if isinstance(order.parts, fx.Node):
        return order.parts
    assert order.parts
    a, b = ((part.indices, _contract(graph, place, part)) for part in order.parts)
    return _product(graph, place, a, b, order.indices)


def _product(graph: Graph, place: fx.Node, a: Term, b: Term, result: str) -> fx.Node:
    """A constant factor comes first, laid out as a batch of matrices, so that no call has to copy it."""
    if is_constant(a[1]) != is_constant(b[1]):
        a, b = (a, b) if is_constant(a[1]) else (b, a)
        batch, rows = (i for i in result if i in b[0]), (i for i in result if i not in b[0])
        layout = "".join(index for index in dict.fromkeys([*batch, *rows, *b[0]]) if index in a[0])
        a = layout, graph.add(place, aten.contiguous.default, Einsum((a,), layout).add(graph, place))
    return Einsum((a, b), result).add(graph, place)


def _one_for_a_sum(graph: Graph, node: fx.Node) -> fx.Node | None:
    """Two linear maps of one tensor add up to one map, whose matrix is the sum of theirs."""
    addends = node.all_input_nodes
    if node.kwargs or len(addends) != 2 or not all(_is_addend(x, node) for x in addends):
        return None
    sides = [einsum for x in addends if (einsum := _network(x)[0]) and len(einsum.terms) > 1]
    varying = [(side, term, x) for side in sides for term, x in side.terms if not is_constant(x)]
    if len(sides) != 2 or len(varying) != 2 or varying[0][2] is not varying[1][2]:
        return None
    x, rank = varying[0][2], value(node).dim()
    letters = list(unused_letters(""))
    if any(
        len(set(term)) < len(term) or len(side.sizes) + rank > len(letters) // 2 for side, term, _ in varying
    ):
        return None
    # A dimension of x stays a batch dimension where both maps carry it to the same place in the result.
    result = "".join(letters[:rank])
    places = zip(*([side.result.find(index) for index in term] for side, term, _ in varying), strict=True)
    own = "".join(result[a] if a == b >= 0 else letters[rank + dim] for dim, (a, b) in enumerate(places))
    sizes = dict(zip(result + own, (*value(node).shape, *value(x).shape), strict=True))
    factors = [_matrix_factors(graph, node, side, term, own, result) for side, term, _ in varying]
    spans = ["".join(i for i in sizes if any(i in term for term, _ in terms)) for terms in factors]
    span = "".join(index for index in sizes if index in "".join(spans))
    matrices = [_cheapest(Einsum(tuple(terms), kept)) for terms, kept in zip(factors, spans, strict=True)]
    apart = sum(order.cost if (order := _cheapest(side)) else math.inf for side in sides)
    apart += 3 * _TRAFFIC * value(node).numel()
    if (
        not all(matrices)
        or _size(sizes, span) > _LARGEST_CONSTANT
        or _cost(sizes, [span, own], result) >= apart
    ):
        graph.prune()
        return None
    aligned = []
    for order, kept in zip(filter(None, matrices), spans, strict=True):
        matrix = Einsum(((order.indices, _contract(graph, node, order)),), kept).add(graph, node)
        shape = [sizes[index] if index in kept else 1 for index in span]
        aligned.append(graph.add(node, aten.reshape.default, matrix, shape))
    return _product(graph, node, (span, graph.add(node, aten.add.Tensor, *aligned)), (own, x), result)


def _is_addend(x: fx.Node, total: fx.Node) -> bool:
    if not is_call(x, aten.einsum) or is_constant(x) or len(x.users) != 1:
        return False
    return bool((value(x).shape, value(x).dtype) == (value(total).shape, value(total).dtype))


def _matrix_factors(
    graph: Graph, place: fx.Node, side: Einsum, term: str, own: str, result: str
) -> list[Term]:
    """The constants of `side`, for a varying operand whose indices change from `term` to `own`."""
    names = dict(zip(side.sizes, unused_letters(own + result), strict=False))
    names |= dict(zip(term, own, strict=True)) | dict(zip(side.result, result, strict=True))
    factors = _renamed([(indices, x) for indices, x in side.terms if is_constant(x)], names)
    form: dict[str, Any] = {"dtype": value(place).dtype, "device": value(place).device}
    for old, new in zip(term, own, strict=True):
        if names[old] != new:  # Only this map carries the dimension there, which an identity matrix says.
            factors.append((names[old] + new, graph.add(place, aten.eye.default, side.sizes[old], **form)))
    return factors


def _reassociated(graph: Graph, node: fx.Node) -> fx.Node | None:
    """`(a @ b) @ c` and `a @ (b @ c)` can differ in cost by orders of magnitude."""
    for side in (0, 1):
        inner, other = operand(node, side), operand(node, 1 - side)
        if not is_call(inner, *_PRODUCTS) or is_constant(inner) or len(inner.users) != 1 or inner is other:
            continue
        a, b, c = (other, *inner.args) if side else (*inner.args, other)
        if min(value(x).dim() for x in (a, b, c)) < 2:
            continue
        pair = (a, b) if side else (b, c)
        size, depth = _product_size(*pair), value(pair[0]).shape[-1]
        constant = all(map(is_constant, pair))
        if constant and size > max(_LARGEST_CONSTANT, sum(value(x).numel() for x in pair)):
            continue
        now = sum(value(x).numel() * value(operand(x, 0)).shape[-1] for x in (inner, node))
        then = value(node).numel() * value(b if side else a).shape[-1] + (0 if constant else size * depth)
        if then <= now * 2 / 3:
            first = graph.add(node, aten.matmul.default, *pair)
            return graph.add(node, aten.matmul.default, *((first, c) if side else (a, first)))
    return None


def _product_size(a: fx.Node, b: fx.Node) -> int:
    (*batch_a, rows, _), (*batch_b, _, columns) = value(a).shape, value(b).shape
    batch = itertools.zip_longest(reversed(batch_a), reversed(batch_b), fillvalue=1)
    return int(math.prod(map(max, batch)) * rows * columns)
