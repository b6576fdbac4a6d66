"""Audits one Problem."""

import dataclasses
from typing import Any

from burnish.api.check import Place, paired
from burnish.api.opening import Given
from burnish.core.audit import AuditReport
from burnish.core.problem import Problem
from burnish.core.settings import JudgeSettings
from burnish.judge.auditing import as_program, report_of, take_audit
from burnish.places.devices import AnyStation, Devices, at_station
from burnish.workers.machine import Crew, Machine


def audit_given(problem: Place, given: Given, **chosen: Any) -> AuditReport:
    """`chosen` are the judge's settings, as for `check`."""
    with paired(problem, None, given, chosen) as pair:
        settings, buckets = dataclasses.replace(pair.settings, baselines=("eager",)), pair.problem.buckets
        return AuditReport.over(
            {b.label: _audit(pair.devices, pair.problem.only(b), settings) for b in buckets}
        )


def _audit(devices: Devices, problem: Problem, settings: JudgeSettings) -> AuditReport:
    if isinstance(devices, Machine):
        with Crew(devices) as crew:
            return take_audit(crew, problem, settings)

    def by_judging(station: AnyStation) -> AuditReport:
        """A card in a pool offers no check without a race."""
        verdicts = [] if station.facts.unverifiable else station.judge([as_program(problem)])
        return report_of(problem, station.facts, verdicts[0] if verdicts else None)

    return at_station(devices, problem, settings, by_judging)
