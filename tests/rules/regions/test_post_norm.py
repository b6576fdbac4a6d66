"""In 16 bits, a residual stream that runs through its norms stays in float32."""

import copy

import pytest
import torch

from burnish.core.settings import JudgeSettings
from burnish.judge.inputs import Inputs
from burnish.judge.probes import Oracle
from burnish.judge.weights import make_trained_like
from tests.graph.bench import problem
from tests.rules.regions.hub import MODELS
from tests.rules.regions.lowered import Lowered


def stack(block, depth, result="x", norm="nn.LayerNorm(128)"):
    init = f"""
        self.layers = nn.ModuleList(nn.Linear(128, 128) for _ in range({depth}))
        self.norms = nn.ModuleList({norm} for _ in range({depth}))
        for layer in self.layers:
            layer.weight.data *= 0.1
    """
    forward = f"for f, norm in zip(self.layers, self.norms):\n    x = {block}\n{result}"
    return problem(forward, init, "torch.randn(24, 128)")


@torch.no_grad()
def test_a_deep_stack_stays_far_from_the_contracts_limit():
    lowered = Lowered(stack("norm(x + f(x).relu())", 24), "fp16")
    sources = lowered.source(), lowered.emit("half_precision")
    models = [lowered.construct(lowered.load(source).ModelNew) for source in sources]
    for seed in range(6):
        inputs = Inputs.of(lowered.inputs(seed))
        reference = lowered.module.Model().eval()
        make_trained_like(reference, inputs, [True])
        oracle = Oracle(lambda: copy.deepcopy(reference), JudgeSettings(precision="fp16"))  # noqa: B023
        (probe,) = oracle.probes("trained-like weights", [inputs], 0)
        for model in models:
            model.load_state_dict(reference.state_dict())
            (error,), _ = probe.errors([model(*inputs.copies())])
            assert error.share < 0.5 and not model.reference_calls


@pytest.mark.parametrize("norm", ["nn.LayerNorm(128)", "nn.RMSNorm(128, 1e-6)"])
def test_each_norm_writes_both_widths_in_its_one_launch(norm):
    source = stack("norm(x + f(x))", 3, "x, self.layers[0](x)", norm)
    lowered = Lowered(source, "fp16").verify()
    assert (lowered.families, lowered.leftovers) == (["matmul", "layer_norm"] * 3 + ["matmul"], 0)
    assert lowered.body().count("unrounded=") == 3 and "unrounded=out[0]" in lowered.body()
    assert "float32" not in lowered.regions[2].arguments


@pytest.mark.parametrize("block", ["x + f(norm(x))", "x + norm(f(x))", "norm(f(x))"])
def test_a_stream_that_passes_its_norms_by_stays_narrow(block):
    body = Lowered(stack(block, 3, "self.layers[0](self.norms[0](x))"), "fp16").body()
    assert "layer_norm" in body and "float32" not in body


def test_detr_needs_no_further_launch():
    pytest.importorskip("transformers")
    lowered = Lowered(MODELS["detr"], "fp16")
    assert len(lowered.families) <= 61 and lowered.leftovers <= 14
    assert lowered.body().count("unrounded=") == 9
