"""What a Section is made of. Plain text is always escaped; what these functions return is not."""

import base64
import functools
import gzip
import json
from collections.abc import Sequence
from importlib import resources
from typing import Any, Literal

import jinja2
from markupsafe import Markup

Tone = Literal["accent", "good", "warn", "bad", "muted", "second", "third", "fourth"]

_TONES: dict[str, Tone] = {
    **dict.fromkeys(("correct", "improved", "sound", "caught"), "good"),
    **dict.fromkeys(("wrong", "failed", "timeout", "unverifiable", "error"), "bad"),
    **dict.fromkeys(("waiting", "stopped", "defective", "passes"), "warn"),
}


def paragraph(text: str) -> Markup:
    return Markup("<p>{}</p>").format(text)


def note(text: str) -> Markup:
    """In small print: how to read what stands beside it."""
    return Markup('<p class="note">{}</p>').format(text)


def heading(text: str) -> Markup:
    return Markup("<h3>{}</h3>").format(text)


def titled(title: str, block: Markup) -> Markup:
    """An empty block, such as a chart without Matplotlib, gets no heading."""
    return block and heading(title) + block


def code(text: str) -> Markup:
    return Markup("<code>{}</code>").format(text)


def link(text: str, href: str) -> Markup:
    """The caller quotes `href`."""
    return Markup('<a href="{}">{}</a>').format(href, text)


def toned(text: str, tone: Tone) -> Markup:
    return Markup('<span class="{}">{}</span>').format(tone, text)


def badge(status: str) -> Markup:
    return Markup('<span class="badge {}">{}</span>').format(_TONES.get(status, "muted"), status)


def table(header: Sequence[str], rows: Sequence[Sequence[str]], *, right: Sequence[int] = ()) -> Markup:
    """The columns at `right` hold numbers. One that is too wide for the screen scrolls by itself."""
    return _macro("table", header, rows, right) if rows else Markup()


def facts(rows: Sequence[tuple[str, str]]) -> Markup:
    return _macro("facts", rows) if rows else Markup()


def tiles(figures: Sequence[tuple[str, str, str]]) -> Markup:
    """Headline figures, each as its name, its value and a remark."""
    return _macro("tiles", figures) if figures else Markup()


def beside(*columns: Markup | Sequence[Markup]) -> Markup:
    """Side by side where the screen is wide enough. An empty column takes no room."""
    joined = [Markup().join([column] if isinstance(column, str) else column) for column in columns]
    return _macro("beside", [column for column in joined if column])


def folded(summary: str, *blocks: Markup) -> Markup:
    return _macro("folded", summary, blocks) if any(blocks) else Markup()


def packed(name: str, value: Any) -> Markup:
    """Data for the page's script, in the element with that id: JSON, gzipped, in base 64."""
    text = json.dumps(value, separators=(",", ":"), allow_nan=False)
    content = base64.b64encode(gzip.compress(text.encode(), compresslevel=4, mtime=0)).decode()
    return Markup('<script type="text/plain" id="{}">{}</script>').format(name, content)


def fragment(template: str, **values: Any) -> Markup:
    """For markup of a Section's own. `template` is a path within the package."""
    return Markup(_templates().get_template(template).render(values))


@functools.cache
def asset(path: str) -> str:
    return resources.files("burnish").joinpath(path).read_text(encoding="utf-8")


def _macro(name: str, *arguments: Any) -> Markup:
    return Markup(
        getattr(_templates().get_template("report/html/blocks.html.jinja").module, name)(*arguments)
    )


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals["badge"] = badge
    return templates
