import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tests.graph.bench import Bench, assert_same, is_fast, problem
from tests.rules.cases import Case, Draw, Rewritten, seeds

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
        ("S", "s.tanh() @ v"),
        ("S.masked_fill(self.mask == 0, 0.5)", "s.relu() @ v"),
        ("S.masked_fill(self.mask == 0, -1.0) + self.bias", "s.relu() @ v"),
        ("S.masked_fill(self.mask == 0, -5.0)", "s.sigmoid() @ v"),
        ("S.masked_fill(self.mask == 0, -1e4) / 5e3", "s.sigmoid() @ v"),
        ("S.masked_fill(self.mask == 0, float('-inf'))", "F.silu(s) @ v"),
        ("v[0, :, :, :5] @ self.bias", "s.relu() @ self.bias"),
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


@pytest.mark.parametrize("seed", seeds)
def test_any_activation_with_any_mask_that_stays_exact(seed):
    draw, cases = Draw(seed), []
    for activation, fill in [
        (nn.Softmax(-1), None),
        (nn.Softmax(-1), float("-inf")),
        (torch.relu, None),
        (torch.relu, float("-inf")),
        (torch.relu, 0.0),
        (torch.sigmoid, -1e4),
        (torch.sigmoid, float("-inf")),
        (F.silu, None),
    ]:
        batch, (queries, keys, depth, width) = draw.sizes(draw.randint(0, 2), 1, 3), draw.sizes(4, 2, 6)
        hidden, biased = draw.randint(1, 2), draw.flag()

        def forward(m, q, k, v, activation=activation, fill=fill, hidden=hidden, biased=biased):
            scores = (q * 0.5) @ (k / 3).transpose(-1, -2) * 2
            scores = scores + m.bias if biased else scores
            mask = torch.ones(m.bias.shape, dtype=torch.bool).triu(hidden)
            return activation(scores if fill is None else scores.masked_fill(mask, fill)) @ v

        shapes = (queries, depth), (keys, depth), (keys, width)
        inputs = (draw.tensor(*batch, *shape) for shape in shapes)
        cases.append(Case(forward, *inputs, bias=draw.tensor(queries, keys)))
    assert Rewritten(cases, "fuse_attention").ops == ["attention"] * 2 + ["activated_attention"] * 6


def test_activated_attention_is_a_product_to_half_precision():
    bench = attention("S.masked_fill(padding, float('-inf'))", result="s.relu() @ v", precision="fp16")
    bench.check(bench.emit("fuse_attention", "half_precision"), 0.01)
    assert "float16" in bench.compute("fuse_attention", "half_precision").partition("activated_attention")[0]


@pytest.mark.parametrize("masked", [False, True])
def test_multihead_attention_leaves_no_elementwise_pass(masked):
    def forward(m, x):
        return m.attention(x, x, x, attn_mask=m.bias if masked else None)[0]

    case = Case(forward, torch.randn(5, 2, 8), attention=nn.MultiheadAttention(8, 2), bias=torch.randn(5, 5))
    result = Rewritten([case], "fuse_attention")
    assert (result.count("attention"), result.count("mul", "div", "add", "softmax", "bmm")) == (1, 0)
