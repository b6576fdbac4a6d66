"""Whole Programs of kernels in a CUDA graph that is pointed at each call's tensors."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from tests.graph.bench import assert_same, fast_path, problem
from tests.rules.regions.lowered import Lowered
from tests.rules.regions.test_cut import BLOCK, random_network
from tests.rules.regions.test_parallel_streams import branching

pytestmark = pytest.mark.gpu

TWO_BY_TWO = problem(
    "z = self.fc(x) + y\n{'sum': torch.relu(z), 'more': [z.cumsum(0), torch.cat([z, y], 1)]}",
    "self.fc = nn.Linear(40, 24)",
    "torch.randn(33, 40), torch.randn(33, 24)",
    "x, y",
)


@pytest.mark.parametrize(
    "source", [BLOCK, *map(random_network, range(4)), *map(branching, range(2))], ids=range(7)
)
def test_any_candidates_give_the_references_answer(source):
    lowered = Lowered(source, "fp16", device="cuda")
    model, _ = lowered.check(lowered.source("cuda_graph", seed=2), lowered.tolerance)
    assert "without_copies" in fast_path(model).__qualname__


@pytest.fixture
def pair():
    lowered = Lowered(TWO_BY_TWO, device="cuda")
    model, reference = lowered.check(lowered.source("cuda_graph"))
    assert "without_copies" in fast_path(model).__qualname__
    return lowered, model.requires_grad_(False), reference.requires_grad_(False)


def test_queued_calls_each_keep_their_own_tensors(pair):
    lowered, model, reference = pair
    inputs = [lowered.inputs(seed) for seed in range(50)]
    torch.cuda._sleep(50_000_000)
    for args, result in zip(inputs, [model(*args) for args in inputs], strict=True):
        assert_same(result, reference(*args))


def test_inputs_that_are_unaligned_strided_or_shared_are_read_right(pair):
    _, model, reference = pair
    memory = torch.randn(33 * 40 + 1, device="cuda")
    for x in (memory[1:].view(33, 40), memory[:-1].view(40, 33).T, memory[:40].expand(33, 40)):
        assert_same(model(x, x[:, :24]), reference(x, x[:, :24]))


def test_new_threads_may_call_it_on_streams_of_their_own(pair):
    lowered, model, reference = pair
    inputs = [lowered.inputs(seed) for seed in range(24)]
    torch.cuda.synchronize()

    def call(index):
        with torch.cuda.stream(torch.cuda.Stream() if index > 3 else None):
            return model(*inputs[index])

    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(call, range(24)))
    torch.cuda.synchronize()
    for args, result in zip(inputs, results, strict=True):
        assert_same(result, reference(*args))


def test_without_the_drivers_help_the_graph_copies():
    lowered = Lowered(TWO_BY_TWO, device="cuda")
    source = lowered.source("cuda_graph").replace("libcuda.so.1", "libcuda.so.absent")
    assert "in_cuda_graph" in fast_path(lowered.check(source)[0]).__qualname__


def test_a_result_made_outside_inference_mode_can_be_changed_in_place(pair):
    lowered, model, _ = pair
    with torch.inference_mode():
        model(*lowered.inputs())
    assert not model(*lowered.inputs())["sum"].zero_().any()
