"""The problems side by side on all devices, with the results written as they come."""

import contextlib
import functools
import queue
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from burnish.core.errors import BurnishError, Halt
from burnish.core.result import FORMAT
from burnish.core.settings import JudgeSettings
from burnish.places.devices import Devices, devices_for
from burnish.places.station import NoDevice
from burnish.report import units
from burnish.report.progress import Board
from burnish.studies.folder import REST_PER_WRITE, holding
from burnish.studies.kernelbench.judging import Judging
from burnish.studies.kernelbench.page import write_samples_page
from burnish.studies.kernelbench.results import Evaluation, count_kinds, score_levels
from burnish.studies.kernelbench.sheet import Sheet
from burnish.studies.kernelbench.store import Record, Store, require_free, write_evaluation
from burnish.studies.kernelbench.suite import read_suite, select_tasks
from burnish.studies.kernelbench.tables import outcome, problem_name
from burnish.studies.page_file import sparing_foreign_pages

_POLL_S = 0.5

Deed = Callable[[], None]


def bench_programs(
    folder: Path,
    programs: Path,
    out: Path,
    settings: JudgeSettings,
    *,
    seed: int = 0,
    only: Sequence[str] | None = None,
    board: Board,
) -> Evaluation:
    """Judges each selected sample that `out` has no Verdict for. Ctrl-C stops it and loses none."""
    suite = read_suite(folder, programs)
    selected = select_tasks(suite.tasks, only)
    levels = {task.level for task in suite.tasks}
    require_free(out, levels)

    with devices_for(settings) as devices:
        environment = devices.environment
        with holding(out):
            store = Store(out, settings, seed, environment)
            # Problems that earlier commands selected stay in the scores. An error is tried again if selected.
            errors = store.listed | {task.key: None for task in selected}
            sheets = {task: Sheet(task, errors[task.key]) for task in suite.tasks if task.key in errors}
            for sheet in sheets.values():
                sheet.read(store, seed)
            todo = [sheets[task] for task in selected if sheets[task].left]

            def save() -> Evaluation:
                rows = tuple(sheet.row() for sheet in sheets.values())
                crashed = any(row.traceback for row in rows)
                results = Evaluation(
                    FORMAT,
                    "stopped" if any(sheet.left for sheet in todo) else "crashed" if crashed else "done",
                    settings,
                    seed,
                    score_levels(rows, settings),
                    count_kinds(rows),
                    rows,
                    suite.ignored,
                )
                write_evaluation(out, levels, results)
                return results

            left = sum(sheet.left for sheet in todo)
            kept = sum(len(sheets[task].programs) for task in selected) - left
            board.log(
                f"{units.counted(left, 'sample')} to judge, {kept} kept, "
                f"up to {units.counted(devices.width, 'problem')} at a time"
            )
            save()
            _Session(devices, store, board).judge_all(todo, save)
            results = save()
            with sparing_foreign_pages(board):
                write_samples_page(out, results)
            return results


class _Session:
    """Its threads only judge. What they find is stored by the main thread, where a full disk ends it all."""

    def __init__(self, devices: Devices, store: Store, board: Board) -> None:
        self._devices, self._store, self._board = devices, store, board
        self._deeds: queue.SimpleQueue[Deed] = queue.SimpleQueue()

    def judge_all(self, todo: Sequence[Sheet], save: Callable[[], object]) -> None:
        pool = ThreadPoolExecutor(self._devices.width, thread_name_prefix="bench")
        try:
            running, unsaved, next_save = [pool.submit(self._judge, sheet) for sheet in todo], False, 0.0
            while running := [future for future in running if not future.done()]:
                with contextlib.suppress(queue.Empty):
                    self._deeds.get(timeout=_POLL_S)()
                    unsaved = True
                if unsaved and (began := time.monotonic()) >= next_save:
                    save()
                    unsaved, next_save = False, began + REST_PER_WRITE * (time.monotonic() - began)
        except BaseException as cause:
            pool.shutdown(wait=False, cancel_futures=True)
            self._devices.interrupt()
            if not isinstance(cause, KeyboardInterrupt):
                raise
        finally:
            pool.shutdown()
        while not self._deeds.empty():
            self._deeds.get()()

    def _judge(self, sheet: Sheet) -> None:
        name = problem_name(sheet.task.level, sheet.problem.name)

        def report(sample: int, record: Record) -> None:
            self._deeds.put(functools.partial(self._keep, sheet, sample, record))

        records, line = dict(sheet.records), self._board.line(name)
        halted = None
        try:
            Judging(sheet.problem, self._store.settings, sheet.programs, records, report, line).run(
                self._devices
            )
        except (Halt, NoDevice) as halt:
            halted = f"stopped: {halt}"
        except BurnishError as error:
            sheet.error = str(error)
        except Exception as bug:
            # Hours of other problems must not be lost to it. The bench still ends as crashed.
            sheet.error, sheet.traceback = f"{type(bug).__name__}: {bug}", traceback.format_exc()
        self._deeds.put(lambda: self._board.finish(name, halted or outcome(sheet.row())))

    def _keep(self, sheet: Sheet, sample: int, record: Record) -> None:
        self._store.keep(sheet.problem, sheet.programs[sample], record)
        sheet.records[sample] = record
