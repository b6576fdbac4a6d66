"""The variants' speedups against what they had spent."""

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from markupsafe import Markup

from burnish.report.html import charts
from burnish.report.html.canvas import COLORS, chart
from burnish.studies.comparison.results import Point

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def spend_charts(curves: Mapping[str, Sequence[Point]], *, in_dollars: bool) -> list[Markup]:
    """A line in a band for each. Where there are more variants than colours, several charts share a scale."""
    points = [point for line in curves.values() for point in line]
    heights = [y for point in points for y in vars(point.speedup).values() if y is not None]
    unit = "dollars" if in_dollars else "queries"

    def draw(names: Sequence[str], axes: "Axes") -> None:
        tick = "${:g}" if in_dollars else "{:g}"
        charts.scale(axes.xaxis, 0, max(point.spent for point in points), tick.format, whole=not in_dollars)
        charts.scale(axes.yaxis, min(heights), max(heights), charts.multiple, log=True)
        axes.set(xlabel=f"{unit} a Run", ylabel="geomean over eager")
        for name, tone in zip(names, charts.SERIES, strict=False):
            spent, found = [x.spent for x in curves[name]], [x.speedup for x in curves[name]]
            low, high = [x.low or x.ratio for x in found], [x.high or x.ratio for x in found]
            axes.fill_between(spent, low, high, step="post", color=COLORS[tone], alpha=0.13, linewidth=0)
            axes.step(spent, [x.ratio for x in found], where="post", color=COLORS[tone], linewidth=1.8)

    every, drawn = list(curves), []
    for start in range(0, len(every), len(charts.SERIES)):
        names = every[start : start + len(charts.SERIES)]
        # A variant with no line keeps its colour, so that the charts of both units agree.
        if legend := {name: tone for name, tone in zip(names, charts.SERIES, strict=False) if curves[name]}:
            title = f"Speedup against {unit}"
            drawn.append(chart(title, functools.partial(draw, names), height=250, left=60, legend=legend))
    return drawn
