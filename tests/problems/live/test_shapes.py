import pytest
import torch
from torch import nn
from torch.export import Dim

from burnish.core.errors import UsageError
from burnish.problems.live.shapes import expanded


class Net(nn.Module):
    def forward(self, ids, extra=None, mask=None):
        return ids


CALL = (torch.arange(6).view(2, 3), {"z": torch.ones(2)}), {"mask": torch.ones(2, 3)}


def shapes(spec):
    calls, labels = expanded(Net(), [CALL], spec)
    assert calls[0] is CALL
    return [(*args[0].shape, len(args[1]["z"]), *kwargs["mask"].shape) for args, kwargs in calls], labels


def test_one_dim_moves_together_and_others_multiply():
    batch = Dim("batch", min=1, max=2)
    found, labels = shapes(
        {"ids": {0: batch, 1: [3, 5]}, "mask": (batch, [3, 5]), "extra": {"z": {0: 2 * batch}}}
    )
    assert found == [(2, 3, 2, 2, 3), (1, 3, 2, 1, 3), (1, 5, 2, 1, 5), (2, 5, 4, 2, 5)]
    assert labels[:2] == ["batch=2, ids[1]=3", "batch=1, ids[1]=3"]


def test_positions_and_ranges():
    found, _ = shapes(({-1: range(3, 10)}, None))
    assert [x[1] for x in found] == [3, 4, 8, 9]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"x": {0: [1]}}, "gives only ids, extra, mask"),
        ({"ids": {2: [1]}}, "dimension 2 of ids"),
        ({"ids": {0: Dim("batch")}}, "has no max"),
        ({"ids": {0: Dim.AUTO}}, "Give a torch.export.Dim with a max"),
        ({"ids": {0: [0, 1]}}, "list of sizes"),
        ({"ids": [1, 8]}, "list of sizes"),
        ({"ids": 3}, "a dict by dimension"),
        ({"extra": {"y": {0: [1]}}}, "no tensor"),
        ({"ids": {0: range(1, 200), 1: range(1, 100)}}, "72 combinations"),
        ("batch", "must be a dict"),
    ],
)
def test_refusals(spec, message):
    with pytest.raises(UsageError, match=message):
        expanded(Net(), [CALL], spec)
