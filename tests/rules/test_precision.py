"""Properties of half precision, and mixed precision, which keeps in float32 what does not fit fp16."""

import pytest
import torch
from torch import nn

from burnish.graph.graph import value
from burnish.rules.rewrites import DTYPES, rewrites
from tests.rules.cases import LAYERS, Case, Draw, Rewritten, chain, seeds

HALF, FULL = torch.float16, torch.float32


def dtypes(result, *names):
    return [value(node).dtype for node in result.calls(*names)]


def mixed(*cases):
    return Rewritten(cases, "mixed_precision", precision="fp16", tolerance=5e-3, varied=False)


def scaled(layer, factor):
    layer.weight.data *= factor
    return layer


@pytest.mark.parametrize("precision", DTYPES)
def test_data_stays_narrow_from_the_first_layer_to_the_last(precision):
    draw, cases = Draw(len(precision) + ord(precision[0]), [FULL]), []
    for rank in range(4):
        first = draw.layer(rank, 4, 16, **draw.window(rank), groups=draw.choice([1, 2]))
        norm = [nn.LayerNorm(16)] * (rank == 0)
        activation = draw.choice([nn.GELU(), nn.SiLU(), nn.Mish(), nn.Softplus()])
        cases.append(chain(draw.batch(4, rank), first, *norm, activation, draw.layer(rank, 16, 8)))
    result = Rewritten(cases, "half_precision", precision=precision, tolerance=0.03)
    assert set(dtypes(result)) == {DTYPES[precision]}
    assert result.count("_to_copy") == len(cases)


def test_mixed_precision_needs_fp16_and_a_sample():
    assert "mixed_precision" in rewrites("fp16", list)
    for table in (rewrites("fp16"), rewrites("bf16", list), rewrites("native", list)):
        assert "mixed_precision" not in table


@pytest.mark.parametrize("seed", seeds)
def test_layers_whose_values_leave_the_range_stay_wide(seed):
    draw, cases = Draw(seed, [FULL]), []
    for rank in range(4):
        factor = draw.choice([1e-7, 1e6])
        first = draw.layer(rank, 4, 16, **draw.window(rank), groups=draw.choice([1, 2]))
        away, back = (scaled(draw.layer(rank, 16, 16, bias=False), f) for f in (factor, 1 / factor))
        layers = first, nn.ReLU(), away, nn.ReLU(), back, nn.ReLU(), draw.layer(rank, 16, 8)
        cases.append(chain(draw.batch(4, rank), *layers))
    result = mixed(*cases)
    assert dtypes(result, *LAYERS) == [HALF, FULL, FULL, HALF] * len(cases)
    assert result.count("_to_copy") == 3 * len(cases)
    assert all(relu.args[0] in result.calls(*LAYERS) for relu in result.calls("relu"))


def test_where_everything_fits_it_is_half_precision():
    case = chain(torch.randn(3, 8), nn.Linear(8, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 8))
    assert mixed(case).source == Rewritten([case], "half_precision", precision="fp16", tolerance=5e-3).source


def test_where_no_product_fits_nothing_changes():
    assert mixed(chain(torch.randn(3, 8) * 1e5, nn.Linear(8, 8))).changed == []


def test_zeros_and_infinities_fit():
    def forward(m, x):
        return m.fc(x).masked_fill(x > 1, float("-inf")).softmax(-1) + m.fc(x * 0 * x)

    assert dtypes(mixed(Case(forward, torch.randn(3, 8), fc=nn.Linear(8, 8, False))), "linear") == [HALF] * 2


def test_an_input_reaches_a_wide_layer_unrounded():
    layers = {"a": scaled(nn.Linear(8, 8), 1e6), "b": nn.Linear(8, 8)}
    result = mixed(Case(lambda m, x: (m.a(y := x.flatten(1).tanh()), m.b(y)), torch.randn(3, 2, 4), **layers))
    assert dtypes(result, "linear", "_to_copy") == [FULL, HALF, HALF]


def test_a_layer_stays_wide_with_its_activation_and_for_a_small_part_of_its_result():
    faint, uneven = nn.Linear(8, 8), nn.Linear(8, 8, bias=False)
    faint.bias.data.fill_(-20)
    uneven.weight.data[:4] *= 1e-7
    result = mixed(
        chain(torch.randn(3, 8), nn.Linear(8, 8), nn.ReLU(), faint, nn.Sigmoid()),
        Case(lambda m, x: m.fc(x).chunk(2, 1), torch.randn(3, 8), fc=uneven),
    )
    assert dtypes(result, "linear") == [HALF, FULL, FULL]


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_a_row_that_a_finite_mask_hides_stays_finite(precision):
    lowest, hidden = torch.finfo(torch.float32).min, torch.ones(6, 6, dtype=torch.bool).triu()

    def filled(m, x, hidden):
        return torch.where(hidden, torch.tensor(lowest), m.fc(x) @ x.T).softmax(-1) @ x

    def added(m, x, mask):
        return (m.fc(x) @ x.T + mask[None]).softmax(-1) @ x

    cases = [
        Case(forward, torch.randn(6, 8), mask, fc=nn.Linear(8, 8))
        for forward, mask in ((filled, hidden), (added, hidden * lowest))
    ]
    assert Rewritten(cases, "half_precision", precision=precision, tolerance=0.1).changed
