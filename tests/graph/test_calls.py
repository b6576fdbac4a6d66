"""Which calls take a fast path, what they return, and what happens to the others."""

import gc
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from burnish.calls.packing import tensors_in
from burnish.graph.sections import combined
from tests.graph.bench import Bench, assert_same, is_fast, problem

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
NET = "self.net = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8))"
OBJECTS = """
import collections, dataclasses
Pair = collections.namedtuple("Pair", "low high")

@dataclasses.dataclass
class Cache:
    layers: list
    dtype: torch.dtype

class Output(collections.OrderedDict):
    def __init__(self, **items):
        super().__init__(items)
        vars(self).update(items, absent=None)
"""
KEYWORDS = problem(
    "y = self.net(x) * mask + extra['pair'].high * scale\n"
    "Output(y=y, pair=Pair(y - 1, y + 1), cache=Cache([y * 2], y.dtype))",
    NET,
    args="x, mask=None, unused=None, *, extra=None, scale=2",
    top=OBJECTS,
).replace(
    "[torch.randn(4, 8)]",
    "dict(extra={'pair': Pair(1, torch.randn(8))}, x=torch.randn(4, 8), mask=torch.rand(4, 1))",
)


def steps_for(device):
    return ["fold_norms", *["cuda_graph"] * (device == "cuda")]


def plain_pair(device="cpu"):
    bench = Bench(problem("self.net(x)", NET), device=device)
    return bench, *bench.pair(bench.emit(*steps_for(device)))


def three_buckets(device):
    source = problem("self.net(x)", NET, "torch.randn(rows, 8)", top="rows = 4")
    benches = [Bench(source, device=device, dims={"rows": n}) for n in (1, 4, 64)]
    sources = [benches[0].workshop.ship(f"{source}\nclass ModelNew(Model):\n    pass\n")]
    sources += [bench.emit(*steps_for(device)) for bench in benches[1:]]
    return benches[0].pair(combined(dict(zip("abc", sources, strict=True))))


@pytest.mark.parametrize("device", DEVICES)
def test_keywords_in_any_spelling_give_the_references_own_objects(device):
    bench = Bench(KEYWORDS, device=device)
    assert bench.notes == []
    model, reference = bench.pair(bench.emit(*steps_for(device)))
    x, mask, extra = (bench.inputs()[key] for key in ("x", "mask", "extra"))
    with torch.no_grad():
        wanted = reference(x, mask, extra=extra)
        results = [
            model(mask=mask, x=x, extra=extra),
            model(x, mask, extra=extra),
            model(x, mask, None, extra=extra, scale=2),
        ]
        assert model.reference_calls == 0
        for got in results:
            assert_same(tensors_in(got), tensors_in(wanted))
            assert (type(got).__name__, list(got), got.absent) == ("Output", ["y", "pair", "cache"], None)
            assert got.y is got["y"] and got.pair.low is got["pair"][0] and got.cache.dtype == torch.float32
        assert results[0].cache.layers is not results[1].cache.layers
        assert_same(model(x, mask, extra=extra, scale=3).y, reference(x, mask, extra=extra, scale=3).y)
        assert model.reference_calls == 1
        with pytest.raises(TypeError, match="multiple values"):
            model(x, mask, x=x, extra=extra)


def test_a_backward_pass_is_right_or_fails_loudly():
    bench, model, reference = plain_pair()
    (x,) = bench.inputs()
    with pytest.raises(RuntimeError, match="computes no gradients in eval mode"):
        model(x).relu_().sum().backward()
    with pytest.raises(RuntimeError, match="computes no gradients in eval mode"):
        torch.autograd.grad(model(x).sum() + model.net[1].bias.sum(), model.net[1].bias)
    assert is_fast(model) and model.reference_calls == 0
    x.requires_grad_()
    assert_same(*(torch.autograd.grad(net(x).sum(), [x, net.net[0].weight]) for net in (model, reference)))
    assert model.reference_calls == 1
    assert not model.requires_grad_(False)(x.detach()).requires_grad


