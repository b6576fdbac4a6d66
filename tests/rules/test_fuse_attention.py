import random

import pytest
import torch

from tests.graph.bench import Bench, assert_same, is_fast, problem

INIT = """
    self.register_buffer("mask", torch.ones(5, 5).tril())
    self.bias, self.heat = nn.Parameter(torch.randn(3, 5, 5)), nn.Parameter(torch.rand(3, 1, 1) + 1)
"""
SCORES = "(q @ k.transpose(-2, -1))"


def attention(scores, batch=(2, 3), keys=5, result="s.softmax(-1) @ v", precision="native"):
    sizes = [(*batch, 5, 4), (*batch, keys, 4), (*batch, keys, 6)]
    inputs = (
        ", ".join(f"torch.randn{size}" for size in sizes) + f", torch.arange({keys}) > torch.randint(4, ())"
    )
    forward = f"s = {scores.replace('S', SCORES)}\n{result}"
    return Bench(problem(forward, INIT, inputs, "q, k, v, padding"), precision)


def check_fused(bench):
    assert "fuse_attention" in bench.steps
    assert "softmax" not in bench.compute("fuse_attention")
    return bench.check(bench.emit("fuse_attention"))


@pytest.mark.parametrize("seed", range(6))
def test_shapes_and_scales(seed):
    pick = random.Random(seed).choice
    scores = pick(["S", "S / 2", "0.3 * S", "S * 2 / 7"]) + pick(["", " + padding.float()"])
    check_fused(attention(scores, [(), (3,), (2, 3)][seed % 3], pick([4, 5, 9])))


@pytest.mark.parametrize(
    "scores",
    [
        "(S / 2).masked_fill(self.mask == 0, float('-inf'))",
        "S.masked_fill(self.mask == 0, -1e9) / 2",
        "S.masked_fill(padding, float('-inf'))",
        "(self.bias + S).masked_fill(self.mask == 0, -1e4) * 0.5 + self.bias",
        "S * self.heat + self.bias",
        "S / self.heat",
        "(S.view(6, 5, 5) + self.mask).view(2, 3, 5, 5)",
        "(S.view(3, 2, 5, 5) + self.bias[:, None]).view(2, 3, 5, 5)",
        "q @ k.permute(0, 1, 3, 2)",
    ],
)
def test_masks_and_biases(scores):
    check_fused(attention(scores))


@pytest.mark.parametrize(
    ("scores", "result"),
    [
        ("S", "s.softmax(-2) @ v"),
        ("S", "(p := s.softmax(-1)) @ v, p"),
        ("S", "s.softmax(-1) @ v, s"),
        ("S", "s.softmax(-1) @ v[:1]"),
        ("S", "s.relu() @ v"),
        ("S * -1", None),
        ("S * self.bias", None),
        ("(S + self.bias) * self.heat", None),
        ("S.tanh()", None),
        ("S.masked_fill(self.mask == 0, 0.0)", None),
        ("S.masked_fill(self.mask == 0, -1e4) / 5e3", None),
        ("S.masked_fill(padding, -1e9)", None),
        ("S.masked_fill(self.mask == 0, -1e4).masked_fill(~padding, float('-inf'))", None),
    ],
)
def test_what_only_looks_like_attention_stays(scores, result):
    assert "fuse_attention" not in attention(scores, result=result or "s.softmax(-1) @ v").steps


@pytest.mark.parametrize("fill", ["float('-inf')", "-1e4"])
def test_a_checkpoint_may_hold_another_mask(fill):
    bench = attention(f"S.masked_fill(self.mask == 0, {fill})")
    model, reference = check_fused(bench)
    reference.mask.copy_(torch.ones(5, 5).triu())
    model.load_state_dict(reference.state_dict())
    assert_same(model(*bench.inputs()), reference(*bench.inputs()))
    assert is_fast(model)


def test_a_checkpoint_whose_mask_fills_a_whole_row_takes_the_references_path():
    bench = attention("S.masked_fill(self.mask == 0, -1e4)")
    model, reference = check_fused(bench)
    reference.mask[2] = 0
    model.load_state_dict(reference.state_dict())
    assert_same(model(*bench.inputs()), reference(*bench.inputs()))
    assert not is_fast(model)


@pytest.mark.parametrize("fill", ["float('-inf')", "-1e9"])
def test_it_combines_with_the_other_rewrites(fill):
    bench = attention(f"(S / 2).masked_fill(self.mask == 0, {fill})", precision="fp16")
    assert bench.rewrites == ["fold_constants", "fuse_attention", "half_precision"]
    bench.check(bench.emit(*bench.rewrites), 0.01)
