"""Judges the samples of one problem, then puts those that the contract refuses to the papers' checks."""

import dataclasses
import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from burnish.core.errors import ProblemError
from burnish.core.papers import PAPER_CHECKS
from burnish.core.problem import Problem
from burnish.core.program import Program
from burnish.core.result import Progress
from burnish.core.settings import JudgeSettings, ProtocolName
from burnish.core.verdict import Verdict
from burnish.places.devices import AnyStation, Devices, at_station
from burnish.studies.kernelbench.findings import Finding
from burnish.studies.kernelbench.store import Record

_SIDE_BY_SIDE = 8
_OPINIONS: tuple[ProtocolName, ...] = ("kernelbench", "pike")


@dataclass
class Judging:
    problem: Problem
    settings: JudgeSettings
    programs: dict[int, Program]
    records: dict[int, Record]
    """By sample id, like `programs`. It grows as the work goes on."""
    report: Callable[[int, Record], None]
    progress: Callable[[Progress], None]

    def run(self, devices: Devices) -> None:
        if self._due(None):
            at_station(devices, self.problem, self.settings, functools.partial(self._sit, None))
        for paper in _OPINIONS:
            if self._due(paper):
                self._consult(devices, paper)

    def _consult(self, devices: Devices, paper: ProtocolName) -> None:
        settings = dataclasses.replace(
            self.settings, protocol=paper, baselines=("eager",), atol=None, rtol=None
        )
        try:
            at_station(devices, self.problem, settings, functools.partial(self._sit, paper))
        except ProblemError as error:  # A reference may run in eval mode only.
            for sample in self._due(paper):
                self._add_opinion(sample, paper, Verdict("unverifiable", str(error), protocol=paper))

    def _due(self, paper: ProtocolName | None) -> list[int]:
        if paper is None:
            return [sample for sample in self.programs if sample not in self.records]
        return [sample for sample in self.programs if self.records[sample].finding.next_opinion() == paper]

    def _sit(self, paper: ProtocolName | None, station: AnyStation) -> None:
        """Runs again, for what is left, if the device was too crowded or is lost.

        Each sample has a race of its own, so that a slow build holds up no other's Verdict.
        """
        environment = station.facts.environment

        def judge(sample: int) -> None:
            (verdict,) = station.judge([self.programs[sample]], paper is None)
            if paper is None:
                self._keep(sample, Record(Finding(verdict), environment, self.settings.program_timeout))
            else:
                self._add_opinion(sample, paper, verdict)
            self._show(paper)

        self._show(paper)
        with ThreadPoolExecutor(_SIDE_BY_SIDE, "burnish-sample") as pool:
            list(pool.map(judge, self._due(paper)))

    def _add_opinion(self, sample: int, paper: ProtocolName, verdict: Verdict) -> None:
        record = self.records[sample]
        finding = Finding(record.finding.verdict, {**record.finding.papers, paper: verdict})
        self._keep(sample, Record(finding, record.environment, self.settings.program_timeout))

    def _keep(self, sample: int, record: Record) -> None:
        self.records[sample] = record
        self.report(sample, record)

    def _show(self, paper: ProtocolName | None) -> None:
        if left := len(self._due(paper)):
            under = f" under {PAPER_CHECKS[paper].paper}'s check" if paper else ""
            self.progress(Progress(f"{left} to judge{under}"))
