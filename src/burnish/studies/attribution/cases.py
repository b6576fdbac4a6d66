"""A frozen Program with all that its prompts are made of."""

from dataclasses import dataclass

from burnish.agents import analyst, fixer, optimizer
from burnish.agents.prompts import Task
from burnish.agents.state import Attempt
from burnish.core.feedback import Channel, Report
from burnish.core.query import Query
from burnish.core.verdict import Judged
from burnish.llm.code import Code
from burnish.studies.attribution.frozen import State


@dataclass(frozen=True)
class Case:
    state: State
    task: Task
    judged: Judged
    """As the search saw it. For a Region, that is inside the whole model."""
    code: Code
    reports: dict[Channel, Report]
    """Raw. A channel with nothing to say has none."""
    has_fixer: bool

    def plan_query(self, query_id: str, role: str, reports: tuple[Report, ...]) -> Query:
        prompt = analyst.query(query_id, self.task, Attempt(self.code, self.judged, reports)).prompt
        return Query(query_id, role, prompt)

    def child_prompt(self, reports: tuple[Report, ...], plan: str) -> str:
        """The search's own for such a Program, so that two cells differ in the reports and the plan alone."""
        if not self.judged.verdict.correct:
            return fixer.query("", self.task, self.code, self.judged.verdict, reports, plan).prompt
        given = {"seed": self.judged, "reports": reports, "has_fixer": self.has_fixer, "plan": plan}
        return optimizer.query("", self.task, **given).prompt  # type: ignore[arg-type]
