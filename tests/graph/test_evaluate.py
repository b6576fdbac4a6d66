import weakref

import torch
from torch import nn

from burnish.graph.capture import capture
from burnish.graph.evaluate import evaluate
from burnish.graph.graph import is_constant
from burnish.rules.fuse_attention import fuse_attention, is_causal


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.scales = nn.Linear(4, 4), [torch.randn(4)]
        self.register_buffer("mask", torch.ones(3, 3).tril())

    def forward(self, x, extra):
        y = self.fc(x).tanh() * self.scales[0] + extra["shift"] + torch.tensor([1.0, 2.0]).repeat(2)
        return (y @ y.t()).masked_fill(self.mask == 0, float("-inf")).softmax(-1) @ y


def draw():
    return [torch.randn(3, 4), {"shift": torch.randn(4)}]


def test_it_computes_the_outputs_for_any_weights_and_frees_the_rest():
    graph, model, args, seen = capture(Model(), draw()), Model(), draw(), {}
    values = evaluate(graph, model, args, "cpu", lambda node, x: seen.update({node.name: weakref.ref(x)}))
    (result,) = values.values()
    torch.testing.assert_close(result, model(*args))
    assert seen["tanh"]() is None


def test_constants_need_no_inputs():
    graph, model = capture(Model(), draw()), Model()
    fuse_attention(graph)
    (causal,) = graph.calls(is_causal)
    values = evaluate(graph, model, [], "cpu", constants_only=True)
    assert values[causal] is True and all(map(is_constant, values))
    model.mask.fill_(1)
    assert evaluate(graph, model, [], "cpu", constants_only=True)[causal] is False
