"""Models that cannot be captured as a whole."""

import pytest
import torch

from burnish.graph.sections import combined
from tests.graph.bench import Bench, assert_same, problem

DETECTOR = problem(
    """
    levels = [self.stem(x)]
    for stage in self.stages:
        levels.append(stage(levels[-1]))
    scores = torch.cat([self.head(level).flatten() for level in levels])
    if scores.isnan().any():
        scores = self.rescue(scores)
    self.refine(self.select(scores)[:, None])
    """,
    """
    block = lambda stride: nn.Sequential(nn.Conv2d(4, 4, 3, stride, 1), nn.BatchNorm2d(4), nn.ReLU())
    self.stem, self.stages, self.head = block(1), nn.ModuleList([block(2), block(2)]), block(1)
    self.select, self.refine, self.rescue = Select(), nn.Linear(1, 4), nn.Linear(2, 2)
    """,
    "torch.randn(2, 4, 16, 16)",
    top="""
    class Select(nn.Module):
        def __init__(self):
            super().__init__()
            self.gate = nn.Sequential(nn.Linear(1, 1), nn.BatchNorm1d(1))

        def forward(self, scores):
            return self.gate(scores[:, None])[:, 0][scores > scores.mean()]
    """,
)


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("parts"))
        return Bench(DETECTOR)


def test_it_says_which_submodules_are_captured_and_why_the_others_are_not(bench):
    assert [name for name, reason in bench.parts.items() if not reason] == [
        *("stem", "head", "stages.0", "stages.1", "select.gate")
    ]
    assert "depends on the data (at `if scores.isnan().any():`)" in bench.parts[""]
    assert "depends on the data" in bench.parts["select"]
    assert "shapes of its inputs change" in bench.parts["refine"]
    assert "do not call it" in bench.parts["rescue"]


def test_the_captured_submodules_run_their_fast_paths_and_follow_new_weights(bench):
    model, _ = bench.check(bench.emit("fold_norms"))
    norms = [module for module in model.modules() if "BatchNorm" in type(module).__name__]
    other = bench.reference(2)
    model.load_state_dict(other.state_dict())
    called = []
    for norm in norms:
        norm.register_forward_hook(lambda *_: called.append(True))
    with torch.no_grad():
        assert_same(model(*bench.inputs()), other(*bench.inputs()))
        assert not called
        assert_same(model(x := torch.randn(3, 4, 8, 8)), other(x))
    assert called and model.reference_calls == 1


@pytest.mark.gpu
def test_each_part_may_have_kernels_and_a_cuda_graph():
    bench = Bench(
        DETECTOR.replace("[scores > scores.mean()]", "[: int(scores.numel() + scores[0] * 0)]"), device="cuda"
    )
    plan = bench.workshop.outline(["fold_norms", "cuda_graph", "kernels"])["steps"]
    model, _ = bench.check(source := bench.emit(*plan), 3e-3)
    assert "convolution(" in source and model.graph_memory


def test_each_bucket_keeps_its_own_parts():
    source = problem(
        "y = self.net(x)\ny if y.sum() > 0 else -y",
        "self.net = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Flatten(0))",
        "torch.randn(rows, 8)",
        top="rows = 4",
    )
    benches = {str(rows): Bench(source, dims={"rows": rows}) for rows in (2, 4)}
    model, reference = benches["2"].pair(combined({key: x.emit("fold_norms") for key, x in benches.items()}))
    model.net[1].register_forward_hook(lambda *_: pytest.fail("a part took the reference's path"))
    for rows in (2, 4):
        assert_same(model(x := torch.randn(rows, 8)), reference(x))


def test_a_submodule_that_fills_a_cache_is_left_alone():
    top = """
    class Step(nn.Linear):
        def forward(self, x, cache):
            cache.append(super().forward(x))
    """
    forward = "self.step(x, cache := [])\ncache[0][cache[0] > 0]"
    bench = Bench(problem(forward, "self.step = Step(8, 8)", top=top))
    assert bench.parts["step"] == "it changes a list, dict or object that it is given"
