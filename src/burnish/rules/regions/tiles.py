"""Shortlists of tile sizes. A rough model of the GPU ranks them, and measurement decides."""

import itertools
import math
from dataclasses import dataclass

from triton import next_power_of_2

from burnish.kernels.elementwise import fitting_width

Tile = list[int]

_SHORTLIST = 4
_SHAPES = (
    *((128, 256, 8), (128, 128, 4), (128, 128, 8), (64, 256, 4), (128, 64, 4), (64, 128, 4), (64, 64, 4)),
    *(
        (128, 32, 4),
        (64, 32, 4),
        (128, 16, 4),
        (64, 16, 4),
        (32, 64, 4),
        (16, 64, 4),
        (16, 32, 2),
        (16, 16, 2),
    ),
)
"""Rows, columns and warps."""


@dataclass(frozen=True)
class Card:
    processors: int = 132
    shared_bytes: int = 227 * 1024


def product_tiles(
    card: Card, sizes: tuple[int, ...], itemsizes: tuple[int, int], has_prologue: bool, may_split: bool
) -> list[Tile]:
    """`sizes` is batch, rows, columns and depth, and `itemsizes` the bytes of each operand's elements."""
    B, M, N, K = sizes
    ranked = []
    for (BM, BN, warps), splits in itertools.product(_SHAPES, (1, 2, 4, 8, 16) if may_split else (1,)):
        programs = B * math.ceil(M / BM) * math.ceil(N / BN) * splits
        crowded = programs > 2 * card.processors
        if 2 * max(M, 16) <= BM or 2 * max(N, 16) <= BN or (BM < 64 and M > 32) or (crowded and BN == 16 < N):
            continue
        # A prologue's vector that spans all threads would force a slow layout on the tile.
        deep = not crowded and BM + BN <= 128 and 256 * splits <= K and not has_prologue
        BK = max(16, fitting_width(K, (256 if deep else 128) // itemsizes[1]))
        steps = math.ceil(K / (BK * splits))
        stage_bytes = BK * (BM * itemsizes[0] + BN * itemsizes[1])
        room = card.shared_bytes // (2 if crowded and BM * BN <= 128 * 128 else 1) - 2048
        stages = min(steps + 1, 3 if crowded and steps < 9 else 4 if crowded else 5, room // stage_bytes)
        bulky = splits * M * N > max(2**22, K * (M + N))  # Its parts outweigh the operands.
        if stages < 2 or (splits > 1 and (steps < 2 or crowded or bulky)):
            continue
        step = max(BM * BN * BK * itemsizes[1] / (8192 if BM >= 64 else 4096), stage_bytes / 40)
        step = max(step, 120 if crowded else 260) * (1 + has_prologue)
        cycles = math.ceil(programs / card.processors) * (steps * step + BM * BN / 8 + 250)
        ranked.append((cycles + 2500 * (splits > 1), [BM, BN, BK, warps, stages, splits, 0]))
    tiles = [tile for _, tile in sorted(ranked)]
    whole = [tile for tile in tiles if tile[5] == 1]
    shortlist = whole[: _SHORTLIST - 1] + [tile for tile in tiles[: 2 * _SHORTLIST] if tile[5] > 1][:2]
    # The model cannot see how many programs fit on a processor, so leaner tiles are always tried too.
    shortlist += [tile for tile in whole[_SHORTLIST - 1 :] if tile[0] * tile[1] <= 64 * 128][:1]
    if K <= 512 and B * M * N > 2**22:
        shortlist += [[*tile[:2], 32, tile[3], 3, 1, 0] for tile in (whole[0], shortlist[-1]) if tile[2] > 32]
    return shortlist


def sweep_tiles(card: Card, sizes: tuple[int, ...], itemsize: int) -> list[Tile]:
    """For a large, shallow product whose input is costly to read. `itemsize` is the weight's."""
    B, M, N, K = sizes
    BK, tiles = max(16, next_power_of_2(K)), []
    for BM, BN, warps in ((128, 64, 4), (64, 64, 4)):
        across = math.ceil(N / BN)
        sweep = math.ceil(across / math.ceil(1.8 * card.processors / (B * math.ceil(M / BM))))
        fits = BK * itemsize <= 256 and (BM + 3 * BN) * BK * itemsize < card.shared_bytes
        if fits and sweep > 1 and B * M * N > 2**20 and across * BN <= 1.25 * N:
            tiles.append([BM, BN, BK, warps, 2, 1, 0, sweep])
    return tiles


def large_linear_tiles(card: Card, sizes: tuple[int, ...]) -> list[Tile]:
    """One wide program on each processor, or two that take turns on its tensor cores."""
    if card.shared_bytes < Card.shared_bytes or math.prod(sizes) < 2**30:  # Hopper has that much.
        return []
    return [[128, 256, 64, 8, 4, card.processors], [128, 128, 64, 4, 3, 2 * card.processors]]


def window_tiles(pixels: int, channels: int, is_planar: bool) -> list[Tile]:
    """Pixels, channels and warps. A weight vector as wide as all threads would force a slow layout."""
    width = fitting_width(channels, 64)
    if is_planar:
        shapes = [
            (max(1, elements // narrow), narrow, 4)
            for elements in (1024, 2048)
            for narrow in (min(width, 16), width)
        ]
    else:
        shapes = [(elements // width, width, 4) for elements in (1024, 2048)]
    return [[min(BM, next_power_of_2(pixels)), BN, warps] for BM, BN, warps in shapes]


def line_tiles(height: int, pixels: int, channels: int, is_planar: bool) -> list[tuple[int, Tile]]:
    """Windows over several lines of a result of that `height`. Small tiles leave registers for the sums."""
    counts = [lines for lines in (7, 8, 6, 5, 4, 3, 2) if height % lines == 0]
    width = fitting_width(channels, 32 if is_planar or -channels % 64 > channels // 8 else 64)
    return [
        (lines, [min(elements // width, next_power_of_2(pixels // lines)), width, 4])
        for lines in (counts[-2:] if is_planar else counts)[:1]
        for elements in ((512, 1024) if is_planar else (256, 512))
    ]


def mean_tiles(card: Card, batch: int, rows: int, columns: int, along_rows: bool) -> list[Tile]:
    tiles = []
    for width in (1, 4) if along_rows else (16, 64):
        BN = min(width, next_power_of_2(columns))
        BM = min(4096 // BN, next_power_of_2(rows))
        wanted = 8 * card.processors // (batch * math.ceil(columns / BN))
        for splits in {1, min(32, next_power_of_2(max(1, min(wanted, rows // (2 * BM)))))}:
            tiles.append([BM, BN, 4, splits])
    return tiles


def norm_tiles(rows: int, width: int, is_across: bool) -> list[Tile]:
    """`is_across` says that some operand lies along the rows, which a tile must then cover many of."""
    sizes = (4096, 8192, 16384) if is_across else (1024, 2048, 4096)
    tiles = [(min(next_power_of_2(rows), max(1, size // next_power_of_2(width)))) for size in sizes]
    return [
        [BM, max(1, min(16, BM * next_power_of_2(width) // each))] for BM in tiles for each in (512, 1024)
    ]


def small_linear_tiles(outputs: int, inputs: int) -> list[Tile]:
    widths = [min(next_power_of_2(outputs), max(1, size // next_power_of_2(inputs))) for size in (2048, 4096)]
    return [[BN, 8 if BN * next_power_of_2(inputs) > 4096 else 4] for BN in widths]


def attention_tiles(card: Card, queries: int, keys: int, row_bytes: int) -> list[Tile]:
    """`row_bytes` is those of one key and one value."""
    tiles: list[Tile] = []
    for shape in ((64, 64, 4), (128, 64, 4), (128, 64, 8), (128, 128, 8), (64, 128, 4), (32, 32, 4)):
        BM, BN = (
            max(16, min(side, next_power_of_2(size)))
            for side, size in zip(shape, (queries, keys), strict=False)
        )
        stages = min(3, (card.shared_bytes - BM * row_bytes) // (BN * row_bytes))
        if stages > 0 and (shape[0] > 32 or len(tiles) < 3):
            tiles.append([BM, BN, shape[2] if BM > 64 else 4, stages])
    return tiles or [[16, 16, 4, 1]]
