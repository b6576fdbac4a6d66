"""Depthwise convolution, which has too little arithmetic for tensor cores."""

from collections.abc import Sequence

import torch

from burnish.kernels.convolution import Geometry, convolution_twin
from burnish.kernels.sliding import slide
from burnish.kernels.steps import Steps
from burnish.kernels.windows import Window

depthwise_twin = convolution_twin


def depthwise(
    x: torch.Tensor,
    weight: torch.Tensor,
    out: torch.Tensor,
    window: Geometry,
    before: Steps = (),
    after: Steps = (),
    lines: int = 1,
    tile: Sequence[int] = (32, 32, 4),
) -> torch.Tensor:
    """It is fastest with channels innermost, in `weight` too."""
    return slide(x, out, "sum", Window(weight.shape[2:], *window), before, after, tile, lines, weight)
