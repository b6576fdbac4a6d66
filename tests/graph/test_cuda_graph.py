"""The shipped model.py on a GPU, where calls share a CUDA graph's buffers or an agent's."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from tests.graph.bench import Bench, assert_same, is_fast, problem

pytestmark = pytest.mark.gpu

SOURCE = problem(
    "y = self.net(x)\ny, {'sum': y.sum(1)}",
    "self.net = nn.Sequential(nn.Linear(64, 64), nn.BatchNorm1d(64), nn.ReLU())",
    "torch.randn(32, 64)",
)


@pytest.fixture
def bench():
    return Bench(SOURCE, device="cuda")


@pytest.fixture(params=["fold_norms+cuda_graph", "cuda_graph", "fold_norms", "agent"])
def source(bench, request):
    if request.param == "agent":
        return bench.workshop.ship(f"{SOURCE}\nclass ModelNew(Model):\n    pass\n")
    return bench.emit(*request.param.split("+"))


def test_the_graph_comes_after_the_steps_that_save_launches(bench):
    assert bench.steps == ["fold_norms", "cuda_graph", "inductor"]


@pytest.mark.parametrize("assign", [False, True])
def test_it_follows_loaded_weights(bench, source, assign):
    model, _ = bench.check(source)
    other = bench.reference(2)
    model.load_state_dict(other.state_dict(), assign=assign)
    assert_same(model(*bench.inputs()), other(*bench.inputs()))
    assert is_fast(model)


def test_results_stay_valid_after_later_calls(bench, source):
    model, reference = bench.pair(source)
    inputs = [torch.randn(rows, 64, device="cuda") for rows in (32, 32, 5, 32)]
    assert_same([model(x) for x in inputs], [reference(x) for x in inputs])


def test_a_first_call_in_inference_mode_does_not_spoil_later_ones(bench, source):
    model, reference = bench.pair(source)
    with torch.inference_mode():
        assert_same(model(*bench.inputs(1)), reference(*bench.inputs(1)))
    assert_same(model(*bench.inputs(2)), reference(*bench.inputs(2)))


def test_threads_call_it_on_their_own_streams(bench, source):
    model, reference = bench.pair(source)
    batches = torch.randn(8, 20, 32, 64, device="cuda")
    streams = [torch.cuda.Stream() for _ in batches]
    torch.cuda.synchronize()

    def work(stream, batch):
        with torch.cuda.stream(stream):
            return [model(x) for x in batch]

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(work, streams, batches))
    torch.cuda.synchronize()
    assert_same(results, [[reference(x) for x in batch] for batch in batches])


def test_state_is_copied_out_of_the_graph():
    source = problem("self.last = x * 2\nself.last + 1", "self.last = torch.zeros(4, 8)")
    bench = Bench(source, state=("last",), device="cuda")
    model, reference = bench.check(bench.emit("cuda_graph"))
    held = model.last
    model(*bench.inputs(3))
    assert_same(held, reference.last)


@pytest.mark.gpu
def test_cudnns_search_leaves_the_global_switch_as_it_was():
    source = problem("self.conv(x)", "self.conv = nn.Conv2d(4, 6, 3, groups=2)", "torch.randn(2, 4, 9, 9)")
    bench = Bench(source, device="cuda")
    assert "cudnn_search" in bench.steps
    bench.check(bench.emit("channels_last", "cudnn_search", "cuda_graph"), 3e-3)
    assert not torch.backends.cudnn.benchmark
