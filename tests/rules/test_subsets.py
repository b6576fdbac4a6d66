"""The ladder may keep any subset of the rewrites, so each must be right after any of the others."""

import random

import torch
import torch.nn.functional as F
from torch import nn

from burnish.core.steps import GROUPS
from burnish.graph.capture import capture
from burnish.graph.emit import emit
from burnish.rules.rewrites import rewrites
from tests.rules.cases import Case, Rewritten


def forward(m, x):
    y = m.norm(m.grouped(x)) * 1
    y = m.dense(y.unflatten(1, (2, 4)).transpose(1, 2).flatten(1, 2)) * m.gain.exp()
    y = m.narrow(m.wide(y * y.sigmoid()))
    tokens = y.flatten(2).mT
    q, k, v = m.q(tokens) / 2, m.k(tokens), m.v(tokens)
    mixed = torch.einsum("bti,ij,bsj->bts", (q @ k.mT).relu() @ v, m.form, v)
    v = m.mix(v.unflatten(2, (2, 4)).transpose(1, 2).flatten(1, 2)).reshape(v.shape)
    v = v * torch.rsqrt(v.pow(2).mean(-1, True) + 0.1)
    first = F.scaled_dot_product_attention(m.q(v), v, v, torch.ones(9, 9, dtype=torch.bool))[:, 0]
    return mixed, torch.addmm(m.q.bias, first, m.form), m.last(m.depthwise(m.head(y).mean((2, 3), True)))


def test_any_subset_is_right():
    torch.manual_seed(0)
    layers = {name: nn.Linear(8, 8) for name in "qkv"} | {
        "grouped": nn.Conv2d(8, 8, 1, groups=2),
        "mix": nn.Conv1d(18, 18, 1, groups=2),
        "norm": nn.BatchNorm2d(8),
        "dense": nn.Conv2d(8, 8, 3, padding=1),
        "wide": nn.Conv2d(8, 16, 1),
        "narrow": nn.Conv2d(16, 8, 1),
        "head": nn.Conv2d(8, 8, 1),
        "depthwise": nn.Conv2d(8, 8, 3, padding=1, groups=8),
        "last": nn.Conv2d(8, 4, 3, padding=1),
    }
    case = Case(forward, torch.randn(2, 8, 3, 3), **layers, gain=torch.zeros(8, 1, 1), form=torch.randn(8, 8))
    result, table = Rewritten([case], *GROUPS["rewrites"]), rewrites("fp16")
    assert [step for step in table if step in GROUPS["rewrites"]] == list(GROUPS["rewrites"])
    unmatched = ("name_scans", "real_rotations", "split_joined_inputs")
    assert result.changed == [step for step in GROUPS["rewrites"] if step not in unmatched]
    pick = random.Random(0)
    with torch.no_grad():
        captured = capture(result.model, result.inputs)
        for _ in range(12):
            graph, steps = captured.copy(), [step for step in table if pick.random() < 0.6]
            for step in steps:
                table[step](graph)
            result.source = emit(graph)
            result.check(0.02 if "half_precision" in steps else 1e-4)
