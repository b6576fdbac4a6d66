"""Any contraction of two tensors: a linear layer, a batched product or an einsum."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from burnish.kernels.elementwise import stage
from burnish.kernels.places import place
from burnish.kernels.product import product
from burnish.kernels.steps import Steps, encode, steps_twin


def matmul_twin(
    x: torch.Tensor,
    weight: torch.Tensor,
    out: torch.Tensor,
    equation: str,
    before: Steps = (),
    after: Steps = (),
    tf32: bool = False,
) -> torch.Tensor:
    return out.copy_(steps_twin(torch.einsum(equation, steps_twin(x, before), weight), after))


def matmul(
    x: torch.Tensor,
    weight: torch.Tensor,
    out: torch.Tensor,
    equation: str,
    before: Steps = (),
    after: Steps = (),
    tf32: bool = False,
    staged: bool = False,
    tile: Sequence[int] = (64, 32, 32, 4, 3, 1, 0),
) -> torch.Tensor:
    """In `equation` every index is in two terms or all three, once each, and has one size."""
    if staged:
        x, before = stage(x, before, weight.dtype, torch.contiguous_format), ()
    terms, size, (batch, m, n, k) = read_equation(equation, x, weight)

    def layout(term: str, *groups: list[str]) -> Any:
        return lambda strides: (0, *([(size[i], strides[term.index(i)]) for i in g] for g in groups))

    source, result = layout(terms[0], batch, m, k), layout(terms[2], batch, m, n)
    return product(
        (out, place(result, out.stride()), *encode(after, out.shape, result)),
        (x, place(source, x.stride()), *encode(before, x.shape, source)),
        (weight, place(layout(terms[1], batch, k, n), weight.stride())),
        [math.prod(size[i] for i in group) for group in (batch, m, n, k)],
        tile,
        tf32,
    )


def read_equation(equation: str, x: torch.Tensor, weight: torch.Tensor) -> tuple[Any, Any, Any]:
    """The three terms, each index's size, and the indices of batch, rows, columns and depth."""
    a, b, c = terms = equation.replace("->", ",").split(",")
    size = dict(zip(a + b, (*x.shape, *weight.shape), strict=True))
    of_x = sorted(a, key=lambda i: -x.stride(a.index(i)))
    batch, depth = ([i for i in of_x if i in b and (i in c) == kept] for kept in (True, False))
    return terms, size, (batch, [i for i in of_x if i not in b], [i for i in c if i not in a], depth)
