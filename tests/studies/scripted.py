"""A script in the place of the devices and the search, for comparisons on real Run folders."""

import io
import random
import signal
import threading

from rich.console import Console

from burnish.api.config import settings_from
from burnish.core.errors import ProblemError
from burnish.core.metrics import Milestone, StepMetrics
from burnish.core.problem import Environment, Problem
from burnish.core.query import Query, Reply
from burnish.core.result import Result
from burnish.core.verdict import Ratio
from burnish.report.progress import Board
from burnish.runs.run import Run
from burnish.studies import bench
from burnish.studies.comparison import bench as comparison_bench
from burnish.studies.comparison.variants import read_variants

GAINS = {"auto": 1.0, "pike-b": 1.0, "pike-o": 1.5, "stitch": 0.7}
"""Planted. Each Run's speedup is its problem's source, times this, times a few percent of noise."""
PRICE = 0.25
_LLM = {"spec": "files", "input_price": 1, "output_price": 1}


class Devices:
    environment = Environment("cpu", "a CPU", "2.13.0")
    width = 1

    def __init__(self):
        self.interrupted = threading.Event()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.interrupted.clear()

    def interrupt(self):
        self.interrupted.set()

    def press_ctrl_c(self):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        assert self.interrupted.wait(60)


class Script(Devices):
    def __init__(self, root, monkeypatch):
        super().__init__()
        self.suite, self.out = root / "suite", root / "out"
        self.suite.mkdir()
        self.write(**{"1_a": "4", "2_b": "2"})
        self.calls, self.settings, self.endings = [], {}, {}
        self.log = io.StringIO()
        monkeypatch.setattr(bench, "optimize", self.optimize)
        monkeypatch.setattr(bench, "resume", self.resume)
        for module in (bench, comparison_bench):
            monkeypatch.setattr(module, "devices_for", lambda settings: self)

    def write(self, **problems):
        for name, source in problems.items():
            (self.suite / f"{name}.py").write_text(source)

    def compare(self, *texts, overrides=None, max_queries=2, **options):
        self.calls.clear()
        shared = {"judge": {"baselines": ["eager"]}, "llm": _LLM, "budget": {"max_queries": max_queries}}
        variants = read_variants(texts, shared | (overrides or {}))
        return comparison_bench.compare(self.suite, self.out, variants, board=self._board(), **options)

    def bench(self):
        return bench.bench(self.suite, self.out, settings_from({}), board=self._board())

    def contents(self):
        return {path: path.read_bytes() for path in self.out.rglob("*") if path.is_file()}

    def optimize(self, path, out, settings, *, additions, machine, progress):
        if not (source := path.read_text())[0].isdigit():
            raise ProblemError(source)
        with Run.create(out, Problem(path.stem, source), settings) as run:
            return self._search(run, additions)

    def resume(self, folder, overrides, *, additions, machine, progress):
        with Run.open(folder) as run:
            run.journal.set_settings(settings_from(overrides, run.journal.settings))
            return self._search(run, additions)

    def _search(self, run, additions):
        """Asks one query more than it had, and ends as `endings` says, if that names the Run."""
        name, journal = str(run.folder.relative_to(self.out)), run.journal
        self.calls.append(name)
        self.settings[name], ending = journal.settings, self.endings.get(name, "improved")
        additions.read(journal.problem).store(journal)
        if isinstance(ending, Exception):
            raise ending
        if ending == "ctrl-c":
            self.press_ctrl_c()
            ending = "stopped"
        call = journal.record_call(Query(f"q{len(journal.calls())}", "optimizer", ""), "files", PRICE)
        journal.record_reply(call.seq, Reply("", cost_usd=PRICE))
        queries = len(journal.calls())
        ratio = float(journal.problem.source) * GAINS[journal.settings.search.strategy]
        ratio *= random.Random(name).lognormvariate(0, 0.05)
        result = Result(
            journal.problem.name,
            ending,
            f"It is {ending}.",
            {"eager": Ratio(ratio, 0.9 * ratio, 1.1 * ratio)},
            queries,
            queries * PRICE,
            origin="agent",
            step_metrics=StepMetrics(curve=(Milestone(0, 0.0, 1.0), Milestone(1, PRICE, ratio))),
        )
        run.save(result, "")
        (run.folder / "report.html").write_text("<!DOCTYPE html>")
        return result

    def _board(self):
        return Board(Console(file=self.log))
