import collections
import dataclasses
import types

import pytest
import torch

from burnish.graph.guards import conditions, describe_init

X = torch.ones(2, 3)
Pair = collections.namedtuple("Pair", "x n")


@dataclasses.dataclass(slots=True)
class Batch:
    x: torch.Tensor


def accepts(example, value):
    return eval(" and ".join(conditions("x", example)), {"torch": torch, "x": value})


@pytest.mark.parametrize(
    ("example", "other"),
    [
        (X, X[:1]),
        (X, X.double()),
        (X, X.to("meta")),
        (X, None),
        (1, True),
        (1, 1.0),
        (float("inf"), 0.5),
        ('a"b', "a"),
        (None, X),
        (torch.device("cpu"), torch.device("meta")),
        ([X, 1], [X]),
        ((X, [1]), (X, [2])),
        ({"a": X, "b": X}, {"b": X, "a": X}),
        (collections.OrderedDict(a=X), {"b": X}),
        (Pair(X, 1), (X, 1)),
        (Batch(X), Batch(X[:1])),
        (types.SimpleNamespace(x=X), types.SimpleNamespace(x=X, mask=X)),
    ],
)
def test_a_guard_accepts_its_example_and_not_another_value(example, other):
    assert accepts(example, example)
    assert not accepts(example, other)


class Model:
    def __init__(self, first, second=2):
        self.arguments = first, second


def test_constructor_arguments_are_the_same_however_they_are_passed():
    plain = describe_init(Model, [[1, 2]], {})
    assert plain == describe_init(Model, [], {"second": 2, "first": (1, 2)})
    assert plain != describe_init(Model, [[1, 2], 3], {})


def describe_in(module, expression):
    scope = {"__name__": module, "torch": torch}
    exec("class Config:\n    def __init__(self, n):\n        self.n, self.root = n, self", scope)
    return describe_init(Model, [eval(expression, scope)], {})


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Config", "torch.nn.ReLU"),
        ("Config(1)", "Config(2)"),
        ("{'a': Config(Config(1))}", "{'a': Config(Config(2))}"),
        ("lambda x: x.relu()", "lambda x: x.tanh()"),
        ("lambda x: x * 2", "lambda x: x * 3"),
        ("torch.relu", "torch.tanh"),
        ("torch.nn.LeakyReLU(0.1)", "torch.nn.LeakyReLU(0.2)"),
    ],
)
def test_objects_are_told_apart_but_not_by_their_module_or_address(one, other):
    assert describe_in("problem", one) == describe_in("model", one) != describe_in("model", other)
