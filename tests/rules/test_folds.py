"""Properties of the rewrites that move work into `prepare`: constants, norms and channel shuffles."""

import pytest
import torch
from torch import nn

from tests.rules.cases import LAYERS, Case, Draw, Rewritten, assert_stays, chain, seeds


@pytest.mark.parametrize("seed", seeds)
def test_whatever_reads_no_input_is_constant(seed):
    draw = Draw(seed)
    constants = [
        lambda m, x: (m.a * m.a).cumsum(-1).t(),
        lambda m, x: torch.zeros_like(x) + torch.full_like(x, 2.5) * x.new_ones(1),
        lambda m, x: torch.ones_like(x, dtype=torch.bool).tril() * m.a.t(),
        lambda m, x: x.new_full((1,), 3) - x.new_zeros(()),
    ]
    cases = []
    for constant in constants:
        rows, columns = draw.sizes(2, 1, 5)
        x, a = draw.tensor(rows, columns), draw.tensor(columns, rows)
        cases.append(Case(lambda m, x, f=constant: x * f(m, x), x, a=a))
    assert Rewritten(cases, "fold_constants").ops == ["mul"] * len(cases)


def test_a_tensor_that_forward_builds_and_moves_is_made_when_weights_load():
    def forward(m, x):
        limit = torch.log(torch.tensor(1 / 0.01, dtype=torch.float64)).to(x.device, x.dtype)
        return x * m.scale.clamp(max=limit).exp() + torch.tensor([1.0, 2.0], device=x.device)

    result = Rewritten([Case(forward, torch.randn(3, 2), scale=torch.randn(2))], "fold_constants")
    assert result.ops == ["mul", "add"]
    assert "torch.tensor(" in result.source and "torch.tensor(" not in result.compute


def any_layer(draw, rank):
    """A layer from 4 channels to 6."""
    kind, groups = draw.choice(["Conv", "ConvTranspose"]), draw.choice([1, 2])
    return draw.layer(rank, 4, 6, kind, **draw.window(rank), groups=groups)


@pytest.mark.parametrize("seed", seeds)
def test_norms_join_any_layer(seed):
    draw, cases = Draw(seed), []
    for rank in (0, 1, 2, 3) * 2:
        norm = getattr(nn, f"BatchNorm{rank or 1}d")(6, affine=draw.flag(), dtype=draw.dtype)
        cases.append(chain(draw.tensor(2, 4, *draw.sizes(rank, 5, 7)), any_layer(draw, rank), norm))
    assert Rewritten(cases, "fold_norms").count() == len(cases)


@pytest.mark.parametrize("seed", seeds)
def test_arithmetic_with_constants_joins_the_layer_before_it(seed):
    draw, cases = Draw(seed), []
    arithmetic = [
        lambda y, c: y * c + 1.5,
        lambda y, c: c * (y / 3) - c,
        lambda y, c: c + y / (c.abs() + 1),
        lambda y, c: 2 - (c - y) * -2,
        lambda y, c: (y - 0.5) * c.flatten()[0],
        lambda y, c: torch.rsub(c, y),
    ]
    for index, f in enumerate(arithmetic * 2):
        rank = (index + seed) % 4

        def forward(m, x, f=f, rank=rank):
            return f(m.layer(x), m.c.reshape(6, *[1] * rank))

        cases.append(Case(forward, draw.batch(4, rank), layer=any_layer(draw, rank), c=draw.tensor(6)))
    assert Rewritten(cases, "fold_constants", "fold_norms").count() == len(cases)
    assert Rewritten(cases[:2], "fold_norms").count() == 2


def test_norms_in_a_row_are_one_scale_and_shift():
    case = Case(
        lambda m, x: m.b(m.a(x)) * 2 + 1, torch.randn(2, 3, 4), a=nn.BatchNorm1d(3), b=nn.BatchNorm1d(3)
    )
    assert Rewritten([case], "fold_norms").ops == ["addcmul"]


def test_arithmetic_that_is_not_per_channel_stays():
    arithmetic = [
        lambda y, c, x: y * c,
        lambda y, c, x: y + c.reshape(4, 1, 1),
        lambda y, c, x: y * c.reshape(1, 1, 4, 1),
        lambda y, c, x: y * c.double().reshape(4, 1),
        lambda y, c, x: c[0] / (y * y + 1),
        lambda y, c, x: (c[0] / y).sign(),
        lambda y, c, x: y * x[:1, :, :1],
        lambda y, c, x: (y * 2, y),
        lambda y, c, x: (y * float("inf")).sign(),
        lambda y, c, x: torch.add(y, 1, alpha=2),
    ]
    cases = [
        Case(
            lambda m, x, f=f: f(m.layer(x), m.c, x),
            torch.randn(4, 4, 4),
            layer=nn.Conv1d(4, 4, 1),
            c=torch.randn(4),
        )
        for f in arithmetic
    ]
    assert_stays("fold_norms", *cases)


def shuffle(x, dim, groups):
    return x.unflatten(dim, (groups, -1)).transpose(dim, dim + 1).flatten(dim, dim + 1)


@pytest.mark.parametrize("seed", seeds)
def test_a_shuffle_joins_the_dense_layers_that_read_it(seed):
    draw, cases = Draw(seed), []
    for rank in (0, 1, 2, 3) * 2:
        groups = draw.sample([2, 3, 4], draw.randint(1, 2))

        def forward(m, x, rank=rank, groups=groups):
            for count in groups:
                x = shuffle(x, x.dim() - rank - 1, count)
            return m.a(x), m.b(x)

        layers = {"a": draw.layer(rank, 24, 3, **draw.window(rank)), "b": draw.layer(rank, 24, 2)}
        cases.append(Case(forward, draw.batch(24, rank), **layers))
    assert set(Rewritten(cases, "fold_shuffles").ops) == set(LAYERS)


def test_other_moves_and_other_readers_keep_their_shuffle():
    moves = [
        lambda m, x: m.dense(shuffle(x, 2, 2)),
        lambda m, x: m.dense(shuffle(shuffle(x, 1, 2), 3, 2)),
        lambda m, x: m.dense(x.transpose(1, 2)),
        lambda m, x: m.dense(x.transpose(0, 1).reshape(x.shape)),
        lambda m, x: m.grouped(shuffle(x, 1, 2)),
        lambda m, x: m.dense(y := shuffle(x, 1, 2)) + y,
    ]
    layers = {"dense": nn.Conv2d(6, 6, 1), "grouped": nn.Conv2d(6, 6, 1, groups=2)}
    assert_stays("fold_shuffles", *(Case(f, torch.randn(2, 6, 6, 6), **layers) for f in moves))
