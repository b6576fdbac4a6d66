import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tests.rules.cases import Case, Draw, Rewritten, assert_stays, seeds


def block(m, x, mask):
    q, k = (layer(x).unflatten(-1, (2, 3)).permute(0, 2, 1, 3) for layer in (m.q, m.k))
    x = m.norm(x + F.scaled_dot_product_attention(q, k, k, mask).transpose(1, 2).flatten(2))
    return x + m.out(F.gelu(x)) * m.gain


@pytest.mark.parametrize("seed", seeds)
def test_only_keys_are_computed_for_the_rows_that_no_one_reads(seed):
    draw, cases = Draw(seed), []
    for rows in (0, -1, slice(1, 3), slice(-2, None)):
        batch, tokens = draw.randint(1, 3), draw.randint(4, 7)
        layers = {name: draw.layer(0, 6, 6) for name in ("q", "k", "out")}
        layers |= {
            "norm": nn.LayerNorm(6, dtype=draw.dtype),
            "gain": draw.tensor(draw.choice([1, tokens]), 6),
        }
        inputs = draw.tensor(batch, tokens, 6), draw.tensor(draw.choice([1, tokens]), tokens)
        cases.append(Case(lambda m, *args, rows=rows: block(m, *args)[:, rows], *inputs, **layers))
    result = Rewritten(cases, "slice_first")
    assert [node.meta["val"].shape[1] > 2 for node in result.calls("linear")] == [False, True, False] * 4


def test_rows_that_others_need_stay():
    def attend(q, k, causal=False):
        return F.scaled_dot_product_attention(q, k, k, is_causal=causal)

    forwards = [
        lambda m, x: m.fc(x)[..., 0],
        lambda m, x: m.fc(x)[:, ::2],
        lambda m, x: m.fc(x)[:, 1:],
        lambda m, x: ((y := m.fc(x))[:, 0], y[:, 1]),
        lambda m, x: ((y := m.fc(x))[:, 0], y),
        lambda m, x: m.fc(x).cumsum(1)[:, -1],
        lambda m, x: m.fc(x).view(4, 2, 6)[:, 0],
        lambda m, x: F.layer_norm(m.fc(x), (4, 6))[:, 0],
        lambda m, x: attend(m.fc(x), x, causal=True)[:, -1],
        lambda m, x: attend(y := m.fc(x), y)[:, 0],
        lambda m, x: x.relu()[:, 0],
    ]
    assert_stays("slice_first", *(Case(f, torch.randn(2, 4, 6), fc=nn.Linear(6, 6)) for f in forwards))
