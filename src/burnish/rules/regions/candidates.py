"""What could implement a Region: our kernel with each tile of a shortlist, and the library's calls."""

import itertools
import json
import math
from collections.abc import Iterator
from typing import Any, cast

import torch
from torch import fx
from torch.fx import Node
from triton import next_power_of_2

from burnish.core.region import Region
from burnish.graph.graph import is_constant, value
from burnish.kernels.by_taps import rounded
from burnish.kernels.matmul import read_equation
from burnish.kernels.packed import packed_shape
from burnish.kernels.places import collapse
from burnish.kernels.table import version
from burnish.rules.regions import tiles
from burnish.rules.regions.calls import storage
from burnish.rules.regions.chains import fits_indices
from burnish.rules.regions.tiles import Card

Candidate = dict[str, Any]

_MANY_PIXELS = 2**14
_MANY_TAPS = 25
"""With fewer, packing an image that is not yet in a cache takes longer than it saves."""
_TALLEST_SHARED = 7
"""A taller window over several lines takes too long to compile."""
_WORTH_TUNING = 2**20
"""A pass over fewer elements takes as long as its launch, whatever the tile."""


def describe(node: Node, card: Card, redirected: set[int | None], known: dict[Node, Any]) -> Region:
    """No library may touch a storage in `redirected`. `known` holds the constants that are no tensors."""

    def plain(x: Any) -> Any:
        if x in known:
            return known[x]
        t = value(x)
        return {
            "shape": list(t.shape),
            "strides": [stride if size > 1 else 1 for size, stride in zip(t.shape, t.stride(), strict=True)],
            "offset": t.storage_offset() % (16 // t.itemsize),
            "dtype": str(t.dtype).removeprefix("torch."),
            "weight": is_constant(x),
        }

    family = node.meta["family"].__name__
    lister = _Lister(node, card, redirected)
    found = ({"function": family, **candidate} for candidate in getattr(lister, family)())
    arguments = json.dumps(dict(fx.node.map_arg(node.kwargs, plain)), sort_keys=True)
    return Region(family, arguments, tuple(dict.fromkeys(map(json.dumps, found))), version())


def _is_matrix(x: torch.Tensor) -> bool:
    """Whether its rows are whole and evenly spaced."""
    rows = collapse(list(zip(x.shape[:-1], x.stride(), strict=False)))
    spaced = len(rows) == 1 and rows[0][1] >= x.shape[-1] and rows[0][1] % 8 == x.storage_offset() % 8 == 0
    return x.is_contiguous() or (spaced and x.stride(-1) == 1)


class _Lister:
    """One method a family."""

    def __init__(self, node: Node, card: Card, redirected: set[int | None]) -> None:
        self._node, self._card, self._redirected = node, card, redirected
        self._given = cast(dict[str, Any], fx.node.map_arg(node.kwargs, value))
        self._x: Any = self._given.get("x")
        self._weight: Any = self._given.get("weight")
        self._out = self._given["out"]

    def convolution(self) -> Iterator[Candidate]:
        x, weight, out = self._x, self._weight, self._out
        groups, cell = x.shape[1] // weight.shape[1], math.prod((self._given.get("pool") or [0, [1]])[1])
        taps, narrowing = math.prod(weight.shape[2:]), weight.shape[1] / len(weight)
        yield from self._cudnn()
        spread = 1, x.numel() // x.shape[1], taps * len(weight), x.shape[1]
        widest = max(spread[2], rounded(x.shape[1]))
        by_taps = taps > 1 and groups == cell == weight.stride(1) == 1 and fits_indices(spread[1] * widest)
        if by_taps and narrowing >= taps / 2:
            for candidate in self._products(spread, staged=self._is_altered):
                yield {**candidate, "function": "convolution_by_taps"}
            if narrowing >= taps:  # Then its parts are smaller than one reading of the input.
                return
        sizes = groups, out.numel() // len(weight) * cell, len(weight) // groups, weight[0].numel()
        is_planar, is_wide = x.stride(1) > 1, weight.shape[1] >= 8
        if taps > 1 and is_wide:  # Unstaged, each tap would gather or alter the input again.
            staged = is_planar or self._is_altered
            yield from self._products(sizes, staged)
            yield from self._in_lines(sizes, staged) if cell == 1 else ()
        else:
            # Windows that lie far apart, as a vision transformer's patches do, are read along their lines.
            is_apart = min(self._given["window"][0][-1], weight.shape[-1]) >= 8
            yield from self._products(sizes, by_column=is_planar and taps > 1 and not is_apart)
            yield from self._products(sizes, staged=True) if is_wide and self._given.get("before") else ()
            yield from self._packed(sizes) if groups == 1 and taps >= _MANY_TAPS and not is_apart else ()

    def matmul(self) -> Iterator[Candidate]:
        terms, size, groups = read_equation(self._given["equation"], self._x, self._weight)
        sizes = tuple(math.prod(size[i] for i in group) for group in groups)
        if self._may_touch("weight"):
            staged = self._is_altered or not self._may_touch("x")
            if terms[1] == "nk" and terms[0][-1] == "k" and terms[2] == f"{terms[0][:-1]}n":
                yield (library := self._cublas(staged or not _is_matrix(self._x)))
                yield from () if staged or library["direct"] else self._large_linear(sizes)
            else:
                yield {"function": "library_einsum", "staged": staged}
        yield from self._products(sizes)
        yield from self._products(sizes, staged=True) if self._given.get("before") else ()

    def depthwise(self) -> Iterator[Candidate]:
        yield from self._windows(self._weight.shape[2], *self._given["window"])
        yield from self._cudnn() if self._weight[0].numel() > 9 else ()

    def pooling(self) -> Iterator[Candidate]:
        size, *rest = self._given["window"]
        return self._windows(1 if self._given["kind"] == "avg_inside" else size[0], *rest)

    def mean(self) -> Iterator[Candidate]:
        x, dims = self._x, self._given["dims"]
        order = sorted((d for d in range(x.dim()) if x.shape[d] > 1), key=x.stride)
        columns = next((x.shape[d] for d in order if d not in dims), 1)
        sizes = self._out.numel() // columns, x.numel() // self._out.numel(), columns
        return ({"tile": tile} for tile in tiles.mean_tiles(self._card, *sizes, set(order[:1]) <= set(dims)))

    def layer_norm(self) -> Iterator[Candidate]:
        width = math.prod(self._x.shape[-self._given["dims"] :])
        operands = (value(x) for x in self._node.all_input_nodes if not is_constant(x))
        is_across = any(x.dim() > 1 and x.stride(-1) > 1 for x in operands)
        return ({"tile": tile} for tile in tiles.norm_tiles(self._x.numel() // width, width, is_across))

    def small_linear(self) -> Iterator[Candidate]:
        return ({"tile": tile} for tile in tiles.small_linear_tiles(*self._weight.shape))

    def flash_attention(self) -> Iterator[Candidate]:
        q, v = self._given["q"], self._given["v"]
        # A library would build a bias from `visible` in each layer, and its backends differ on a hidden row.
        is_plain = self._given["activation"] == "softmax" and "visible" not in self._given
        if is_plain and all(map(self._may_touch, ("q", "k", "v", "bias"))):
            for backend in ("CUDNN_ATTENTION", "FLASH_ATTENTION", "EFFICIENT_ATTENTION"):
                yield {"function": "library_attention", "backend": backend, "direct": self._is_free}
        row_bytes = sum(max(16, next_power_of_2(x.shape[-1])) for x in (q, v)) * q.itemsize
        yield from (
            {"tile": t} for t in tiles.attention_tiles(self._card, q.shape[-2], v.shape[-2], row_bytes)
        )

    def embedding(self) -> Iterator[Candidate]:
        yield {"tile": [1024, 4]}

    rotary = embedding

    def scan(self) -> Iterator[Candidate]:
        return ({"tile": tile} for tile in ([16, 128, 4], [8, 256, 4], [64, 32, 4]))

    def elementwise(self) -> Iterator[Candidate]:
        yield {"tile": [1024, 4]}
        yield from (
            {"tile": t} for t in ([2048, 4], [4096, 4], [8192, 8]) if self._out.numel() >= _WORTH_TUNING
        )

    def _products(
        self, sizes: tuple[int, ...], staged: bool = False, by_column: bool = False
    ) -> Iterator[Candidate]:
        itemsizes = (self._weight if staged else self._x).itemsize, self._weight.itemsize
        has_prologue, may_split = bool(self._given.get("before")) and not staged, not self._given.get("pool")
        for tile in tiles.product_tiles(self._card, sizes, itemsizes, has_prologue, may_split):
            if by_column:  # Each element has an address of its own, and those take the registers.
                tile = [*tile[:2], min(tile[2], 32), *tile[3:6], 1]
            yield {"tile": tile, "staged": staged}
        for tile in (
            tiles.sweep_tiles(self._card, sizes, itemsizes[1])
            if self._is_altered and not staged and not by_column
            else ()
        ):
            yield {"tile": tile, "staged": staged}

    def _packed(self, sizes: tuple[int, ...]) -> Iterator[Candidate]:
        (B, M, N, _), shape = sizes, packed_shape(self._weight)
        room = 2 * self._x.numel() // self._x.shape[1] * shape[1] + M * math.prod(shape[1:])
        if M >= _MANY_PIXELS and fits_indices(room):
            for candidate in self._products((B, M, N, math.prod(shape[1:])), staged=True):
                yield {"function": "convolution_packed", "tile": candidate["tile"]}

    def _windows(self, height: int, *window: list[int]) -> Iterator[Candidate]:
        (stride, _, dilation), out, is_planar = window, self._out, self._x.stride(1) > 1
        sizes = out.numel() // out.shape[1], out.shape[1]
        yield from ({"tile": tile} for tile in tiles.window_tiles(*sizes, is_planar))
        if dilation[0] == 1 and stride[0] < height <= _TALLEST_SHARED:
            for lines, tile in tiles.line_tiles(out.shape[2], *sizes, is_planar or out.stride(1) > 1):
                yield {"lines": lines, "tile": tile}

    def _large_linear(self, sizes: tuple[int, ...]) -> Iterator[Candidate]:
        operands = self._x, self._weight
        if all(
            t.itemsize == 2 and t.is_contiguous() and t.shape[-1] % 8 == t.storage_offset() % 8 == 0
            for t in operands
        ):
            for tile in tiles.large_linear_tiles(self._card, sizes):
                yield {"function": "large_linear", "tile": tile}

    def _in_lines(self, sizes: tuple[int, ...], staged: bool) -> Iterator[Candidate]:
        """Narrow tiles starve the tensor cores, which is worth some idle products to avoid."""
        (B, M, N, K), height = sizes, self._weight.shape[2]
        stride, _, dilation = self._given["window"]
        for lines in (2, 4) if stride[0] == dilation[0] == 1 < height and M >= _MANY_PIXELS else ():
            if N * lines <= 128 and self._out.shape[2] % lines == 0:
                taller = B, M // lines, N * lines, K // height * (height + lines - 1)
                yield from (
                    {**c, "lines": lines} for c in itertools.islice(self._products(taller, staged), 2)
                )

    def _cudnn(self) -> Iterator[Candidate]:
        if not self._may_touch("weight"):
            return
        staged = self._is_altered or not self._may_touch("x")
        after, out = self._given.get("after", []), self._out
        is_last = out.dim() == 4 and out.is_contiguous(memory_format=torch.channels_last)
        direct = self._is_free and is_last and out.dtype == self._weight.dtype and not self._given.get("pool")
        # cuDNN fuses a bias, maybe a residual, and ReLU.
        forms = [
            [name, *((x.shape, x.dtype) if torch.is_tensor(x) else x for x in rest)] for name, *rest in after
        ]
        bias, residual = (["add", (shape, out.dtype)] for shape in ((len(self._weight), 1, 1), out.shape))
        if direct and forms in ([bias, ["relu"]], [bias, residual, ["relu"]]) and self._may_touch("after"):
            yield {"function": "cudnn_convolution", "staged": staged, "direct": True}
        else:
            yield {"function": "cudnn_convolution", "staged": staged, "direct": direct and not after}

    def _cublas(self, staged: bool) -> Candidate:
        after, weight, fused = self._given.get("after", []), self._weight, 0
        if after and after[0][0] == "add" and is_constant(self._node.kwargs["after"][0][1]):  # type: ignore[index]
            bias = after[0][1]
            fused = int(
                torch.is_tensor(bias) and (bias.shape, bias.dtype) == (weight.shape[:1], weight.dtype)
            )
        fused += bool(fused and len(after) > 1 and after[1][0] in ("relu", "gelu_tanh"))
        direct = self._is_free and self._out.is_contiguous() and self._out.dtype == weight.dtype
        ragged = len(weight) % 8 if self._out.numel() >= _WORTH_TUNING and len(weight) > 8 else 0
        return {
            "function": "cublas_linear",
            "staged": staged,
            "fused": fused,
            "direct": direct and fused == len(after) and not ragged,
            "ragged": ragged,
        }

    @property
    def _is_altered(self) -> bool:
        """Whether the input needs a prologue or a cast."""
        return bool(self._given.get("before")) or self._x.dtype != self._weight.dtype

    @property
    def _is_free(self) -> bool:
        """Whether the result may lie anywhere."""
        return "home" not in self._node.meta and self._may_touch("out")

    def _may_touch(self, name: str) -> bool:
        found: list[Node] = []
        fx.node.map_arg(self._node.kwargs.get(name), found.append)
        return not any(storage(x) in self._redirected for x in found)
