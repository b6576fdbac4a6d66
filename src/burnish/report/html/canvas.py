"""Matplotlib's drawing as inline SVG that takes the page's font and colours, in light and in dark."""

import functools
import importlib
import io
import re
import threading
import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, get_args
from xml.etree import ElementTree

from markupsafe import Markup

from burnish.report.html.blocks import Tone, fragment

if TYPE_CHECKING:
    from matplotlib.axes import Axes

WIDTH = 380
"""In points, which the page shows as 0.85 pixels on a phone and 1.2 on a wide screen."""
FONT_SIZE = 12
COLORS = {name: f"#0102{index:02x}" for index, name in enumerate([*get_args(Tone), "ink", "line", "card"])}
"""Stand-ins to draw with. Each becomes a class, whose colour the style sheet sets."""

_NAMES = {color: name for name, color in COLORS.items()}
_SETTINGS: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": FONT_SIZE,
    "text.color": COLORS["ink"],
    "axes.labelcolor": COLORS["muted"],
    "axes.labelsize": FONT_SIZE - 0.5,
    "axes.edgecolor": COLORS["line"],
    "axes.facecolor": "none",
    "axes.axisbelow": True,
    "axes.unicode_minus": False,
    "grid.color": COLORS["line"],
    **{f"axes.spines.{side}": False for side in ("top", "right", "left")},
    **{f"{axis}tick.labelcolor": COLORS["muted"] for axis in "xy"},
    **{f"{axis}tick.labelsize": FONT_SIZE - 0.5 for axis in "xy"},
    **{f"{axis}tick.{kind}.size": 0 for axis in "xy" for kind in ("major", "minor")},
    **{f"{axis}tick.major.pad": 5 for axis in "xy"},
}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_HREF = "{http://www.w3.org/1999/xlink}href"
_drawing = threading.Lock()
"""Matplotlib's settings are global, and a bench writes reports from several threads."""


@functools.cache
def absence() -> str:
    """Why there are no charts, and how to get them. Empty if there are."""
    try:
        importlib.import_module("matplotlib.figure")
    except (ImportError, ValueError, OSError) as error:  # It also refuses a bad MPLBACKEND, or a full disk.
        return (
            f"This page has no charts, because Matplotlib did not load ({type(error).__name__}). "
            "Run `pip install matplotlib`, and write the page again."
        )
    return ""


def chart(
    title: str,
    draw: Callable[["Axes"], None],
    *,
    height: float = 220,
    left: float = 48,
    right: float = 14,
    top: float = 10,
    bottom: float = 42,
    legend: Mapping[str, Tone] | None = None,
) -> Markup:
    """Empty without Matplotlib. `title` is for screen readers, and the margins are in points.

    `draw` uses `COLORS` and keeps within the axes' limits, since nothing is clipped.
    """
    if absence():
        return Markup()
    import matplotlib
    from matplotlib.backends.backend_svg import FigureCanvasSVG
    from matplotlib.figure import Figure

    defaults: dict[Any, Any] = {k: v for k, v in dict.items(matplotlib.rcParamsDefault) if k != "backend"}
    text = io.StringIO()
    with _drawing, matplotlib.rc_context(defaults | _SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # The browser sets the text.
        figure = Figure((WIDTH / 72, height / 72), frameon=False)
        box = left / WIDTH, bottom / height, 1 - (left + right) / WIDTH, 1 - (top + bottom) / height
        draw(figure.add_axes(box))
        FigureCanvasSVG(figure).print_svg(text)
    return fragment("report/html/chart.html.jinja", svg=_inline(text.getvalue(), title), legend=legend)


def printable(text: str) -> str:
    """Matplotlib cannot measure a lone surrogate, and breaks a label at each newline."""
    return " ".join(_NOT_XML.sub(" ", text).split())


def _inline(document: str, title: str) -> Markup:
    """It has no ids, which would clash between charts, and no styles, which the page's policy forbids."""
    root = ElementTree.fromstring(_NOT_XML.sub(" ", document))
    shapes = {f"#{shape.get('id')}": shape for shape in root.iter() if shape.get("id")}
    svg = ElementTree.Element("svg", {"viewBox": root.attrib["viewBox"], "role": "img", "aria-label": title})
    _flatten(root, svg, shapes)
    return Markup(ElementTree.tostring(svg, encoding="unicode"))


def _flatten(
    source: ElementTree.Element, target: ElementTree.Element, shapes: Mapping[str, ElementTree.Element]
) -> None:
    for element in source:
        tag, given = element.tag.rpartition("}")[2], dict(element.attrib)
        if tag == "use":
            marker = shapes[given.pop(_HREF)]
            tag, given["d"] = "path", marker.attrib["d"]
            given["transform"] = f"translate({given.pop('x', 0)} {given.pop('y', 0)})"
        if tag == "g":
            attributes = _presentation(given)
            _flatten(
                element, ElementTree.SubElement(target, tag, attributes) if attributes else target, shapes
            )
        elif tag in ("path", "text"):
            ElementTree.SubElement(target, tag, _presentation(given)).text = element.text


def _presentation(given: dict[str, str]) -> dict[str, str]:
    declared = (part.partition(":") for part in given.pop("style", "").split(";") if part.strip())
    found = given | {name.strip(): value.strip() for name, _, value in declared}
    if size := re.search(r"[\d.]+px", found.pop("font", "")):  # Before Matplotlib 3.10.
        found["font-size"] = size[0]
    if "d" in found:
        found["d"] = " ".join(re.sub(r"(\.\d\d)\d+", r"\1", found["d"]).split())
    if classes := [f"{x}-{_NAMES[found.pop(x)]}" for x in ("fill", "stroke") if found.get(x) in _NAMES]:
        found["class"] = " ".join(classes)
    return {name: value for name, value in found.items() if name not in ("id", "clip-path", "font-family")}
