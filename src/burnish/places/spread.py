"""One Problem's Station, spread over the places of a Pool."""

import functools
import json
import uuid
from collections.abc import Sequence
from typing import Any, Self

from burnish.core.feedback import Channel, Findings
from burnish.core.plain import from_plain, to_plain
from burnish.core.problem import Facts, Problem
from burnish.core.profile import ModuleTime, Peaks, Timeline, Work
from burnish.core.program import Program
from burnish.core.region import Region, Trial
from burnish.core.settings import JudgeSettings
from burnish.core.verdict import Judged, Verdict
from burnish.feedback.channels import analysis
from burnish.places.pool import Team
from burnish.places.requests import ABANDON, Request


class Spread:
    """Has the methods of `Station`. Each call is one Request, so all of it happens on one card."""

    def __init__(self, team: Team, problem: Problem, settings: JudgeSettings) -> None:
        self._team, self._problem = team, problem
        self._request = functools.partial(Request, uuid.uuid4().hex, problem, settings)
        self._with_baselines = self._abandoned = self._retired = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._team.cancel()

    @functools.cached_property
    def facts(self) -> Facts:
        return from_plain(Facts, self._ask("facts"))

    def start_baselines(self) -> None:
        """At the home only. A search's Programs race against eager, which needs no compiler."""
        self._with_baselines = True
        self.facts = from_plain(Facts, self._ask("facts"))

    def judge(self, programs: Sequence[Program], final: bool = False) -> list[Verdict]:
        found = self._ask("judge", anywhere=not final, programs=programs, final=final)
        return [from_plain(Verdict, verdict) for verdict in found]

    def try_regions(self, regions: Sequence[Region]) -> list[list[Trial]]:
        found = self._ask("try_regions", regions=regions)
        return [[from_plain(Trial, trial) for trial in trials] for trials in found]

    def trace(self, program: Program) -> tuple[Timeline, tuple[ModuleTime, ...]] | None:
        if (found := self._ask("trace", anywhere=True, program=program)) is None:
            return None
        return from_plain(Timeline, found[0]), tuple(from_plain(ModuleTime, module) for module in found[1])

    def trace_alone(self, program: Program) -> Timeline | str:
        """At the home, like `gauge`, since both are set against the final judgement's times."""
        found = self._ask("trace_alone", program=program)
        return found if isinstance(found, str) else from_plain(Timeline, found)

    def gauge(self) -> tuple[Work, Peaks]:
        work, peaks = self._ask("gauge")
        return from_plain(Work, work), from_plain(Peaks, peaks)

    def report(self, channel: Channel, judged: Judged | None, facts: Facts) -> Findings:
        if channel == "analyzer":
            return analysis(self._problem, judged)
        return from_plain(
            Findings, self._ask("report", anywhere=True, channel=channel, judged=judged, facts=facts)
        )

    def call_workshop(self, method: str, folder: str = "", **arguments: Any) -> Any:
        return self._ask("workshop", outbox=folder, step=method, arguments=arguments)

    def abandon_search(self) -> None:
        self._abandoned = True
        self._team.tell_all(self._request(ABANDON))

    def retire(self) -> None:
        self._retired = True
        self._team.leave()

    def _ask(self, method: str, *, anywhere: bool = False, outbox: str = "", **arguments: Any) -> Any:
        request = self._request(
            method, json.dumps(to_plain(arguments)), with_baselines=self._with_baselines, outbox=outbox
        )
        return self._team.ask(
            request, anywhere, lambda: not (self._retired or (anywhere and self._abandoned))
        )
