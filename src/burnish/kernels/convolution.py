"""Convolution as an implicit matrix product, dense or grouped, over one to three dimensions."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F

from burnish.kernels.elementwise import elementwise
from burnish.kernels.places import place
from burnish.kernels.product import product
from burnish.kernels.steps import Steps, encode, steps_twin
from burnish.kernels.windows import Window

Geometry = Sequence[Sequence[int]]


def convolution_twin(
    x: torch.Tensor,
    weight: torch.Tensor,
    out: torch.Tensor,
    window: Geometry,
    before: Steps = (),
    after: Steps = (),
    pool: Any = None,
    tf32: bool = False,
) -> torch.Tensor:
    dims, groups = x.dim() - 2, x.shape[1] // weight.shape[1]
    y = steps_twin(getattr(F, f"conv{dims}d")(steps_twin(x, before), weight, None, *window, groups), after)
    return out.copy_(getattr(F, f"{pool[0]}_pool{dims}d")(y, pool[1]) if pool else y)


def convolution(
    x: torch.Tensor,
    weight: torch.Tensor,
    out: torch.Tensor,
    window: Geometry,
    before: Steps = (),
    after: Steps = (),
    pool: Any = None,
    tf32: bool = False,
    staged: bool = False,
    lines: int = 1,
    tile: Sequence[int] = (64, 32, 32, 4, 3, 1, 0),
) -> torch.Tensor:
    """`window` is stride, padding and dilation. `pool` is "max" or "avg" and a size, and comes last.

    The operands of `before` are the same at every pixel. With few output channels, several `lines` of the
    result can share one taller window, as further columns. Their number must divide the result's lines,
    and there may be no stride, dilation or pooling across them.
    """
    if staged:
        x, before = stage_image(x, before, weight.dtype), ()
    _, channels, height, *widths = weight.shape
    sliding = Window([height, *widths], *window).over(lines)
    images, groups = len(x), x.shape[1] // channels
    kind, cell = pool or ("max", [1] * (x.dim() - 2))
    positions = [
        (size + 2 * pad - gap * (taps - 1) - 1) // by + 1
        for size, taps, by, pad, gap in zip(x.shape[2:], *sliding, strict=True)
    ]
    N, by_pixel = len(weight) // groups, weight.stride(1) == 1

    def pooled(pixels: Any) -> Any:
        cells = list(zip(pixels[1:], cell, strict=True))
        outer = [(size // side, step * side) for (size, step), side in cells]
        return [pixels[0], *outer, *((side, step) for (_, step), side in cells)]

    def depth(taps: Any, step: int) -> Any:  # In the order of the weight's memory.
        return [*taps, (channels, step)] if by_pixel else [(channels, step), *taps]

    def source(strides: Sequence[int]) -> Any:
        start, pixels, taps = sliding.slide(strides, images, positions)
        return start, [(groups, channels * strides[1])], pooled(pixels), depth(taps, strides[1])

    def filters(strides: Sequence[int]) -> Any:  # Each further line meets the filter one tap later.
        taps, columns = (
            list(zip(sliding.size, strides[2:], strict=True)),
            [(lines, -strides[2]), (N, strides[0])],
        )
        return 0, [(groups, N * strides[0])], depth(taps, strides[1]), columns

    def result(strides: Sequence[int], final: bool = False) -> Any:
        sizes = out.shape[2:] if final and pool else positions
        pixels = [(images, strides[0]), *zip(sizes, [strides[2] * lines, *strides[3:]], strict=True)]
        columns = [(lines, strides[2]), (N, strides[1])]
        return 0, [(groups, N * strides[1])], pixels if final else pooled(pixels), columns

    M = out.numel() // (len(weight) * lines) * math.prod(cell)
    steps = encode(after, (images, len(weight), positions[0] * lines, *positions[1:]), result)
    filter_bounds = ((height, place(filters, [0, 0, 1, *[0] * len(widths)])),) if lines > 1 else ()
    return product(
        (out, place(lambda strides: result(strides, final=True), out.stride()), *steps),
        (x, place(source, x.stride()), *encode(before, x.shape, source)),
        (weight, place(filters, weight.stride())),
        (groups, M, N * lines, channels * math.prod(sliding.size)),
        tile,
        tf32,
        (sliding.bounds(source, x.shape[2:], positions), filter_bounds),
        (kind, math.prod(cell)),
    )


def stage_image(x: torch.Tensor, before: Steps, dtype: torch.dtype) -> torch.Tensor:
    """A prologue as a pass of its own, which leaves the channels last."""
    order = [0, *range(2, x.dim()), 1]
    return elementwise(x, torch.empty_permuted(x.shape, order, dtype=dtype, device=x.device), before)
