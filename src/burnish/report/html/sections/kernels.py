"""Time by kernel, before and after, against the roofline."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from markupsafe import Markup

from burnish.core.profile import Roofline, Survey, Timeline
from burnish.core.verdict import Verdict
from burnish.report import units
from burnish.report.html import blocks, charts
from burnish.report.html.canvas import COLORS, chart
from burnish.report.html.page import Section
from burnish.report.html.record import Record
from burnish.report.html.views import tables_of
from burnish.report.profile import BOUNDS, kernel_table, roofline_table, short_name, timeline_facts

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BARS, _ROWS = 8, 60
_TONES: dict[str, blocks.Tone] = {"reference": "second", "model.py": "accent"}
_NAMES = {"reference": "The reference", "model.py": "model.py"}


def section(record: Record) -> Section | None:
    result, verdict = record.result, record.result.verdict
    if verdict is None or verdict.time_ms is None:
        return None
    unmeasured = "The Run holds no profile." if record.is_finished else "A Run is profiled when it finishes."
    survey = record.survey or Survey(missing=(unmeasured,))
    unit = "op" if result.environment and not result.environment.on_gpu else "kernel"
    times_ms = {"reference": verdict.time_ms}
    if result.origin != "reference":
        eager = verdict.baselines.get("eager")
        times_ms = ({"reference": eager.time_ms} if eager else {}) | {"model.py": verdict.time_ms}
    both = {"reference": survey.before, "model.py": survey.after}
    timelines = {name: timeline for name, timeline in both.items() if timeline and name in times_ms}
    shown = [*_roofline(survey, times_ms), *_timelines(timelines, times_ms, unit)]
    if not timelines:
        shown += _shares(verdict, unit)
    if survey.missing:
        why = f"{' '.join(survey.missing)} To measure it, run " + blocks.code("burnish profile RUN RUN") + "."
        shown.insert(0, blocks.paragraph(why))
    return Section("kernels", f"Time by {unit}", shown)


def _roofline(survey: Survey, times_ms: dict[str, float]) -> list[Markup]:
    if not (survey.work and survey.peaks):
        return []
    roofline = Roofline.of(survey.work, survey.peaks, times_ms.get("model.py") or times_ms["reference"])
    floor_ms = roofline.floor_ms
    text = f"The floor for one call is {units.milliseconds(floor_ms)}, set by {BOUNDS[roofline.bound]}."
    for name, time_ms in times_ms.items():
        text += f" {_NAMES[name]} takes {units.times(time_ms / floor_ms)} as long."
    if roofline.distance < 1:
        text += (
            " Below the floor, a call does less than the reference's work, or reads only some of its weights."
        )
    if survey.work.operations is None:
        text += " The operations could not be counted, so the floor leaves them out."
    bars = [charts.Bar(name, ms, units.milliseconds(ms), _TONES[name]) for name, ms in times_ms.items()]
    bars.append(charts.Bar("floor", floor_ms, units.milliseconds(floor_ms), "muted"))
    return [
        blocks.paragraph(text),
        blocks.beside(
            _roof(roofline, times_ms),
            [
                charts.bars("The time of one call, and its floor", bars),
                tables_of(roofline_table(roofline), 4),
            ],
        ),
    ]


def _roof(roofline: Roofline, times_ms: dict[str, float]) -> Markup:
    operations, moved, peaks = roofline.work.operations, roofline.work.least_bytes, roofline.peaks
    if not (operations and moved):
        return Markup()
    intensity, ridge = operations / moved, peaks.operations_per_s / peaks.bytes_per_s
    rates = {name: 1e3 * operations / ms for name, ms in times_ms.items()}
    left, right = min(intensity, ridge) / 8, max(intensity, ridge) * 8
    roof = [left * peaks.bytes_per_s, peaks.operations_per_s, peaks.operations_per_s]

    def draw(axes: "Axes") -> None:
        heights = [*roof, *rates.values()]
        charts.scale(axes.xaxis, left, right, "{:g}".format, log=True)
        charts.scale(axes.yaxis, min(heights), max(heights), _prefixed, log=True)
        axes.set(xlabel="operations a byte", ylabel="operations a second")
        axes.plot([left, ridge, right], roof, color=COLORS["muted"], linewidth=1.6)
        reach = [min(rates.values()), min(peaks.operations_per_s, intensity * peaks.bytes_per_s)]
        axes.plot([intensity] * 2, reach, color=COLORS["muted"], linewidth=1, dashes=(3, 3))
        for name, rate in rates.items():
            axes.plot(intensity, rate, "o", color=COLORS[_TONES[name]], markersize=7)

    legend: dict[str, blocks.Tone] = {**{name: _TONES[name] for name in rates}, "roofline": "muted"}
    return chart("The roofline, with a call before and after", draw, height=210, left=62, legend=legend)


def _prefixed(value: float) -> str:
    return units.metric(value, "").replace(".0 ", " ")


def _timelines(timelines: dict[str, Timeline], times_ms: dict[str, float], unit: str) -> list[Markup]:
    if not timelines:
        return []
    found = {name: _bars(timeline, _TONES[name]) for name, timeline in timelines.items()}
    if unit == "op":
        for name, timeline in timelines.items():
            idle_ms = timeline.idle_ms
            found[name].append(charts.Bar("outside ops", idle_ms, units.milliseconds(idle_ms), "muted"))
    longest = max((bar.value for bars in found.values() for bar in bars), default=None)
    columns = []
    for name, timeline in timelines.items():
        count = units.counted(sum(row.count for row in timeline.kernels), unit)
        title = (
            "model.py, after" if name == "model.py" else "The reference" + ", before" * (len(times_ms) > 1)
        )
        drawn = charts.bars(f"{title}: time by {unit}", found[name], longest=longest)
        table = tables_of(kernel_table(timeline.kernels, unit, _ROWS))
        facts = blocks.facts(timeline_facts(timeline, times_ms[name], unit))
        took = units.milliseconds(timeline.traced_ms if unit == "op" else timeline.busy_ms)
        columns.append(
            [
                blocks.heading(f"{title}: {took}, {count}"),
                *([drawn, blocks.folded("The whole trace", facts, table)] if drawn else [table, facts]),
            ]
        )
    how = "One call under the profiler, which slows the host."
    how += " Python, a Program's own C++ and Inductor's loops are outside ops." * (unit == "op")
    return [blocks.beside(*columns), blocks.note(how + " Both charts have one scale." * (len(columns) > 1))]


def _bars(timeline: Timeline, tone: blocks.Tone) -> list[charts.Bar]:
    bars = [
        charts.Bar(
            short_name(row.name), row.time_ms, f"{units.milliseconds(row.time_ms)} in {row.count}", tone
        )
        for row in timeline.kernels[:_BARS]
    ]
    if rest := timeline.kernels[_BARS:]:
        time_ms, count = sum(row.time_ms for row in rest), sum(row.count for row in rest)
        bars.append(
            charts.Bar(f"{len(rest)} more", time_ms, f"{units.milliseconds(time_ms)} in {count}", "muted")
        )
    return bars


def _shares(verdict: Verdict, unit: str) -> Sequence[Markup]:
    """What the judge saw of the winner, which has no times."""
    rows = [(short_name(row.name), str(row.count), f"{row.share:.1%}") for row in verdict.kernels[:_ROWS]]
    return [blocks.table((f"{unit} of model.py", "count", "share"), rows, right=(1, 2))]
