import pytest
import torch
from torch import nn

from tests.rules.cases import Case, Rewritten, assert_stays


def mix(m, x):
    return m.layer(x.transpose(1, 2).flatten(1, 2))


@pytest.mark.parametrize("bias", [True, False])
def test_heads_are_mixed_where_they_lie(bias):
    def both_ways(m, x):
        return (y := mix(m, x)).relu(), y.view(2, 3, 4, 8)

    case = Case(both_ways, torch.randn(2, 5, 3, 8), layer=nn.Conv1d(15, 12, 1, groups=3, bias=bias))
    result = Rewritten([case], "batch_groups")
    assert (result.count("conv1d"), result.count("einsum")) == (0, 1)


def test_other_convolutions_stay():
    x = torch.randn(2, 5, 3, 8)
    layers = nn.Conv1d(15, 15, 1, groups=5), nn.Conv1d(15, 15, 3, groups=3), nn.Conv1d(15, 15, 1, 2, groups=3)
    uncopied = Case(lambda m, x: m.layer(x.flatten(1, 2)), x, layer=nn.Conv1d(15, 15, 1, groups=5))
    assert_stays("batch_groups", uncopied, *(Case(mix, x, layer=layer) for layer in layers))
