"""The kinds of chart that pages share. Each is empty where it has nothing to show, or no Matplotlib."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from markupsafe import Markup

from burnish.report import units
from burnish.report.html.blocks import Tone
from burnish.report.html.canvas import COLORS, chart, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

Format = Callable[[float], str]
SERIES: tuple[Tone, ...] = ("accent", "second", "third", "fourth", "muted")

_LETTER = 6.4
"""About how wide one is, in points."""
_LABEL_LETTERS, _BAR_LETTERS = 22, 46
_MOST_TICKS = 6


@dataclass(frozen=True)
class Estimate:
    label: str
    value: float
    low: float | None = None
    high: float | None = None
    series: str = ""
    """Estimates with one label stand together, and a legend tells their series apart."""
    tone: Tone | None = None


@dataclass(frozen=True)
class Bar:
    label: str
    value: float
    text: str
    tone: Tone = "accent"


def multiple(value: float) -> str:
    return f"{value:g}x"


def intervals(
    title: str,
    estimates: Sequence[Estimate],
    axis: str,
    *,
    mark: float | None = 1.0,
    log: bool = True,
    text: Format = units.times,
    tick: Format = multiple,
) -> Markup:
    """A dot with its interval for each, and a dashed line at `mark`. The defaults suit speedups."""

    def fits(value: float | None) -> bool:
        return value is not None and math.isfinite(value) and (value > 0 or not log)

    if not (shown := [one for one in estimates if fits(one.value)]):
        return Markup()
    names = dict.fromkeys(one.series for one in shown)
    tones = {name: SERIES[index % len(SERIES)] for index, name in enumerate(names)}
    groups: dict[str, list[Estimate]] = {}
    for one in shown:
        groups.setdefault(one.label, []).append(one)
    step, gap = (15, 11) if len(groups) < len(shown) else (0, 30 if len(shown) < 8 else 20)
    depth = sum(gap + step * len(group) for group in groups.values())

    def draw(axes: "Axes") -> None:
        ends = [x for one in shown for x in (one.value, one.low, one.high, mark) if x is not None and fits(x)]
        scale(axes.xaxis, min(ends), max(ends), tick, log=log)
        axes.set(ylim=(depth, 0), yticks=[], xlabel=printable(axis))
        if mark is not None:
            axes.axvline(mark, color=COLORS["muted"], linewidth=1, dashes=(3, 3))
        margin, top = axes.get_yaxis_transform(), 0
        for label, group in groups.items():
            middle = top + (gap + step * len(group)) / 2
            axes.text(-0.03, middle, _cut(label, _LABEL_LETTERS), transform=margin, ha="right", va="center")
            for index, one in enumerate(group):
                y = middle + step * (index - (len(group) - 1) / 2)
                color = COLORS[one.tone or tones[one.series]]
                if fits(one.low) and fits(one.high):
                    axes.plot([one.low or 0, one.high or 0], [y, y], "|-", color=color, linewidth=1.6, ms=9)
                axes.plot(one.value, y, "o", color=color, markersize=6)
                axes.text(1.03, y, text(one.value), transform=margin, va="center")
            top += gap + step * len(group)

    return chart(
        title,
        draw,
        height=depth + 46,
        left=12 + _LETTER * min(_LABEL_LETTERS, max(map(len, groups))),
        right=14 + _LETTER * max(len(text(one.value)) for one in shown),
        top=4,
        legend=tones if len(tones) > 1 else None,
    )


def bars(title: str, rows: Sequence[Bar], *, longest: float | None = None) -> Markup:
    """Each label stands above its bar, so it may be long. Charts with one `longest` share their scale."""
    if not rows:
        return Markup()

    def draw(axes: "Axes") -> None:
        end = longest or max(row.value for row in rows) or 1
        axes.set(xlim=(0, end), ylim=(len(rows), 0))
        axes.set_axis_off()
        for index, row in enumerate(rows):
            axes.text(0, index + 0.45, _cut(row.label, _BAR_LETTERS + 8 - len(row.text)))
            axes.text(end, index + 0.45, row.text, ha="right", color=COLORS["muted"])
            for value, color in ((end, "line"), (max(min(row.value, end), end / 400), row.tone)):
                axes.hlines(index + 0.7, 0, value, color=COLORS[color], linewidth=6)

    return chart(title, draw, height=31 * len(rows), left=0, right=0, top=0, bottom=0)


def staircases(
    title: str,
    series: Mapping[str, Sequence[tuple[float, float]]],
    x_axis: str,
    y_axis: str,
    *,
    x_tick: Format = "{:g}".format,
    y_tick: Format = multiple,
    whole_x: bool = False,
    dots: Sequence[tuple[float, float]] = (),
) -> Markup:
    """Each value holds until the next point. A dot marks the first, and each change. `dots` lie behind."""
    if not (points := [point for line in series.values() for point in line]):
        return Markup()
    tones = {name: SERIES[index % len(SERIES)] for index, name in enumerate(series)}

    def draw(axes: "Axes") -> None:
        xs, ys = zip(*points, *dots, strict=True)
        scale(axes.xaxis, min(xs), max(xs), x_tick, whole=whole_x)
        scale(axes.yaxis, min(ys), max(ys), y_tick)
        axes.set(xlabel=printable(x_axis), ylabel=printable(y_axis))
        axes.plot(
            [x for x, _ in dots], [y for _, y in dots], "o", color=COLORS["muted"], alpha=0.45, ms=3, mew=0
        )
        for name, line in series.items():
            changes = [i for i, (_, y) in enumerate(line) if not i or y != line[i - 1][1]]
            color = COLORS[tones[name]]
            axes.step(
                [x for x, _ in line],
                [y for _, y in line],
                "o-",
                where="post",
                color=color,
                ms=4.5,
                markevery=changes,
            )

    return chart(title, draw, left=60, legend=tones if len(tones) > 1 else None)


def scale(
    axis: "Axis", low: float, high: float, tick: Format, *, log: bool = False, whole: bool = False
) -> None:
    """Gives an axis limits a little beyond these, a grid, and few enough ticks for a phone."""
    from matplotlib import ticker

    name = "x" if axis is axis.axes.xaxis else "y"
    if log:
        room = max((high / low) ** 0.06, 1.02)
        low, high = low / room, high * room
    else:
        room = 0.05 * (high - low or abs(high) or 1)
        low, high = low - room, high + room
    axis.axes.set(**{f"{name}scale": "log" if log else "linear", f"{name}lim": (low, high)})
    evenly = ticker.MaxNLocator(_MOST_TICKS - 1, steps=[1, 2, 5, 10], integer=whole).tick_values(low, high)
    ticks = [x for x in (_round_numbers(low, high) if log and high > 8 * low else evenly) if low <= x <= high]
    axis.set_minor_locator(ticker.NullLocator())
    axis.set_ticks(ticks, [tick(round(x, 12) + 0.0 if abs(x) > 1e-6 or not log else x) for x in ticks])
    axis.grid(True)


def _round_numbers(low: float, high: float) -> list[float]:
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for digits in ((1, 2, 5), (1, 3), (1,)):
        found = [x for decade in decades for digit in digits if low <= (x := digit * 10.0**decade) <= high]
        if len(found) <= _MOST_TICKS:
            break
    return found[:: math.ceil(len(found) / _MOST_TICKS)]


def _cut(label: str, letters: int) -> str:
    label = printable(label)
    return label if len(label) <= letters else label[: letters - 1] + "…"
