"""The channels that tools feed, for one Problem."""

from collections.abc import Callable

from burnish.core.feedback import Channel, Findings
from burnish.core.problem import Facts, Problem
from burnish.core.settings import JudgeSettings
from burnish.core.verdict import Judged
from burnish.feedback.analyzer import analyze
from burnish.feedback.context import Context
from burnish.feedback.debugger import debug
from burnish.feedback.listing import Listing
from burnish.feedback.profiler import profile
from burnish.judge.judge import Judge
from burnish.judge.profiling import bare_reference
from burnish.workers.machine import Crew


class Channels:
    """Safe to call from several threads."""

    def __init__(
        self,
        crew: Crew,
        problem: Problem,
        facts: Facts,
        settings: JudgeSettings,
        open_judge: Callable[[], Judge],
    ) -> None:
        self._context = Context(crew, problem, facts, settings, open_judge)

    def report(self, channel: Channel, judged: Judged | None) -> Findings:
        """On a Program, or on the reference. It blocks while tools run."""
        problem = self._context.problem
        match channel:
            case "debugger" if judged:
                return debug(self._context, judged.program.source, judged.verdict)
            case "analyzer":
                return analysis(problem, judged)
            case "profiler" if judged is None:
                return profile(self._context, bare_reference(problem))
            case "profiler" if judged and judged.verdict.correct:
                return profile(self._context, judged.program)
        return Findings()


def analysis(problem: Problem, judged: Judged | None) -> Findings:
    """The one channel that only reads source."""
    return analyze(Listing(problem, judged.program.source if judged else problem.source))
