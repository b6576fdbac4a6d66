"""Compiles kernels for a GPU that is not there. Run it in a process without TRITON_INTERPRET."""

import contextlib
import json
import sys
from types import SimpleNamespace
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget

from burnish.rules.regions.tiles import Card, attention_tiles, large_linear_tiles, product_tiles
from tests.kernels.cases import CASES, Maker, call, flash_attention, large_linear, make, matmul, with_tf32


@contextlib.contextmanager
def compiling_for(capability):
    """Yields a list that gets each kernel that would have been launched."""
    compiled, run = [], triton.JITFunction.run
    driver = SimpleNamespace(
        get_current_device=lambda: capability,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
    )
    triton.runtime.driver.set_active(driver)

    def compile_only(kernel, *args, **options):
        options |= {"warmup": True, "EARLY": capability >= 90, "launch_pdl": capability >= 90}
        compiled.append(run(kernel, *args, **options))

    with mock.patch.object(triton.JITFunction, "run", compile_only):
        yield compiled


def largest_tiles(card):
    """The hungriest tile that the rules would offer on this card, for each kind of operand."""
    t, x = Maker("cpu", torch.float16), torch.empty(512, 512)
    for a, b in ((x.half(), x.half()), (x, x.half()), (x, x)):
        tiles = product_tiles(card, (1, 2**16, 4096, 512), (a.itemsize, b.itemsize), False, True)
        tile = max(tiles, key=lambda tile: (tile[0] * a.itemsize + tile[1] * b.itemsize) * tile[2] * tile[4])
        yield call(matmul, a, b, x.half(), "mk,nk->mn", tf32=True, tile=tile)
    for tile in large_linear_tiles(card, (1, 2**16, 4096, 512)):
        yield call(large_linear, x.half(), x.half(), torch.empty(512, 513)[:, 1:], "mk,nk->mn", tile=tile)
    tile = max(attention_tiles(card, 512, 512, 512), key=lambda tile: tile[0] + tile[1] * tile[3])
    yield call(flash_attention, *(t(512, 128) for _ in range(4)), None, True, 0.1, "softmax", tile=tile)


def main(capability, shared_bytes):
    calls = [make(name, "cpu", torch.float16) for name in CASES if not name.startswith("the step")]
    calls += [make("linear", "cpu", torch.float32), make("einsum", "cpu", torch.bfloat16), with_tf32("cpu")]
    function, args, _ = make("the step relu", "cpu", torch.float16)
    every_step = [make(name, "cpu", torch.float16)[2]["after"][0] for name in CASES if "the step" in name]
    calls += [(function, args, {"after": every_step}), *largest_tiles(Card(100, shared_bytes))]
    with compiling_for(capability) as compiled:
        for function, args, kwargs in calls:
            function(*args, **kwargs)
    print(json.dumps([[kernel.name, kernel.metadata.shared] for kernel in compiled]))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
