import pytest
import torch

from burnish.graph.capture import capture
from burnish.graph.evaluate import evaluate
from burnish.graph.graph import aten
from burnish.kernels.rotary import rotary
from burnish.rules.fold_constants import fold_constants
from burnish.rules.real_rotations import real_rotations
from burnish.rules.regions.lowering import lower


class Turning(torch.nn.Module):
    def __init__(self, product):
        super().__init__()
        self.product = product
        self.register_buffer("turns", torch.randn(5, 1, 4, dtype=torch.complex64))

    def forward(self, x, turns=None):
        numbers = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
        turned = self.product(numbers, self.turns if turns is None else turns)
        return torch.view_as_real(turned).flatten(-2).type_as(x)


def rewritten(product, *args):
    """The graph, and whether the rewrite changed it. It must still give the model's result."""
    model = Turning(product)
    graph = capture(model, list(args))
    fold_constants(graph)
    changed = real_rotations(graph)
    (result,) = evaluate(graph, model, args, "cpu").values()
    torch.testing.assert_close(result, model(*args))
    return graph, changed


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("given", [[], [torch.randn(4, dtype=torch.complex64)]], ids=["buffer", "argument"])
@pytest.mark.parametrize("product", [lambda x, t: x * t, lambda x, t: t * x], ids=["right", "left"])
def test_it_becomes_one_rotation_that_reads_and_writes_the_models_dtype(dtype, given, product):
    graph, changed = rewritten(product, torch.randn(2, 5, 3, 8).to(dtype), *given)
    assert changed and not graph.calls(aten.view_as_complex)
    lowered = lower(graph, False, True, lambda _: {})
    assert [region.family for region in lowered.regions] == [rotary.__name__] and not lowered.leftovers


@pytest.mark.parametrize(
    "product",
    [
        lambda x, t: x * t.real,
        lambda x, t: x * 2.0,
        lambda x, t: x + t,
        lambda x, t: x[:, :1] * t,
        lambda x, t: x * t.to(torch.complex128),
    ],
    ids=["a real factor", "a number", "a sum", "no pairs of reals", "a wider factor"],
)
def test_other_complex_arithmetic_stays(product):
    assert not rewritten(product, torch.randn(2, 5, 3, 8))[1]
