"""The pasted launcher against a fake driver, on tensors of the CPU."""

import ctypes
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from burnish.graph.linking import avoid_clashes
from tests.problems.cuda.kernels import executed, problem

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
STREAM = 0x7123456789
KERNEL = ctypes.CFUNCTYPE(
    None, ctypes.POINTER(ctypes.c_uint), ctypes.c_void_p, ctypes.POINTER(ctypes.c_void_p), ctypes.c_int
)


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    library = tmp_path_factory.mktemp("driver") / "libfake.so"
    source = Path(__file__).with_name("fake_driver.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
    return str(library)


def scale(x, out, by):
    """`x` and `out` have one more element at each end than the kernel was given."""
    out[1:-1] = x[1:-1] * by


class Fake:
    def __init__(self, driver, source, body=scale, sizes=(8, 8, 4, 4), suffix=""):
        self.body, self.launches, self.device = body, [], 0
        self.driver, self.callback = ctypes.CDLL(driver), KERNEL(self.kernel)
        ctypes.c_void_p.in_dll(self.driver, "kernel").value = ctypes.cast(
            self.callback, ctypes.c_void_p
        ).value
        ctypes.c_int.in_dll(self.driver, "parameter_count").value = len(sizes)
        (ctypes.c_size_t * len(sizes)).in_dll(self.driver, "parameter_sizes")[:] = sizes
        names = executed(source)
        stand_ins = {
            "DRIVER": driver,
            "gpu_of": lambda _: self.device,
            "stream_of": lambda _: STREAM,
            "compile_with_nvcc": lambda _, arch: (b"scale", b"\x7fELF\0" if arch == "sm_90a" else b""),
        }
        names |= {name + suffix: value for name, value in stand_ins.items()}
        self.model = names["Model" + suffix]()

    def kernel(self, launch, stream, parameters, device):
        by, n = ctypes.c_float.from_address(parameters[2]), ctypes.c_int.from_address(parameters[3])
        starts = [ctypes.c_uint64.from_address(address).value for address in parameters[:2]]
        arrays = [(ctypes.c_float * (n.value + 2)).from_address(start - 4) for start in starts]
        self.launches.append((launch[:7], stream, device))
        self.body(*(torch.frombuffer(array, dtype=torch.float32) for array in arrays), by.value)


@pytest.mark.parametrize("suffix", ["", "_"])
def test_the_driver_gets_the_launch_the_stream_and_the_arguments(driver, tmp_path, suffix):
    source = problem(tmp_path, ("block = 64", "block = [16, 2, 2]\nshared = 100000")).source
    fake, x = (
        Fake(driver, avoid_clashes(source, source) if suffix else source, suffix=suffix),
        torch.randn(100),
    )
    first, second = fake.model(x), fake.model(-x)
    assert torch.equal(first, x / 4) and torch.equal(second, -x / 4)
    assert fake.launches == [([2, 1, 1, 16, 2, 2, 100000], STREAM, 0)] * 4


def test_any_thread_and_any_device_may_call_and_the_context_stays(driver, tmp_path):
    fake, inputs = Fake(driver, problem(tmp_path).source), [torch.randn(100) for _ in range(64)]
    with ThreadPoolExecutor(8) as threads:
        assert all(
            torch.equal(y, x / 4) for x, y in zip(inputs, threads.map(fake.model, inputs), strict=True)
        )
    context, current = ctypes.c_void_p(), ctypes.c_void_p()
    fake.driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    fake.driver.cuCtxPushCurrent_v2(context)
    for fake.device in (0, 1):
        fake.model(inputs[0])
        assert fake.launches[-1][2] == fake.device
    fake.driver.cuCtxPopCurrent_v2(ctypes.byref(current))
    assert current.value == context.value


def test_zeroed_and_in_place_tensors_are_returned_and_changed_once(driver, tmp_path):
    def body(x, out, by):
        out[1:-1] += x[1:-1].mul_(by)

    source = problem(tmp_path, ('"output"', '"zeroed"'), ('["n"]', '["n"], role = "in-place"')).source
    x = torch.full([100], 4.0)
    changed, out = Fake(driver, source, body).model(x)
    assert changed is x and x.tolist() == out.tolist() == [1.0] * 100


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (torch.zeros(100).double(), r"torch.float32\[100\], not torch.float64"),
        (torch.zeros(99), r"not torch.float32\[99\]"),
        (torch.zeros(200)[::2], "contiguous"),
        (torch.zeros(101)[1:], "aligned"),
        (3, "not int"),
    ],
)
def test_other_inputs_never_reach_the_kernel(driver, tmp_path, x, message):
    fake = Fake(driver, problem(tmp_path).source)
    with pytest.raises(RuntimeError, match=message):
        fake.model(x)
    assert not fake.launches


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x, out, _: out[1:-4].copy_(x[1:-4]), "3 of the 100 elements of out depend on"),
        (lambda x, out, _: out[1:-1].add_(x[1:-1]), "100 of the 100"),
        (lambda x, out, _: out[1:-1].copy_(x[2:]), "1 of the 100"),
        (lambda x, out, _: out[1:].zero_(), "past the end of out"),
        (lambda x, out, _: x[:1].zero_(), "before the start of in"),
    ],
)
def test_the_first_call_finds_what_the_allocator_would_hide(driver, tmp_path, body, message):
    with pytest.raises(RuntimeError, match=message):
        Fake(driver, problem(tmp_path).source, body).model(torch.randn(100))


@pytest.mark.parametrize(
    ("sizes", "shared", "message"),
    [
        ((8, 8, 4), 0, "takes 3 arguments, but 4 are described"),
        ((8, 8, 4, 8), 0, "takes 8 bytes for n, whose type has 4"),
        ((8, 8, 4, 4), 300000, "300000 bytes of dynamic shared memory failed .* invalid argument"),
    ],
)
def test_a_description_that_the_driver_contradicts_is_not_launched(driver, tmp_path, sizes, shared, message):
    fake = Fake(driver, problem(tmp_path, ("block", f"shared = {shared}\nblock")).source, sizes=sizes)
    with pytest.raises(RuntimeError, match=message):
        fake.model(torch.randn(100))
    assert not fake.launches
