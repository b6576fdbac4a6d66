import pytest
import torch
import torch.nn.functional as F
from torch import nn

from burnish.graph.graph import value
from tests.rules.cases import LAYERS, Case, Draw, Rewritten, assert_stays, chain, seeds

STEP = "drop_idle_work"


@pytest.mark.parametrize("seed", seeds)
def test_ops_that_change_nothing_go(seed):
    draw = Draw(seed)
    idle = [
        lambda x: (x * 1 / 1.0 + 0 - 0.0) ** 1,
        lambda x: F.dropout(x, 0.5, False),
        lambda x: F.adaptive_avg_pool2d(x, x.shape[2:]),
        lambda x: F.avg_pool2d(F.max_pool2d(x, 1), 1),
        lambda x: torch.cat([x], 1),
        lambda x: torch.cat([x[:, :0], x], 1),
        lambda x: x[:, :99],
        lambda x: F.pad(x, (0, 0)).roll(0, 1),
        torch.relu,
    ]
    cases = [Case(lambda m, x, f=f: f(x.relu()), draw.tensor(*draw.sizes(4, 2, 4))) for f in idle]
    for f in (lambda x: x.mean((2, 3)), lambda x: x.sum(-1, True), nn.MaxPool2d(3, 2, 1)):
        cases.append(Case(lambda m, x, f=f: f(x.relu()), draw.tensor(*draw.sizes(2, 2, 4), 1, 1)))
    assert set(Rewritten(cases, STEP).ops) == {"relu", "reshape"}


def test_what_only_looks_idle_stays():
    image, pixel = torch.randn(2, 3, 4, 4), torch.randn(2, 3, 1, 1)
    assert_stays(
        STEP,
        Case(lambda m, x: (1 - x, x * -1, x + 1, x / 2, torch.div(x, 1, rounding_mode="floor")), image),
        Case(lambda m, x: (x * 1.0, x / 1, x + 0.0), torch.arange(4)),
        Case(lambda m, x: (x + 1, x + 1.0, x.int().sum(0, True)), torch.arange(1)),
        Case(lambda m, x: (F.max_pool2d(x, 3, 1, 1), F.avg_pool2d(x, 1, divisor_override=2)), image + 1),
        Case(lambda m, x: (F.avg_pool2d(x, 3, 1, 1), F.adaptive_avg_pool2d(x, 2)), pixel),
        Case(lambda m, x: (F.pad(x, (1, -1)), x.roll(1, 1), x[:, ::2], x.tanh().tanh()), image + 2),
        Case(lambda m, x: x * m.one, image + 3, one=torch.ones(())),
    )


def test_repeated_ops_run_once():
    def forward(m, x):
        return m.fc(x).tanh() + m.fc(x).tanh(), x @ m.w.t(), x @ m.w.t()

    case = Case(forward, torch.randn(3, 4), fc=nn.Linear(4, 4), w=torch.randn(4, 4))
    assert Rewritten([case], "fold_constants", STEP).ops == ["linear", "tanh", "add", "matmul"]


def test_random_ops_are_no_repeats():
    case = Case(lambda m, x: (torch.rand_like(x) + torch.rand_like(x)) < 2, torch.randn(3))
    assert_stays(STEP, case)


