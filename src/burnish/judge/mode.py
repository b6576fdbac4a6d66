"""The mode in which the judge runs a reference and its Programs."""

from torch import nn

from burnish.core.papers import PAPER_CHECKS
from burnish.core.problem import Problem
from burnish.core.settings import ProtocolName
from burnish.problems.reference import Reference


class _InTraining(Reference):
    def _ready(self, model: nn.Module) -> nn.Module:
        super()._ready(model).train()
        return model


def reference_under(protocol: ProtocolName, problem: Problem, device: str) -> Reference:
    check = PAPER_CHECKS.get(protocol)
    return (_InTraining if check and check.training else Reference)(problem, device)
