import math

import pytest
import torch
import torch.nn.functional as F

from tests.rules.cases import Case, Draw, Rewritten, assert_stays, seeds

STEP = "name_activations"
WRITTEN = [
    ("gelu", lambda x: 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x.pow(3))))),
    ("gelu", lambda x: x * (1.0 + torch.tanh(x * 0.7978845608 * (1.0 + 0.044715 * x * x))) / 2),
    ("gelu", lambda x: x * 0.5 * (1 + torch.erf(x / math.sqrt(2)))),
    ("gelu", lambda x: x * 0.5 * (1 + torch.erf(x / torch.tensor(2.0, dtype=torch.float64).sqrt()))),
    ("silu", lambda x: x * x.sigmoid()),
    ("silu", lambda x: x / (1 + torch.exp(-x))),
    ("mish", lambda x: x * F.softplus(x).tanh()),
    ("mish", lambda x: x * torch.log(1 + x.exp()).tanh()),
    ("hardswish", lambda x: x * F.relu6(x + 3) / 6),
    ("hardsigmoid", lambda x: (x / 6 + 0.5).clamp(0, 1)),
    ("softplus", lambda x: x.exp().log1p()),
    ("softplus", lambda x: x.relu() + torch.log1p(torch.exp(-x.abs()))),
    ("sigmoid", lambda x: 1 / (1 + torch.exp(-x))),
    ("tanh", lambda x: 2 * torch.sigmoid(2 * x) - 1),
    ("relu", lambda x: torch.where(x > 0, x, 0)),
    ("hardtanh", lambda x: x.relu().clamp(max=6)),
    ("elu", lambda x: torch.where(x > 0, x, x.expm1())),
]


@pytest.mark.parametrize("seed", seeds)
def test_a_written_out_activation_becomes_one_op(seed):
    draw = Draw(seed)
    inputs = (draw.tensor(*draw.sizes(draw.randint(1, 4), 3, 5)) for _ in WRITTEN)
    cases = [Case(lambda m, x, f=f: f(x), next(inputs)) for _, f in WRITTEN]
    assert Rewritten(cases, STEP).ops == [name for name, _ in WRITTEN]


def test_it_is_found_among_other_elementwise_ops():
    def forward(m, x, y):
        z = (x + y) * 2
        return (z * z.sigmoid()) * y + 1

    result = Rewritten([Case(forward, torch.randn(3, 4), torch.randn(4))], STEP)
    assert result.ops == ["add", "mul", "silu", "mul", "add"]


def test_what_only_resembles_an_activation_stays():
    near = [
        lambda x: x * torch.sigmoid(1.702 * x),
        lambda x: x * torch.sigmoid(1.000001 * x),
        lambda x: 0.5 * x * (1 + torch.tanh(0.7979 * (x + 0.044715 * x**3))),
        lambda x: x.clamp(max=1e6) * x.sigmoid(),
        lambda x: torch.where(x == 0.3712, 1, x.relu()),
        lambda x: x * x.t().sigmoid(),
        lambda x: x * x[:1].sigmoid(),
        lambda x: x.double() * x.sigmoid(),
        lambda x: (x * (gate := x.sigmoid()), gate),
        F.silu,
    ]
    learned = Case(lambda m, x: x * torch.sigmoid(m.beta * x), torch.randn(4, 4), beta=torch.ones(()))
    assert_stays(STEP, learned, *(Case(lambda m, x, f=f: f(x), torch.randn(4, 4)) for f in near))
