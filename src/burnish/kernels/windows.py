"""Sliding windows over images of one to three dimensions, as axes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import triton.language as tl

from burnish.kernels.places import Layout, item, jit, locate, place


class Window(NamedTuple):
    size: Sequence[int]
    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]

    def over(self, lines: int) -> "Window":
        """The taller window that holds those of so many lines of the result."""
        (height, *widths), (down, *across) = self.size, self.stride
        return self._replace(size=[height + (lines - 1) * down, *widths], stride=[down * lines, *across])

    def slide(self, strides: Sequence[int], images: int, positions: Sequence[int]) -> tuple[int, Any, Any]:
        """Where the first window starts, the axes from one window to the next, and those inside one."""
        image, _, *steps = strides
        start = -sum(pad * step for pad, step in zip(self.padding, steps, strict=True))
        moves = [(n, by * step) for n, by, step in zip(positions, self.stride, steps, strict=True)]
        taps = [(n, by * step) for n, by, step in zip(self.size, self.dilation, steps, strict=True)]
        return start, [(images, image), *moves], taps

    def bounds(self, layout: Layout, image: Sequence[int], positions: Sequence[int]) -> tuple[Any, ...]:
        """For each dimension that a window can overhang: its size, and a place that gives the coordinate."""
        found = []
        for d, size in enumerate(image):
            last = (positions[d] - 1) * self.stride[d] + (self.size[d] - 1) * self.dilation[d]
            if self.padding[d] or last >= size:
                found.append((size, place(layout, [0, 0, *(int(i == d) for i in range(len(image)))])))
        return tuple(found)


def taps_as_batch(window: Window, shape: Sequence[int]) -> Layout:
    """For kernels that keep channels apart: rows are the pixels of the result, and columns its channels."""

    def layout(strides: Sequence[int]) -> Any:
        start, pixels, taps = window.slide(strides, shape[0], shape[2:])
        return start, taps, pixels, [(shape[1], strides[1])]

    return layout


def lines_as_batch(shape: Sequence[int], lines: int) -> Layout:
    """For a result in which each line of `shape` stands for so many."""

    def layout(strides: Sequence[int]) -> Any:
        pixels = zip(shape[2:], [strides[2] * lines, *strides[3:]], strict=True)
        return 0, [(lines, strides[2])], [(shape[0], strides[0]), *pixels], [(shape[1], strides[1])]

    return layout


@jit
def within(
    inside: tl.tensor, BOUNDS: tl.constexpr, batch: tl.tensor, rows: tl.tensor, columns: tl.tensor
) -> tl.tensor:
    for i in tl.static_range(len(BOUNDS)):
        coordinate = locate(item(BOUNDS, i, 1), batch, rows, columns)
        if len(item(BOUNDS, i, 1, 2)) == 0:  # Triton's interpreter cannot join a scalar to a mask.
            coordinate += tl.zeros_like(rows)
        inside = inside & (coordinate >= 0) & (coordinate < item(BOUNDS, i, 0))
    return inside
