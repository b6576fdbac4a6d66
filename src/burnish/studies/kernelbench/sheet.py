"""One problem's samples, and what is known of each so far."""

import dataclasses

from burnish.core.errors import BurnishError, UsageError
from burnish.core.problem import Problem
from burnish.core.program import Program
from burnish.core.verdict import Verdict
from burnish.problems.files import read_problem
from burnish.studies.kernelbench.findings import NO_BUILD, Finding
from burnish.studies.kernelbench.reading import read_sample
from burnish.studies.kernelbench.results import ProblemRow, SampleRow
from burnish.studies.kernelbench.store import Record, Store
from burnish.studies.kernelbench.suite import Task


class Sheet:
    def __init__(self, task: Task, error: str | None) -> None:
        self.task = task
        self.problem = Problem(task.path.stem, "")
        self.programs: dict[int, Program] = {}
        self.records: dict[int, Record] = {}
        self.error = error
        self.traceback: str | None = None
        self._borrowed: dict[int, tuple[str, ...]] = {}
        self._unreadable: dict[int, Finding] = {}

    def read(self, store: Store, seed: int) -> None:
        """Once, so that a file which changes meanwhile is never stored with another text's Verdict."""
        if not self.task.samples:
            return
        try:
            self.problem = dataclasses.replace(read_problem(self.task.path), seed=seed)
        except BurnishError as error:
            self.error = str(error)
            return
        for sample, path in sorted(self.task.samples.items()):
            try:
                self.programs[sample], self._borrowed[sample] = read_sample(path, self.problem)
            except UsageError as error:
                verdict = Verdict("failed", f"{NO_BUILD}. {error}", protocol=store.settings.protocol)
                self._unreadable[sample] = Finding(verdict)
                continue
            if record := store.find(self.problem, self.programs[sample]):
                self.records[sample] = record

    @property
    def left(self) -> int:
        """How many samples lack a Verdict, or a paper's opinion."""
        records = map(self.records.get, self.programs)
        return 0 if self.error else sum(x is None or x.finding.next_opinion() is not None for x in records)

    def row(self) -> ProblemRow:
        task = self.task
        samples = tuple(map(self._sample_row, sorted(task.samples)))
        return ProblemRow(task.level, task.id, task.path.stem, samples, self.error, self.traceback)

    def _sample_row(self, sample: int) -> SampleRow:
        file = self.task.samples[sample].name
        if record := self.records.get(sample):
            return SampleRow.of(sample, file, record.finding, self._borrowed[sample], record.environment)
        if sample in self._unreadable:
            return SampleRow.of(sample, file, self._unreadable[sample], (), None)
        return SampleRow(sample, file, "unjudged", "error" if self.error else "pending")
