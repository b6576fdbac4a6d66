import pytest
import torch
from torch import nn

from tests.rules.cases import Case, Draw, Rewritten, assert_stays, chain, seeds


def widened(m, x):
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    return m.gain * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


@pytest.mark.parametrize("seed", seeds)
def test_each_spelling_becomes_one_op(seed):
    draw = Draw(seed)
    forwards = [
        widened,
        lambda m, x: torch.rsqrt((x * x).mean(x.dim() - 1, True) + 0.1) * x * m.gain,
        lambda m, x: x / torch.sqrt(x.square().mean(-1, True) + 1e-5),
    ]
    shapes = [draw.sizes(draw.randint(1, 3), 2, 6) for _ in forwards]
    cases = [Case(f, draw.tensor(*s), gain=draw.tensor(s[-1])) for f, s in zip(forwards, shapes, strict=True)]
    assert Rewritten(cases, "name_norms").ops == ["rms_norm"] * 3


def test_a_result_that_stays_wide_keeps_its_dtype():
    def forward(m, x):
        return x * torch.rsqrt(x.float().pow(2).mean(-1, True) + 1e-6) * m.gain

    case = Case(forward, torch.randn(3, 4).half(), gain=torch.randn(3, 1))
    assert Rewritten([case], "name_norms", tolerance=1e-5).ops == ["_to_copy", "rms_norm", "mul"]


def test_what_only_looks_like_one_stays():
    forwards = [
        lambda m, x: x * torch.rsqrt(x.pow(2).mean(0, True) + 1e-6),
        lambda m, x: x * torch.rsqrt(x.pow(2).mean(-1) + 1e-6),
        lambda m, x: x * torch.rsqrt(x.pow(4).mean(-1, True) + 1e-6),
        lambda m, x: x * torch.rsqrt(x.pow(2).sum(-1, True) + 1e-6),
        lambda m, x: x * torch.sqrt(x.pow(2).mean(-1, True) + 1e-6),
        lambda m, x: x.T * torch.rsqrt(x.pow(2).mean(-1, True) + 1e-6),
        lambda m, x: x / (torch.sqrt(x.pow(2).mean(-1, True)) + 0.1),
    ]
    assert_stays("name_norms", *(Case(forward, torch.randn(4, 4)) for forward in forwards))


def test_a_default_epsilon_stays_that_of_float32_in_16_bits():
    case = chain(torch.randn(3, 8) / 100, nn.Linear(8, 8, bias=False), nn.RMSNorm(8))
    assert (
        "1.1920928955078125e-07"
        in Rewritten([case], "half_precision", precision="fp16", tolerance=1e-2).compute
    )
