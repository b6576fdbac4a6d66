"""A convolution of an image with a few channels, which is first copied so that windows read whole vectors.

The implicit product would fetch each element of each window by itself.
"""

from collections.abc import Sequence
from typing import Any

import torch

from burnish.kernels.convolution import Geometry, convolution
from burnish.kernels.sliding import slide
from burnish.kernels.steps import Steps
from burnish.kernels.windows import Window


def packed_shape(weight: torch.Tensor) -> list[int]:
    """Zeros fill each pixel up to 4 or 8 channels, and each line of taps up to a multiple of 8 numbers."""
    outputs, channels, *taps, width = weight.shape
    return [outputs, 4, *taps, width + width % 2] if channels <= 4 else [outputs, 8, *taps, width]


def convolution_packed(
    x: torch.Tensor,
    weight: torch.Tensor,
    out: torch.Tensor,
    window: Geometry,
    before: Steps = (),
    after: Steps = (),
    pool: Any = None,
    tf32: bool = False,
    tile: Sequence[int] = (64, 32, 32, 4, 3, 1, 0),
) -> torch.Tensor:
    """For ungrouped convolutions of up to 8 channels. `tile` is the product's."""
    (stride, padding, dilation), shape = window, packed_shape(weight)
    sides = [size + 2 * pad for size, pad in zip(x.shape[2:], padding, strict=True)]
    sides[-1] += (shape[-1] - weight.shape[-1]) * dilation[-1]
    filters = pack(weight, shape, [0] * len(padding), (), weight.dtype)
    image = pack(x, [len(x), shape[1], *sides], padding, before, weight.dtype)
    unpadded = [stride, [0] * len(padding), dilation]
    return convolution(image, filters, out, unpadded, (), after, pool, tf32, tile=tile)


def pack(
    x: torch.Tensor, shape: Sequence[int], padding: Sequence[int], before: Steps, dtype: torch.dtype
) -> torch.Tensor:
    """`x` after `padding` and among zeros, with its channels last and its lines aligned."""

    def as_one_channel(t: Any) -> Any:  # A window's bounds then give zeros for the missing channels too.
        return t.expand(x.shape).movedim(1, -1).unsqueeze(1) if isinstance(t, torch.Tensor) else t

    images, channels, *sides, width = shape
    room, ones = (
        x.new_empty((images, 1, *sides, width + width % 2, channels), dtype=dtype),
        [1] * (x.dim() - 1),
    )
    steps = [[as_one_channel(part) for part in step] for step in before]
    slide(as_one_channel(x), room, "sum", Window(ones, ones, [*padding, 0], ones), steps, (), (1024, 1, 4))
    return room[:, 0].movedim(-1, 1)[..., :width]