@pytest.mark.parametrize("device", DEVICES)
def test_eight_threads_share_buckets_from_the_first_call_and_other_shapes_are_counted(device):
    model, reference = three_buckets(device)
    inputs = [torch.randn(rows, 8, device=device) for _ in range(50) for rows in (1, 4, 5, 64)]
    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(model, inputs))
    assert_same(results, list(map(reference, inputs)))
    assert model.reference_calls == 50


def test_buckets_share_the_weights_that_they_derive():
    model, _ = three_buckets("cpu")
    model(torch.randn(4, 8)), model(torch.randn(64, 8))
    first, second = (vars(run.args[0]) for run in model._routes.runs.values())
    assert first["net_0_weight"] is second["net_0_weight"]


@pytest.mark.gpu
def test_cuda_graphs_stay_within_their_cap():
    model, reference = three_buckets("cuda")
    inputs = [torch.randn(rows, 8, device="cuda") for rows in (4, 64)]
    model(inputs[0])
    model.graph_memory_cap = one = model.graph_memory
    model.refresh()
    assert_same(list(map(model, inputs)), list(map(reference, inputs)))
    assert 0 < model.graph_memory == one and model.reference_calls == 0


@pytest.mark.parametrize("device", DEVICES)
def test_calls_leave_nothing_behind(device):
    _, model, _ = plain_pair(device)

    def held_after(calls):
        for rows in range(calls):
            model(torch.randn(4 if rows % 10 else 2 + rows, 8, device=device))
        gc.collect()
        return len(gc.get_objects()), torch.cuda.memory_allocated() if device == "cuda" else 0

    before, after = held_after(100), held_after(2000)
    assert after[0] < before[0] + 100 and after[1] == before[1]


def test_on_another_torch_it_warns_once_and_is_right(monkeypatch):
    bench, model, reference = plain_pair()
    monkeypatch.setattr(torch, "__version__", "9.0.0+cpu")
    with pytest.warns(UserWarning, match="checked for torch .* runs on torch 9.0.0") as caught:
        for _ in range(2):
            model.refresh()
            assert_same(model(*bench.inputs()), reference(*bench.inputs()))
    assert len(caught) == 1 and is_fast(model)


@pytest.mark.parametrize("fault", ["raise OSError('no launch')", "return x + 100"])
def test_a_fast_path_that_fails_elsewhere_gives_way_to_the_reference(fault, monkeypatch):
    bench, *_ = plain_pair()
    source = bench.emit("fold_norms").replace("def compute(w, x):", f"def compute(w, x):\n    {fault}")
    model, reference = bench.pair(source)
    monkeypatch.setattr(torch, "__version__", "9.0.0")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(3):
            assert_same(model(*bench.inputs()), reference(*bench.inputs()))
    assert sum("cannot run here" in str(item.message) for item in caught) == 1
    assert model.reference_calls == 3


def test_a_bad_first_call_does_not_cost_the_fast_path():
    bench = Bench(problem("self.table(x)", "self.table = nn.Embedding(9, 4)", "torch.randint(9, (3,))"))
    model, _ = bench.pair(bench.emit("fold_constants"))
    with pytest.raises(IndexError):
        model(torch.tensor([1, 2, 99]))
    model(*bench.inputs())
    assert is_fast(model)


def test_keywords_that_the_model_iterates_over_keep_their_order():
    source = problem("self.net(torch.cat(list(parts.values()), 1))", NET, args="**parts")
    bench = Bench(source.replace("[torch.randn(4, 8)]", "dict(p=torch.randn(4, 4), q=torch.randn(4, 4))"))
    model, reference = bench.pair(bench.emit("fold_norms"))
    for call in (bench.inputs(), dict(reversed(bench.inputs().items()))):
        assert_same(model(**call), reference(**call))
    assert model.reference_calls == 1


def test_under_autocast_each_result_keeps_its_own_structure():
    forward = "hits = [row for row in self.net(x) if row[0] > 50]\n{'hits': hits, 'count': len(hits)}"
    bench = Bench(problem(forward, "self.net = nn.Linear(8, 8)"), "bf16")
    model, reference = bench.pair(bench.emit("whole_model", "autocast"))
    loud = 1e3 * reference.net.weight[:1].detach().sign().expand(4, 8)
    for x, count in ((bench.inputs()[0], 0), (loud, 4)):
        assert_same(result := model(x), reference(x), 0.05)
        assert result["count"] == count
