import io
import re

from rich.console import Console

from burnish.core.result import Progress
from burnish.report.progress import Board


def test_without_a_terminal_each_change_is_one_line():
    screen = Console(file=io.StringIO(), force_terminal=False, width=20)
    with Board(screen) as board:
        update = board.line("mlp")
        update(Progress("rules"))
        update(Progress("rules"))
        update(Progress("round [1]\nof [/2]", 1.5, 4, 0.25))
        board.finish("mlp", "improved")
    assert re.findall(r"^\[ *[\d.]+s\] (.*)$", screen.file.getvalue(), re.MULTILINE) == [
        "mlp: rules",
        "mlp: round [1] of [/2] | best 1.50x | 4 queries, $0.25",
        "mlp: improved",
    ]


def test_a_terminal_shows_the_runs_in_flight_and_gets_its_cursor_back():
    screen = Console(file=io.StringIO(), force_terminal=True, force_interactive=True, _environ={})
    with Board(screen) as board:
        board.line("first")(Progress("baselines"))
        board.line("second")(Progress("rules [/x]", 2.0))
        board.finish("first", "unchanged")
    text = screen.file.getvalue()
    after = text.split("first: unchanged")[1]
    assert "rules [/x] | best 2.00x" in after
    assert "second: rules" not in text
    assert "\x1b[?25h" in after
