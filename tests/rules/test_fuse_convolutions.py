import pytest
import torch
import torch.nn.functional as F

from burnish.graph.capture import capture
from burnish.graph.emit import emit
from burnish.graph.graph import value
from burnish.rules.fuse_convolutions import fuse_convolutions
from tests.graph.bench import Bench, assert_same, problem
from tests.rules.cases import Draw, seeds

IMAGE = "torch.randn(2, 8, 6, 6)"
FUSED = [
    ("self.conv(x).relu()", "3, stride=2, padding=(1, 0)"),
    ("self.conv(x).relu()", "3, dilation=2, bias=False"),
    ("F.relu(self.conv(x) + x)", "3, padding=1"),
    ("F.relu(x + self.conv(self.conv(x).relu()))", "1"),
]


def bench_of(forward, window, **options):
    return Bench(problem(forward, f"self.conv = nn.Conv2d(8, 8, {window})", IMAGE), **options)


def as_if_on_cuda(bench):
    """The captured graph, with every value a fake CUDA tensor."""
    with torch.no_grad():
        graph = capture(bench.reference(), bench.inputs())
    for node in graph.fx.nodes:
        if isinstance(node.meta.get("val"), torch.Tensor):
            value(node).fake_device = torch.device("cuda", 0)
    return graph


def convolution_relu(x, weight, bias, stride, padding, dilation, groups):
    return F.conv2d(x, weight, bias, stride, padding, dilation, groups).relu()


def convolution_add_relu(x, weight, z, alpha, bias, stride, padding, dilation, groups):
    return (F.conv2d(x, weight, bias, stride, padding, dilation, groups) + alpha * z).relu()


def random_window(seed):
    draw = Draw(seed)
    options = ", ".join(f"{name}={sizes}" for name, sizes in draw.window(2).items())
    return "F.relu(self.conv(x.mT) + self.conv(x).relu())", f"{options}, bias={draw.flag()}"


@pytest.mark.parametrize(("forward", "window"), [*FUSED, *map(random_window, seeds)])
def test_the_fused_call_gets_the_convolutions_arguments(forward, window, monkeypatch):
    bench = bench_of(forward, window)
    assert "fuse_convolutions" not in bench.steps
    graph = as_if_on_cuda(bench)
    assert fuse_convolutions(graph)
    for node in graph.fx.nodes:
        if isinstance(node.meta.get("val"), torch.Tensor):
            value(node).fake_device = torch.device("cpu")
    source = emit(graph)
    assert "F.conv2d" not in source
    monkeypatch.setattr(torch, "cudnn_convolution_relu", convolution_relu)
    monkeypatch.setattr(torch, "cudnn_convolution_add_relu", convolution_add_relu)
    program, reference = bench.load(f"import operator, types, torch\n{source}"), bench.reference()
    assert_same(
        program.compute(program.prepare(reference, "cpu"), *bench.inputs()), reference(*bench.inputs())
    )


@pytest.mark.parametrize(
    ("forward", "window"),
    [
        ("self.conv(x).relu()", "1, groups=2"),
        ("self.conv(x[0]).relu()", "1"),
        ("y = self.conv(x)\ny.relu(), y", "1"),
        ("y = self.conv(x)\n(y + y).relu()", "1"),
        ("y = self.conv(x) + x\ny.relu(), y", "1"),
        ("(self.conv(x) + x[:1]).relu()", "1"),
        ("(self.conv(x) + 1).relu()", "1"),
        ("torch.add(self.conv(x), x, alpha=2).relu()", "1"),
    ],
)
def test_what_cudnn_cannot_fuse_stays(forward, window):
    assert not fuse_convolutions(as_if_on_cuda(bench_of(forward, window)))


@pytest.mark.gpu
@pytest.mark.parametrize(("forward", "window"), FUSED)
def test_on_a_gpu(forward, window):
    bench = bench_of(forward, window, precision="fp16", device="cuda")
    assert "fuse_convolutions" in bench.steps
    for steps in (["fuse_convolutions"], bench.rewrites):
        bench.check(bench.emit(*steps), 0.01)
