"""Compiles kernels for a GPU that is not there. Run it in a process without TRITON_INTERPRET."""

import contextlib
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget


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


def main(capability):
    from tests.kernels.cases import CASES, make, with_tf32

    calls = [make(name, "cpu", torch.float16) for name in CASES if not name.startswith("the step")]
    calls += [make("linear", "cpu", torch.float32), make("einsum", "cpu", torch.bfloat16), with_tf32("cpu")]
    function, args, _ = make("the step relu", "cpu", torch.float16)
    every_step = [make(name, "cpu", torch.float16)[2]["after"][0] for name in CASES if "the step" in name]
    calls.append((function, args, {"after": every_step}))
    with compiling_for(capability) as compiled, ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda call: call[0](*call[1], **call[2]), calls))
    print(json.dumps([[kernel.name, kernel.metadata.shared] for kernel in compiled]))


if __name__ == "__main__":
    main(int(sys.argv[1]))
