"""Live progress on standard error: a line for each Run in flight, or a log where there is no terminal."""

import collections
import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterator
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table

from burnish.core.result import Progress
from burnish.report import units
from burnish.report.terminal import console, literal

_MOST_LINES_A_SECOND = 30


class Board:
    """A context manager. Any thread may report to it."""

    def __init__(self, screen: Console | None = None) -> None:
        self._screen = screen or console(stderr=True)
        self._start = time.monotonic()
        self._lock = threading.Lock()
        self._lines: dict[str, tuple[float, str]] = {}
        self._spinner = Spinner("dots" if self._screen.encoding.startswith("utf") else "line")
        self._live: Live | None = None
        self._logged: collections.deque[float] = collections.deque(maxlen=_MOST_LINES_A_SECOND)

    def __enter__(self) -> Self:
        if self._screen.is_interactive:
            # Each redraw competes with the judge's timing for a core, so there are few.
            self._live = Live(
                console=self._screen,
                get_renderable=self._render,
                refresh_per_second=2,
                transient=True,
                redirect_stdout=False,
            )
            self._live.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._live:
            self._live.stop()

    def line(self, name: str) -> Callable[[Progress], None]:
        """Adds a line, and returns the callback that updates it."""
        with self._lock:
            self._lines[name] = (time.monotonic(), "starting")
        return functools.partial(self._update, name)

    def finish(self, name: str, outcome: str) -> None:
        """Replaces the live line with one that stays."""
        with self._lock:
            self._lines.pop(name, None)
        self.log(f"{name}: {outcome}")

    def log(self, text: str) -> None:
        elapsed = time.monotonic() - self._start
        self._screen.print(literal(f"[{elapsed:6.1f}s] {_one_line(text)}"), soft_wrap=True)

    def _update(self, name: str, progress: Progress) -> None:
        best = "" if progress.best_speedup is None else f"best {units.times(progress.best_speedup)}"
        parts = (progress.stage, best, units.spending(progress.queries, progress.cost_usd))
        text = _one_line(" | ".join(filter(None, parts)))
        with self._lock:
            started, before = self._lines.get(name, (time.monotonic(), ""))
            self._lines[name] = (started, text)
        if text != before and not self._live and self._may_log():
            self.log(f"{name}: {text}")

    def _may_log(self) -> bool:
        """A resume replays thousands of stages in a second."""
        now = time.monotonic()
        with self._lock:
            if len(self._logged) == self._logged.maxlen and now - self._logged[0] < 1:
                return False
            self._logged.append(now)
        return True

    def _render(self) -> Table:
        with self._lock:
            lines = dict(self._lines)
        grid = Table.grid(padding=(0, 2, 0, 0))
        for name, (started, text) in lines.items():
            elapsed = units.duration(time.monotonic() - started)
            grid.add_row(self._spinner, literal(name, "bold"), literal(elapsed, "dim"), literal(text))
        return grid


@contextlib.contextmanager
def spinner(text: str) -> Iterator[None]:
    """For work that has no stages. It leaves no trace, and shows nothing without a terminal."""
    screen = console(stderr=True)
    status = screen.status(literal(text), spinner="line", refresh_per_second=2)
    with status if screen.is_interactive else contextlib.nullcontext():
        yield


def _one_line(text: str) -> str:
    return " ".join(text.split())