@pytest.mark.parametrize("seed", seeds)
def test_taps_that_see_only_padding_go(seed):
    draw, cases = Draw(seed), []
    for _ in range(24):
        rank = draw.randint(1, 3)
        size, dilation = draw.sizes(rank, 1, 5), draw.sizes(rank, 1, 2)
        padding = [step * (taps // 2) + draw.randint(0, 1) for taps, step in zip(size, dilation, strict=True)]
        window = {"kernel_size": size, "stride": draw.sizes(rank, 1, 3), "padding": padding}
        layer = draw.layer(rank, 4, 4, **window, dilation=dilation, groups=draw.choice([1, 2, 4]))
        cases.append(chain(draw.batch(4, rank, 1, 3), layer))
    assert Rewritten(cases, STEP).changed


@pytest.mark.parametrize(
    ("size", "window", "left"),
    [
        ((1, 1), {"padding": 1}, (1, 1)),
        ((1, 5), {"padding": "same"}, (1, 3)),
        ((2, 2), {"stride": 2, "padding": 1}, (2, 2)),
    ],
)
def test_a_window_shrinks_to_its_map(size, window, left):
    (layer,) = Rewritten([chain(torch.randn(2, 3, *size), nn.Conv2d(3, 4, 3, **window))], STEP).calls(
        "conv2d"
    )
    assert value(layer.args[1]).shape[2:] == left


@pytest.mark.parametrize("seed", seeds)
def test_a_depthwise_pointwise_convolution_joins_the_layer_before_it_or_becomes_a_multiply_add(seed):
    draw, cases = Draw(seed), []
    for rank in (1, 2, 3):
        for between in ([], [nn.ReLU()]):
            first = draw.layer(rank, 4, 6, **draw.window(rank), groups=draw.choice([1, 2]))
            cases.append(chain(draw.batch(4, rank), first, *between, draw.layer(rank, 6, 6, groups=6)))
    result = Rewritten(cases, STEP)
    assert (result.count(*LAYERS), result.count("addcmul")) == (6, 3)


def test_convolutions_that_use_every_tap_stay():
    layers = [
        nn.Conv2d(4, 4, 3, padding=1),
        nn.Conv2d(4, 4, 1, stride=2, groups=4),
        nn.Conv2d(4, 4, 1, padding=1, groups=4),
        nn.Conv2d(4, 8, 1, groups=4),
    ]
    assert_stays(STEP, *(chain(torch.randn(2, 4, 2, 2), layer) for layer in layers))


@pytest.mark.parametrize("seed", seeds)
def test_an_einsum_computes_only_the_part_that_is_read(seed):
    draw, cases = Draw(seed), []
    b, i, j, k = draw.sizes(4, 3, 5)
    for equation, shapes in {
        "bij,bjk->bik": [(b, i, j), (b, j, k)],
        "...ij,...jk": [(b, i, j), (1, j, k)],
        "kbb,ij->bik": [(k, b, b), (i, j)],
    }.items():
        for index in (-1, (slice(None), slice(1, -1)), (..., slice(None, None, 2)), (slice(1, 2), 1)):
            operands = [draw.tensor(*shape) for shape in shapes]
            cases.append(Case(lambda m, *x, e=equation, i=index: torch.einsum(e, *x)[i], *operands))
    assert all(user.op == "output" for node in Rewritten(cases, STEP).calls("einsum") for user in node.users)


@pytest.mark.parametrize("steps", [(STEP,), ("fold_constants", STEP)])
def test_zeros_at_the_ends_of_a_contracted_concatenation_go(steps):
    def forward(m, x):
        padded = torch.cat([torch.zeros_like(x[:, :1]), x, x.new_zeros(2, 2, 4)], 1)
        return torch.einsum("zc,bcp->bzp", m.w, padded)

    assert Rewritten([Case(forward, torch.randn(2, 3, 4), w=torch.randn(5, 6))], *steps).count("cat") == 0


def test_an_einsum_that_needs_all_of_its_operands_stays():
    def both(m, x):
        y = torch.einsum("ij,jk->ik", x, m.w)
        return y[0], y

    def padded(equation, first):
        return lambda m, x: torch.einsum(equation, torch.cat([first(m, x), x], 1), m.w)

    assert_stays(
        STEP,
        Case(both, torch.randn(3, 4), w=torch.randn(4, 2)),
        Case(padded("ij,jk->jk", lambda m, x: x.new_zeros(3, 1)), torch.randn(3, 4), w=torch.randn(5, 2)),
        Case(
            padded("ij,jk->ik", lambda m, x: m.z), torch.randn(3, 4), w=torch.randn(5, 2), z=torch.zeros(3, 1)
        ),
    )
