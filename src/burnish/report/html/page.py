"""One HTML file that needs nothing else, and whose policy lets it fetch nothing."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from burnish.report.html import canvas
from burnish.report.html.blocks import asset, fragment


@dataclass(frozen=True)
class Section:
    id: str
    """Its anchor."""
    title: str
    blocks: Sequence[Markup]


def render_page(
    title: str,
    opening: Sequence[Markup],
    sections: Iterable[Section | None],
    *,
    kind: str,
    status: str = "",
    script: str = "",
) -> str:
    """`kind` is the small line above the title. `script` is the path of one within the package."""
    style = Markup(asset("report/html/style.css"))
    code = Markup(asset(script) if script else "")
    allowed = f"; script-src {_digest(code)}" if code else ""
    page = fragment(
        "report/html/base.html.jinja",
        title=title,
        kind=kind,
        status=status,
        opening=opening,
        sections=[section for section in sections if section],
        policy=f"default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; "
        f"style-src {_digest(style)}{allowed}",
        style=style,
        script=code,
        no_charts=canvas.absence(),
    )
    return str(page).encode(errors="replace").decode()


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
