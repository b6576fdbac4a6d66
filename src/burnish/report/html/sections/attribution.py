"""Which feedback helped, in a Run's report and on the study's own page."""

from collections.abc import Iterator, Sequence
from functools import partial

from markupsafe import Markup

from burnish.core.attribution import Attribution, Estimate, Game, Group
from burnish.core.errors import UsageError
from burnish.report import units
from burnish.report.attribution import REACHES, contrast_rows, estimate_text, policy_lines, share_rows
from burnish.report.html import blocks, charts
from burnish.report.html.page import Section, render_page
from burnish.report.html.record import Record
from burnish.runs.attribution import read_attribution

_TITLE = "Which feedback helped"
_chart = partial(charts.intervals, mark=0.0, log=False, text="{:+z.2f}".format, tick="{:g}".format)


def section(record: Record) -> Section | None:
    try:
        study = read_attribution(record.folder)
    except UsageError as error:
        return Section("feedback", _TITLE, [blocks.note(str(error))])
    if study is None:
        return None
    content = _opening(study)
    for part in _parts(study):
        content += [blocks.heading(part.title), *part.blocks]
    return Section("feedback", _TITLE, content)


def study_page(study: Attribution) -> str:
    return render_page(_TITLE, _opening(study), _parts(study), kind="Burnish study", status=study.status)


def _opening(study: Attribution) -> list[Markup]:
    runs, chosen = units.counted(len(study.runs), "Run"), study.quote.chosen if study.quote else 0
    models = ", ".join(f"{role}: {name}" for role, name in study.models.items())
    rows = [("Models", models), ("Spent", units.spending(study.queries, study.cost_usd) or "nothing")]
    if study.environment:
        rows.append(("Device", units.hardware(study.environment)))
    if unusable := sum(family.unusable for family in study.families):
        rows.append(("Unusable replies", str(unusable)))
    return [
        blocks.paragraph(
            f"{len(study.families)} of {units.counted(chosen, 'Program')} from {runs} are studied. "
            f"Each gets {units.counted(study.samples, 'child', 'children')} for every subset of the "
            f"channels. A child is fast at {study.fast:g} times the reference's speed, and faster at that "
            "many times its parent's too."
            + " The study has not finished, and attribution.json says why."
            * (study.status != "done")
        ),
        blocks.facts(rows),
        *map(blocks.note, study.notes),
    ]


def _parts(study: Attribution) -> Iterator[Section]:
    if not study.groups:
        return
    whole = study.groups[0]
    yield Section("channels", "Channels", list(_channels(study.groups)))
    if whole.contrasts:
        header = ["Change in the share whose best child", *REACHES.values()]
        each = [
            block
            for group in study.groups[1:]
            for block in (blocks.note(_named(group)), blocks.table(header, contrast_rows(group)))
        ]
        everything = blocks.table(header, contrast_rows(whole))
        yield Section("controls", "Controls", [everything, blocks.folded("By generation and Verdict", *each)])
    yield Section("policy", "Policy", [*map(blocks.paragraph, policy_lines(study.policy))])


def _channels(groups: Sequence[Group]) -> Iterator[Markup]:
    yield blocks.note(
        "A Banzhaf value is what a channel adds, on average over the subsets without it, to the share of "
        "Programs whose best child reaches an outcome. Intervals are 95%, over Programs, and need three."
    )
    yield blocks.table(["Share of Programs whose best child", *REACHES.values()], share_rows(groups[0]))
    for outcome, reaches in REACHES.items():
        games = [game for game in groups[0].games if game.outcome == outcome]
        values = [x for game in games for x in game.banzhaf.values()]
        if len(shares := {x.value for game in games for x in game.shares.values()}) == 1 and not any(
            x.high for x in values
        ):
            yield blocks.paragraph(
                f"Whatever the feedback, the best child {reaches} for {shares.pop():.0%} of the Programs."
            )
            continue
        overall = [_dot(name, x, game.form) for game in games for name, x in game.banzhaf.items()]
        generations = [
            _dot(group.label, x, name)
            for group in groups
            for game in group.games
            if group.generation is not None and (game.form, game.outcome) == (games[0].form, outcome)
            for name, x in game.banzhaf.items()
        ]
        has_several = len({dot.label for dot in generations}) > 1
        yield blocks.beside(
            _headed(f"The best child {reaches}", overall),
            _headed(f"The same by generation, {games[0].form}", generations * has_several),
        )
        tables = (
            block
            for group in groups
            for block in (
                blocks.note(_named(group)),
                _table([x for x in group.games if x.outcome == outcome]),
            )
        )
        yield blocks.folded(f"All figures for “{reaches}”", *tables)


def _headed(title: str, dots: Sequence[charts.Estimate]) -> Markup:
    return blocks.titled(title, _chart(title, dots, "Banzhaf value"))


def _table(games: Sequence[Game]) -> Markup:
    measures = {
        "share with": "shares",
        "Banzhaf": "banzhaf",
        "Shapley": "shapley",
        "interaction": "interactions",
    }
    rows = [
        [f"{title} {name}", *(estimate_text(getattr(game, field)[name]) for game in games)]
        for title, field in measures.items()
        for name in getattr(games[0], field)
    ]
    return blocks.table(["", *(game.form for game in games)], rows, right=range(1, len(games) + 1))


def _dot(label: str, estimate: Estimate, series: str) -> charts.Estimate:
    return charts.Estimate(label, estimate.value, estimate.low, estimate.high, series)


def _named(group: Group) -> str:
    return f"{group.label[0].upper()}{group.label[1:]}: {group.programs}"
