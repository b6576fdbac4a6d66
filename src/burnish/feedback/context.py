"""What every channel works with."""

from collections.abc import Callable
from dataclasses import dataclass

from burnish.core.problem import Facts, Problem
from burnish.core.settings import JudgeSettings
from burnish.feedback.job import Job, Purpose
from burnish.judge.judge import Judge
from burnish.workers.machine import Crew


@dataclass(frozen=True)
class Context:
    crew: Crew
    problem: Problem
    facts: Facts
    settings: JudgeSettings
    open_judge: Callable[[], Judge]
    """Raises `Waiting` on a machine without the device, so it comes before any tool is looked for."""

    @property
    def on_gpu(self) -> bool:
        return self.facts.environment.on_gpu

    def job(self, source: str, purpose: Purpose) -> Job:
        return Job(self.problem, source, self.facts.environment.device, purpose)
