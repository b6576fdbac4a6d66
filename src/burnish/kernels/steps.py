"""The elementwise steps that a kernel applies as it reads (`before`) or as it writes (`after`)."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
import triton.language as tl

from burnish.kernels.places import Layout, item, jit, locate, place, pointers, prefetch

Steps = Sequence[Sequence[Any]]

TWINS: dict[str, Callable[..., torch.Tensor]] = {
    "add": torch.add,
    "sub": torch.sub,
    "mul": torch.mul,
    "div": torch.div,
    "subtract_from": lambda x, other: other - x,
    "at_least": torch.clamp_min,
    "at_most": torch.clamp_max,
    "leaky_relu": F.leaky_relu,
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "silu": F.silu,
    "tanh": torch.tanh,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "mish": F.mish,
    "hardsigmoid": F.hardsigmoid,
    "hardswish": F.hardswish,
}


def steps_twin(x: torch.Tensor, steps: Steps) -> torch.Tensor:
    for name, *operand in steps:
        x = TWINS[name](x, *operand)
    return x


def encode(steps: Steps, shape: Sequence[int], layout: Layout) -> tuple[Any, Any]:
    """A step is a name and maybe an operand: a number, or a tensor that broadcasts to `shape`."""
    tensors: list[torch.Tensor] = []
    codes: list[Any] = []
    for name, operand, *_ in ((*step, 0.0) for step in steps):
        if isinstance(operand, torch.Tensor):
            strides = (
                stride * (size > 1)
                for size, stride in zip(shape, operand.expand(shape).stride(), strict=True)
            )
            codes.append((name, len(tensors), place(layout, list(strides))))
            tensors.append(operand)
        else:
            codes.append((name, float(operand), ()))
    return tuple(tensors), tuple(codes)


@jit
def apply_steps(
    x: tl.tensor,
    tensors: tl.tuple,
    STEPS: tl.constexpr,
    batch: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    in_columns: tl.tensor,
    inside: tl.tensor,
) -> tl.tensor:
    """Works in float32, whatever is stored."""
    x = x.to(tl.float32)
    for i in tl.static_range(len(STEPS)):
        if len(item(STEPS, i, 2)) == 0:
            y = item(STEPS, i, 1)
        elif len(item(STEPS, i, 2, 2)) == 0:  # The same for every row, as a bias is.
            at = tl.broadcast_to(locate(item(STEPS, i, 2), batch, rows, columns), columns.shape)
            y = tl.load(tensors[item(STEPS, i, 1)] + at, in_columns, 0.0).to(tl.float32)
        else:
            at = pointers(tensors[item(STEPS, i, 1)], item(STEPS, i, 2), batch, rows, columns)
            y = tl.load(at, inside, 0.0).to(tl.float32)
        x = apply_step(x, item(STEPS, i, 0), y)
    return x


@jit
def prefetch_steps(
    tensors: tl.tuple, STEPS: tl.constexpr, batch: tl.tensor, columns: tl.tensor, in_columns: tl.tensor
) -> None:
    """Those operands that are the same for every row: they are weights, which are seldom in a cache."""
    for i in tl.static_range(len(STEPS)):
        if len(item(STEPS, i, 2)) > 0 and len(item(STEPS, i, 2, 2)) == 0:
            at = pointers(tensors[item(STEPS, i, 1)], item(STEPS, i, 2), batch, columns * 0, columns)
            prefetch(at, in_columns)


@jit
def apply_step(x: tl.tensor, NAME: tl.constexpr, y: tl.tensor) -> tl.tensor:
    if NAME == "add":
        x = x + y
    elif NAME == "sub":
        x = x - y
    elif NAME == "mul":
        x = x * y
    elif NAME == "div":
        x = x / y
    elif NAME == "subtract_from":
        x = y - x
    elif NAME == "relu" or NAME == "at_least":
        x = larger(x, y)
    elif NAME == "at_most":
        x = tl.minimum(x, y, tl.PropagateNan.ALL)
    elif NAME == "leaky_relu":
        x = tl.where(x < 0, x * y, x)
    elif NAME == "sigmoid":
        x = tl.sigmoid(x)
    elif NAME == "silu":
        x = x * tl.sigmoid(x)
    elif NAME == "tanh":  # Near zero the sigmoid's form loses its digits.
        series = x * (1 - x * x * (1 / 3 - x * x * (2 / 15 - x * x * (17 / 315))))
        x = tl.where(tl.abs(x) < 0.2, series, 2 * tl.sigmoid(2 * x) - 1)
    elif NAME == "gelu":
        # A fit to log2 of the normal distribution's tail: within 1e-7 of x, in half of erf's instructions.
        a = tl.minimum(tl.abs(x), 20.0)
        high = -2.02658637e-4 + a * (-1.57100041e-4 + a * (3.28970406e-5 - a * 2.26596366e-6))
        slope = -1.15110658 + a * (-0.459193835 + a * (-0.0525458697 + a * (7.14270707e-3 + a * high)))
        x = larger(x, 0.0) - a * tl.exp2(a * slope - 1)
    elif NAME == "gelu_tanh":
        x = x * tl.sigmoid(1.5957691216057308 * (x + 0.044715 * x * x * x))
    elif NAME == "mish":
        grown = tl.exp(tl.minimum(x, 20.0))
        x = x * (grown * (grown + 2) / (grown * (grown + 2) + 2))
    elif NAME == "hardsigmoid":
        x = tl.minimum(larger(x + 3, 0.0), 6.0, tl.PropagateNan.ALL) * (1 / 6)
    else:
        tl.static_assert(NAME == "hardswish")
        x = x * tl.minimum(larger(x + 3, 0.0), 6.0) * (1 / 6)
    return x


@jit
def larger(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    return tl.maximum(x, y, tl.PropagateNan.ALL)
