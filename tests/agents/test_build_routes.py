"""Runs the code that the prompts teach, exactly as a model reads it."""

import re
import shutil

import jinja2
import pytest
import torch

from burnish.core.problem import Environment
from burnish.core.settings import JudgeSettings

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


def tools(device="cuda", **values):
    loader = jinja2.PackageLoader("burnish.agents", ".")
    options = {"undefined": jinja2.StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
    template = jinja2.Environment(loader=loader, **options).get_template("tools.md.jinja")
    machine = Environment(device, "Some device", "2.11.0", "3.6.0")
    return template.render(machine=machine, judge=JudgeSettings(), **values)


def run_blocks(*numbers):
    blocks = re.findall(r"```python\n(.*?)```", tools(teach_cublaslt=True), re.DOTALL)
    names = {}
    for number in numbers:
        exec(blocks[number], names)
    return names


@pytest.fixture(scope="module")
def quick():
    return run_blocks(0)


@pytest.fixture(scope="module")
def hosted():
    return run_blocks(1, 2)


def assert_right_alone_and_in_a_graph(function, reference, *inputs):
    torch.testing.assert_close(function(*inputs), reference(*inputs), atol=2e-3, rtol=2e-3)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = function(*inputs)
    for tensor in inputs:
        tensor.normal_()
    graph.replay()
    torch.testing.assert_close(output, reference(*inputs), atol=2e-3, rtol=2e-3)


def draw(*shape, dtype=torch.float32):
    return torch.randn(shape, device="cuda", dtype=dtype)


@pytest.mark.gpu
def test_the_nvrtc_kernel_scales_halves(quick):
    x = draw(1000, 3, dtype=torch.float16)
    assert_right_alone_and_in_a_graph(lambda x: quick["scale"](x, 1.5), lambda x: x * 1.5, x)


@pytest.mark.gpu
def test_nvrtc_gives_large_shared_memory_as_taught(quick):
    source = """extern "C" __global__ void last(float* y, int n) {
        extern __shared__ float tile[];
        tile[n - 1 - threadIdx.x] = threadIdx.x;
        __syncthreads();
        y[threadIdx.x] = tile[n - 32 + threadIdx.x];
    }"""
    y, kernel = draw(32), quick["nvrtc"](source, "last")
    kernel.set_shared_memory_config(64 * 1024)
    kernel(grid=(1, 1, 1), block=(32, 1, 1), args=[y, 16 * 1024], shared_mem=64 * 1024)
    assert y.tolist() == list(range(31, -1, -1))


@pytest.mark.gpu
def test_an_nvrtc_error_names_its_line(quick):
    with pytest.raises(RuntimeError, match=r"bad\.cu\(2\).*nowhere"):
        quick["nvrtc"]('extern "C" __global__ void bad(int* y) {\n*y = nowhere; }', "bad")


@pytest.mark.gpu
@needs_nvcc
def test_the_nvcc_kernel_adds(hosted):
    assert_right_alone_and_in_a_graph(hosted["add"], torch.add, draw(1000, 3), draw(1000, 3))


@pytest.mark.gpu
@needs_nvcc
@pytest.mark.parametrize(("dtype", "layout"), [(torch.float32, "CUDA_R_32F"), (torch.float16, "CUDA_R_16F")])
def test_cublaslt_fuses_bias_and_relu_beside_the_cublas_of_torch(hosted, monkeypatch, dtype, layout):
    def reference(x, w, bias):
        return torch.relu(x.double() @ w.double().T + bias.double()).to(dtype)

    source = re.sub(r"(LayoutInit\(&\w, )CUDA_R_32F", rf"\1{layout}", hosted["LINEAR"])
    monkeypatch.setitem(hosted, "LINEAR", source)
    inputs = draw(48, 64, dtype=dtype), draw(80, 64, dtype=dtype), draw(80, dtype=dtype)
    assert_right_alone_and_in_a_graph(hosted["linear_relu"], reference, *inputs)
    with open("/proc/self/maps") as maps:
        assert len({line.split()[-1] for line in maps if "libcublasLt" in line}) == 1


@needs_nvcc
def test_an_nvcc_error_names_its_line(hosted, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (9, 0))
    with pytest.raises(RuntimeError, match=r"kernels\.cu\(2\).*nowhere"):
        hosted["nvcc"]("__global__ void bad(int* y) {\n*y = nowhere; }")


@pytest.mark.parametrize(
    ("device", "values", "taught"),
    [
        ("cuda", {}, {"## Triton", "def nvrtc", "def nvcc"}),
        ("cuda", {"language": "triton", "teach_cublaslt": True}, {"## Triton"}),
        ("cuda", {"language": "cuda", "teach_cublaslt": True}, {"def nvrtc", "def nvcc", "def linear_relu"}),
        ("cpu", {"language": "cuda", "teach_cublaslt": True}, set()),
    ],
)
def test_only_the_routes_that_apply_are_taught(device, values, taught):
    text = tools(device, **values)
    assert {
        part for part in ("## Triton", "def nvrtc", "def nvcc", "def linear_relu") if part in text
    } == taught
