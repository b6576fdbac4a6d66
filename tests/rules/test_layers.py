"""Properties of the rewrites that move, merge and compose convolutions and linear layers."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from burnish.graph.graph import arguments, value
from tests.rules.cases import LAYERS, Case, Draw, Rewritten, assert_stays, chain, seeds

IMAGE = (2, 4, 6, 6)


@pytest.mark.parametrize("seed", seeds)
def test_averages_move_ahead_of_pointwise_layers(seed):
    draw, cases = Draw(seed, (torch.float32, torch.float64)), []
    for rank in (1, 2, 3):
        pools = [
            getattr(nn, f"AvgPool{rank}d")(
                draw.sizes(rank, 2, 3), draw.sizes(rank, 1, 2), ceil_mode=draw.flag()
            ),
            getattr(nn, f"AdaptiveAvgPool{rank}d")(draw.sizes(rank, 1, 3)),
            Case(lambda m, x, rank=rank, keep=draw.flag(): x.mean(list(range(-rank, 0)), keep)),  # noqa: B008
        ]
        for pool in pools:
            layers = draw.layer(rank, 4, 6, groups=draw.choice([1, 2])), draw.layer(rank, 6, 3)
            cases.append(chain(draw.batch(4, rank), *layers, pool))
    for average in (
        lambda y: y.mean(1),
        lambda y: y.mean((0, -2), True),
        lambda y: F.adaptive_avg_pool1d(y.transpose(1, 2), 1),
        lambda y: y.permute(2, 0, 1).mean(1),
    ):
        x = draw.tensor(*draw.sizes(2, 2, 4), 4)
        cases.append(Case(lambda m, x, f=average: f(m.fc(x)), x, fc=draw.layer(0, 4, 5)))
    layers = Rewritten(cases, "pool_first").calls(*LAYERS)
    assert not any(layer.args[0].op == "placeholder" for layer in layers)
    assert not any("pool" in user.name or "mean" in user.name for layer in layers for user in layer.users)


def test_other_pooling_stays_after_its_layer():
    pools = [
        nn.MaxPool2d(2),
        nn.AdaptiveMaxPool2d(1),
        nn.AdaptiveAvgPool2d(12),
        nn.AdaptiveAvgPool3d(1),
        Case(lambda m, x: x.mean(1)),
        Case(lambda m, x: x.mean()),
        Case(lambda m, x: x.sum((2, 3))),
        Case(lambda m, x: x.transpose(1, 2).mean(2)),
    ]
    assert_stays(
        "pool_first",
        *(chain(torch.randn(IMAGE), nn.Conv2d(4, 4, 1), pool) for pool in pools),
        chain(torch.randn(IMAGE), nn.Conv2d(4, 4, 3), nn.AdaptiveAvgPool2d(1)),
        chain(torch.randn(IMAGE), nn.Linear(6, 6), nn.AdaptiveAvgPool2d(1)),
    )


@pytest.mark.parametrize("seed", seeds)
def test_grouped_pointwise_convolutions_become_dense(seed):
    draw, cases = Draw(seed), []
    for rank in (1, 2, 3) * 2:
        groups, inputs, outputs = draw.sizes(3, 2, 3)
        window = draw.window(rank) | {"kernel_size": 1}
        layer = draw.layer(rank, groups * inputs, groups * outputs, **window, groups=groups)
        cases.append(chain(draw.batch(groups * inputs, rank), layer))
    assert {arguments(node)["groups"] for node in Rewritten(cases, "merge_groups").calls(*LAYERS)} == {1}


@pytest.mark.parametrize("seed", seeds)
def test_layers_compose_where_that_saves_multiplications(seed):
    draw, cases = Draw(seed), []
    for rank in range(4):
        window, stride = draw.window(rank), draw.sizes(rank, 1, 2)
        pairs = [
            [draw.layer(rank, 3, 16, **window), draw.layer(rank, 16, 2, stride=stride)],
            [draw.layer(rank, 3, 16), draw.layer(rank, 16, 2, **window | {"padding": 0})],
            [draw.layer(rank, 3, 16, bias=False), draw.layer(rank, 16, 2, **window)],
            [draw.layer(rank, 3, 8), draw.layer(rank, 8, 8), draw.layer(rank, 8, 3)],
        ]
        cases += [chain(draw.batch(3, rank), *layers) for layers in pairs]
    assert Rewritten(cases, "compose_linears").count() == len(cases)


def test_layers_that_do_not_compose_or_would_cost_more_stay():
    pairs = [
        (nn.Linear(6, 2), nn.Linear(2, 6)),
        (nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 2)),
        (nn.Conv2d(4, 16, 1), nn.Linear(6, 1)),
        (nn.Conv2d(4, 16, 1), nn.Conv2d(16, 2, 3, padding=1)),
        (nn.Conv2d(4, 16, 1, stride=2), nn.Conv2d(16, 2, 3)),
        (nn.Conv2d(4, 16, 3), nn.Conv2d(16, 2, 3)),
        (nn.Conv2d(4, 16, 3), nn.Conv2d(16, 2, 1, padding=1)),
        (nn.Conv2d(4, 16, 1, groups=2), nn.Conv2d(16, 2, 1)),
        (nn.Conv2d(4, 16, 1), nn.Conv2d(16, 2, 1, groups=2)),
    ]
    read_twice = Case(
        lambda m, x: (m.b(y := m.a(x)), y), torch.randn(3, 2), a=nn.Linear(2, 9), b=nn.Linear(9, 2)
    )
    assert_stays("compose_linears", read_twice, *(chain(torch.randn(IMAGE), *pair) for pair in pairs))


def siblings(x, *branches):
    branches = nn.ModuleList(nn.Sequential(*branch) for branch in branches)
    return Case(lambda m, x: [branch(x) for branch in m.branches], x, branches=branches)


@pytest.mark.parametrize("seed", seeds)
def test_siblings_merge_and_share_their_activation(seed):
    draw, cases = Draw(seed), []
    for rank in range(4):
        for after in ([], [draw.choice([nn.ReLU(), nn.GELU("tanh"), nn.LeakyReLU(0.3)])]):
            window = draw.window(rank)
            layers = [draw.layer(rank, 4, width, **window) for width in draw.sizes(draw.randint(2, 4), 1, 5)]
            cases.append(siblings(draw.batch(4, rank), *([layer, *after] for layer in layers)))
    result = Rewritten(cases, "merge_siblings")
    assert (result.count(*LAYERS), result.count("relu", "gelu", "leaky_relu")) == (8, 4)


def test_siblings_merge_with_derived_weights_and_after_other_siblings():
    def unit():
        return nn.Sequential(nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4), nn.ReLU())

    case = siblings(torch.randn(IMAGE), [unit(), siblings(None, [unit()], [unit()])], [unit()])
    assert Rewritten([case], "fold_norms", "merge_siblings").count("conv2d") == 2


def test_siblings_that_differ_stay_apart():
    def conv(size=3, **options):
        return nn.Conv2d(4, 4, size, **options)

    assert_stays(
        "merge_siblings",
        siblings(
            torch.randn(IMAGE), [conv()], [conv(1)], [conv(stride=2)], [conv(padding=1)], [conv(dilation=2)]
        ),
        siblings(torch.randn(IMAGE), [conv(groups=2)], [conv(groups=2)]),
        siblings(torch.randn(IMAGE), [conv()], [conv(), nn.LeakyReLU(0.1)], [conv(), nn.LeakyReLU(0.2)]),
        Case(lambda m, x: (F.linear(x, x), m.fc(x)), torch.randn(4, 4), fc=nn.Linear(4, 4)),
    )


@pytest.mark.parametrize("seed", seeds)
def test_every_convolution_reads_channels_last(seed):
    draw, cases = Draw(seed), []
    for rank in (2, 3) * 2:
        first = draw.layer(rank, 4, 4, **draw.window(rank), groups=draw.choice([1, 2, 4]))
        second = draw.layer(rank, 4, 3, draw.choice(["Conv", "ConvTranspose"]))
        cases.append(chain(draw.tensor(2, 4, *draw.sizes(rank, 5, 7)), first, nn.ReLU(), second))
    for layer in Rewritten(cases, "channels_last").calls(*LAYERS):
        assert value(layer.args[0]).movedim(1, -1).is_contiguous()


@pytest.mark.parametrize("seed", seeds)
def test_a_layer_on_concatenated_inputs_reads_each_where_it_lies(seed):
    draw, cases = Draw(seed), []
    for rank in (0, 1, 2):
        rows, widths = draw.sizes(rank, 1, 4), draw.sizes(draw.randint(2, 3), 1, 9)
        parts = [draw.tensor(*rows, width) for width in widths]
        layer = draw.layer(0, sum(widths), 5)
        cases.append(Case(lambda m, *parts: m.fc(torch.cat(parts, -1)).tanh(), *parts, fc=layer))
    assert Rewritten(cases, "split_joined_inputs").count("cat") == 0


def test_other_concatenations_stay():
    def case(forward, rows=4, width=8):
        return Case(forward, torch.randn(rows, 4), torch.randn(rows, 4), fc=nn.Linear(width, 3))

    assert_stays(
        "split_joined_inputs",
        case(lambda m, a, b: m.fc(torch.cat([a, b], 1)), rows=17),
        case(lambda m, a, b: m.fc(torch.cat([a, b])), width=4),
        case(lambda m, a, b: m.fc(torch.cat([a.relu(), b], 1))),
        case(lambda m, a, b: (m.fc(both := torch.cat([a, b], 1)), both)),
    )
