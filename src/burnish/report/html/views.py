"""A terminal view's tables as blocks, so that a page and the terminal cannot disagree."""

from markupsafe import Markup
from rich.table import Table
from rich.text import Text

from burnish.report.html import blocks
from burnish.report.terminal import View

_SHORT = 14
_TONES: dict[str, blocks.Tone] = {"green": "good", "red": "bad", "yellow": "warn", "dim": "muted"}


def tables_of(view: View, columns: int | None = None) -> Markup:
    """Of each, only so many `columns`. An empty one is left out."""
    return Markup().join(_table(part, columns) for part in view if isinstance(part, Table))


def _table(table: Table, most: int | None) -> Markup:
    columns = [column for column in table.columns[:most] if any(str(cell) for cell in column.cells)]
    return blocks.table(
        [str(column.header) for column in columns],
        [[_cell(cell) for cell in row] for row in zip(*(column.cells for column in columns), strict=True)],
        right=[index for index, column in enumerate(columns) if column.justify == "right"],
    )


def _cell(cell: object) -> str:
    styles = str(cell.style).split() if isinstance(cell, Text) else []
    tone = next((_TONES[style] for style in styles if style in _TONES), None)
    text = Markup('<span class="{}">{}</span>').format(
        "long" if len(str(cell)) > _SHORT else "unbroken", str(cell)
    )
    return blocks.toned(text, tone) if tone else text
