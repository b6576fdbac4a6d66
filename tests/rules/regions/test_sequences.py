"""Recurrences and complex rotations reach kernels of their own."""

import pytest

from tests.graph.bench import problem
from tests.rules.regions.lowered import Lowered

RECURRENT = """
    gains, added = self.fc(x).sigmoid(), self.fc(x) * x
    h, states = torch.zeros(2, 8, device=x.device), []
    for t in range(x.shape[1]):
        states.append(h := gains[:, t] * h + added[:, t])
    torch.stack(states, 1).relu()
"""
ROTATING = """
    numbers = torch.view_as_complex(self.fc(x).reshape(2, 20, 4, 2))
    torch.view_as_real(numbers * self.turns).flatten(2)
"""
INIT = "self.fc = nn.Linear(8, 8); self.register_buffer('turns', torch.randn(20, 4, dtype=torch.cfloat))"


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("precision", ["native", "fp16"])
@pytest.mark.parametrize(("forward", "family"), [(RECURRENT, "scan"), (ROTATING, "rotary")])
def test_nothing_is_left_over(forward, family, precision, device):
    lowered = Lowered(problem(forward, INIT, "torch.randn(2, 20, 8)"), precision, device=device).verify()
    assert lowered.families.count(family) == 1 and not lowered.leftovers
