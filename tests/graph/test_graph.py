import torch
from torch import nn

from burnish.graph.capture import capture
from burnish.graph.graph import aten, set_operand, value


class Counting(nn.Module):
    def forward(self, x):
        return (x.neg() + 1).t()


def walked(graph):
    return [value(node) for node in list(graph.walk())]


def test_a_walk_works_out_only_what_follows_a_change():
    graph = capture(Counting(), [torch.ones(2, 3, dtype=torch.int64)])
    before, copy = walked(graph), graph.copy()
    assert list(map(id, walked(copy))) == list(map(id, before))

    set_operand(copy.calls(aten.add)[0], 1, 1.0)  # It equals 1.
    negated, added, turned = walked(copy)
    assert negated is before[0] and (added.dtype, turned.dtype) == (torch.float32, torch.float32)
    assert list(map(id, walked(graph))) == list(map(id, before))


def test_a_walk_follows_a_new_op_and_replaces_a_value_that_was_set():
    graph = capture(Counting(), [torch.ones(2, 3, dtype=torch.int64)])
    first, _, last = graph.walk()
    last.meta["val"] = value(first)
    assert walked(graph)[-1].shape == (3, 2)
    first.target = aten.sin.default
    assert walked(graph)[-1].dtype == torch.float32
