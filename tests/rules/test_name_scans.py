import pytest
import torch

from burnish.graph.capture import capture
from burnish.graph.evaluate import evaluate
from burnish.graph.graph import aten
from burnish.rules.name_scans import name_scans, recurrence
from tests.graph.bench import assert_same
from tests.rules.cases import Case


def looping(step, steps=range(11), end=lambda states: torch.stack(states, 1)):
    def forward(_, a, b):
        states = [b.mean(1)]
        for t in steps:
            states.append(step(a, states[-1], b, t))
        return end(states[1:])

    return forward


def plain(a, h, b, t):
    return a[:, t] * h + b[:, t]


def unbound(_, a, b):
    h, states = torch.zeros(5), []
    for gain, added in zip(a.transpose(0, 1), b.transpose(0, 1), strict=True):
        states.append(h := added + h * gain)
    return torch.stack(states, -1)


def with_one_gain(_, a, b):
    gain = a.mean((0, 1))
    return looping(lambda a, h, b, t: gain * h + b[:, t])(_, a, b)


def rewritten(forward, gains=(3, 11, 5)):
    """The graph, which must still give the model's result."""
    case = Case(forward, torch.rand(gains) * 2 - 1, torch.randn(3, 11, 5))
    graph = capture(case, list(case.inputs))
    assert name_scans(graph) == bool(graph.calls(recurrence))
    graph.fx.lint()
    (result,) = evaluate(graph, case, case.inputs, "cpu").values()
    assert_same(result.contiguous(), case(*case.inputs), 1e-5)
    return graph


@pytest.mark.parametrize(
    ("forward", "gains"),
    [
        (looping(plain), (3, 11, 5)),
        (looping(plain), (3, 14, 1)),
        (looping(lambda a, h, b, t: a[t] * h + b[:, t]), (11,)),
        (looping(plain, end=lambda states: states[-1] / states[4]), (3, 11, 5)),
        (unbound, (3, 11, 5)),
        (with_one_gain, (3, 11, 5)),
    ],
    ids=[
        "indexed",
        "longer gains that broadcast",
        "a number a step",
        "single states",
        "iterated",
        "one gain",
    ],
)
def test_the_loop_becomes_one_op(forward, gains):
    graph = rewritten(forward, gains)
    assert len(graph.calls(recurrence)) == 1 and not graph.calls(aten.add, aten.stack)


def test_states_that_are_stacked_in_another_order_are_taken_one_by_one():
    assert rewritten(looping(plain, end=lambda states: torch.stack(states[::-1]))).calls(recurrence)


@pytest.mark.parametrize(
    "forward",
    [
        looping(plain, range(10)),
        looping(plain, range(10, -1, -1)),
        looping(lambda a, h, b, t: a[:, 10 - t] * h + b[:, t]),
        looping(lambda a, h, b, t: plain(a, h, b, t).tanh()),
        looping(lambda a, h, b, t: torch.add(a[:, t] * h, b[:, t], alpha=2)),
    ],
    ids=["stops early", "backwards", "gains backwards", "not linear", "scaled"],
)
def test_other_loops_stay(forward):
    assert not rewritten(forward).calls(recurrence)
