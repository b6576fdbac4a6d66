"""A convolution with many inputs and few outputs: one product for all taps, then their shifted sum.

The implicit product would read every input once a tap.
"""

from collections.abc import Sequence

import torch

from burnish.kernels.convolution import Geometry
from burnish.kernels.elementwise import elementwise, fitting_width
from burnish.kernels.matmul import matmul
from burnish.kernels.sliding import slide
from burnish.kernels.steps import Steps
from burnish.kernels.windows import Window


def rounded(channels: int) -> int:
    """Rows of a round length let layers of many widths share one compiled product."""
    return min(1 << (channels - 1).bit_length(), -(-channels // 512) * 512)


def convolution_by_taps(
    x: torch.Tensor,
    weight: torch.Tensor,
    out: torch.Tensor,
    window: Geometry,
    before: Steps = (),
    after: Steps = (),
    tf32: bool = False,
    staged: bool = False,
    tile: Sequence[int] = (64, 32, 32, 4, 3, 1, 0),
) -> torch.Tensor:
    """For ungrouped convolutions. `tile` is the product's."""
    sliding, N, pixel = Window(weight.shape[2:], *window), len(weight), "xyz"[: x.dim() - 2]
    if staged:
        room = x.new_empty((len(x), *x.shape[2:], rounded(x.shape[1])), dtype=weight.dtype)
        x, before = elementwise(x, room[..., : x.shape[1]].movedim(-1, 1), before), ()
    filters = weight.flatten(2).permute(2, 0, 1)
    parts = x.new_empty((len(x), *x.shape[2:], len(filters), N), dtype=weight.dtype)
    matmul(x, filters, parts, f"bc{pixel},tnc->b{pixel}tn", before, tf32=tf32, tile=tile)
    first, width = parts.select(-2, 0).movedim(-1, 1), fitting_width(N, 64)
    return slide(first, out, "sum", sliding, (), after, (512 // width, width, 2), tap_step=N)
