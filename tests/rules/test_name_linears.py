import pytest
import torch

from tests.rules.cases import Case, Draw, Rewritten, assert_stays, seeds


@pytest.mark.parametrize("seed", seeds)
def test_addmm_becomes_a_layer_without_its_reshapes(seed):
    draw, cases = Draw(seed), []
    for rank in (1, 2, 3):
        rows, (inputs, outputs) = draw.sizes(rank, 1, 3), draw.sizes(2, 2, 6)

        def forward(m, x):
            return torch.addmm(m.b, x.reshape(-1, x.shape[-1]), m.w).view(*x.shape[:-1], -1).relu()

        cases.append(
            Case(forward, draw.tensor(*rows, inputs), w=draw.tensor(inputs, outputs), b=draw.tensor(outputs))
        )
    assert Rewritten(cases, "name_linears").ops == ["linear", "relu"] * 3


def test_a_reshape_to_other_rows_stays():
    def forward(m, x):
        return torch.addmm(m.b, x.view(6, 4), m.w).view(3, 2, 5)

    case = Case(forward, torch.randn(2, 3, 4), w=torch.randn(4, 5), b=torch.randn(5))
    assert Rewritten([case], "name_linears").ops == ["reshape", "linear", "reshape"]


def test_what_is_no_layer_stays():
    forwards = [
        lambda m, x: torch.addmm(m.b, x, m.w, alpha=2),
        lambda m, x: torch.addmm(m.w, x, m.w),
        lambda m, x: torch.addmm(x[0], x, m.w),
        lambda m, x: torch.addmm(m.b, m.w, x),
    ]
    assert_stays(
        "name_linears", *(Case(f, torch.randn(4, 4), w=torch.randn(4, 4), b=torch.randn(4)) for f in forwards)
    )
