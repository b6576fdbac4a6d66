"""The Problems that several themes share."""

from dataclasses import replace

from tests.judge.cases.case import Task


def under(task, **settings):
    return replace(task, settings=replace(task.settings, **settings))


ANSWER = "self.down(F.silu(self.up(x)))"
LAYERS = Task(f"return {ANSWER}", "self.up = nn.Linear(24, 40)\nself.down = nn.Linear(40, 10)")

GATED = "F.silu(self.linear(x))"
WIDE = Task(f"return {GATED}", "self.linear = nn.Linear(512, 504)", "torch.randn(250, 512)")
"""Large enough for tensor cores, and no power of two divides its output into whole blocks."""

POWERS = Task("return x.square().sum(1)", inputs="torch.randn(80, 3000)")
