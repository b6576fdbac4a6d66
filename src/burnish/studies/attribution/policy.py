"""The feedback policy that a study's outcomes support, and its config file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

from burnish.core.attribution import OUTCOMES, Estimate, Family, Shown
from burnish.core.feedback import Channel
from burnish.core.settings import FeedbackPolicy, Use
from burnish.studies.attribution.findings import estimate, players_in, worth_of
from burnish.studies.attribution.games import banzhaf
from burnish.studies.intervals import resampled_means

POLICY = "policy.toml"
_ROUNDING = 1e-9


@dataclass(frozen=True)
class _Measured:
    use: Use
    gain: Estimate
    hurts_raw: bool
    """Without an entry a search shows it raw, however harmless its summary is."""


def policy_from(families: Sequence[Family], forms: Sequence[Shown]) -> FeedbackPolicy:
    statuses = [field.name for field in fields(FeedbackPolicy)]
    return FeedbackPolicy(**{s: _uses([x for x in families if x.status == s], forms, s) for s in statuses})


def policy_text(policy: FeedbackPolicy) -> str:
    lines = [
        "# Written by `burnish attribute`. Use it with: burnish optimize PROBLEM --llm SPEC --config FILE",
        "[feedback.policy]",
    ]
    for status, uses in vars(policy).items():
        if uses is None:
            lines.append(
                f"# {status}: no channel was shown to help or hurt, so the search keeps its own choice."
            )
        else:
            rows = [
                f'    {{ channel = "{x.channel}", form = "{x.form}", weight = {x.weight} }},' for x in uses
            ]
            lines += [f"{status} = [", *rows, "]"]
    return "\n".join(lines) + "\n"


def _uses(families: Sequence[Family], forms: Sequence[Shown], status: str) -> tuple[Use, ...] | None:
    measured = {channel: _measured(families, forms, channel) for channel in players_in(families)}
    signs = {found.gain.sign for found in measured.values()}
    if not (signs - {0} or any(found.hurts_raw for found in measured.values())):
        return None
    usual: tuple[Channel, ...] = ("analyzer", "profiler") if status == "correct" else ("debugger",)

    def stays(channel: Channel, gain: Estimate) -> bool:
        """Without evidence a usual channel stays, unless it gained nothing where another one did."""
        if channel == "notes" or gain.sign:
            return channel == "notes" or gain.sign > 0
        return channel in usual and (gain.value > 0 or 1 not in signs)

    ranked = sorted(measured.values(), key=lambda found: -found.gain.value)
    kept = [found.use for found in ranked if stays(found.use.channel, found.gain)]
    kept += [Use(channel) for channel in usual if channel not in measured]
    return tuple(sorted(kept, key=lambda use: -use.weight))


def _measured(families: Sequence[Family], forms: Sequence[Shown], channel: Channel) -> _Measured:
    """Over the Programs of which it had something to say, since only those prompts depend on the policy."""
    heard = [family for family in families if channel in family.channels]
    values = {
        form: [banzhaf(worth_of(x, form, _score), x.channels, channel) for x in heard] for form in forms
    }
    form = _better(values)
    means = resampled_means(values[form])
    weight = float((means > _ROUNDING).mean() + (abs(means) <= _ROUNDING).mean() / 2)
    gain = estimate(values[form])
    use = Use(channel, form, 0.5 if gain.low is None else round(weight, 2))
    return _Measured(use, gain, "raw" in values and estimate(values["raw"]).sign < 0)


def _better(values: Mapping[Shown, Sequence[float]]) -> Shown:
    """A summary costs a query, so it must be shown to gain more."""
    if len(values) == 1:
        return next(iter(values))
    extra = [summary - raw for summary, raw in zip(values["summary"], values["raw"], strict=True)]
    return "summary" if estimate(extra, -2.0, 2.0).sign > 0 else "raw"


def _score(rank: int) -> float:
    """The mean over the outcomes, so that a policy rests on one test a channel, not the best of four."""
    return rank / (len(OUTCOMES) - 1)
