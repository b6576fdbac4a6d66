"""Writing to the terminal: text that is shown as it is, tables, and the one JSON object."""

import re
from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from burnish.runs import strict_json

View = list[Text | Table]

_CONTROLS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_UNWRAPPED = 1000


def console(*, stderr: bool = False) -> Console:
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        made.width = _UNWRAPPED  # A log file has no right edge.
    return made


def literal(text: str, style: str = "") -> Text:
    """Neither markup nor escape codes take effect, since much of what is shown comes from Programs."""
    return Text(_CONTROLS.sub("", text), style=style)


def table(header: Sequence[str], rows: Sequence[Sequence[str | Text]], *, right: Sequence[int] = ()) -> Table:
    """An indented table without borders. The columns at `right` hold numbers."""
    made = Table(box=None, show_header=any(header), header_style="dim", padding=(0, 0, 0, 2))
    for index, title in enumerate(header):
        made.add_column(literal(title), justify="right" if index in right else "left", overflow="fold")
    for row in rows:
        made.add_row(*(cell if isinstance(cell, Text) else literal(cell) for cell in row))
    return made


def draw(view: View, screen: Console) -> None:
    for part in view:
        if isinstance(part, Text):
            # The terminal wraps lines itself, so a path or a command can still be copied whole.
            screen.print(part, soft_wrap=True)
            continue
        for segments in screen.render_lines(part, pad=False):
            line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            line.rstrip()
            screen.print(line, soft_wrap=True)


def show(value: Any, view: View, *, as_json: bool) -> None:
    """Prints a command's outcome on standard output."""
    if as_json:
        print(strict_json.dumps(value, indent=2))
    else:
        draw(view, console())
