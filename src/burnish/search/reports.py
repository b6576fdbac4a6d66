"""The feedback channels' reports on one Program, each in the form that the settings ask for."""

import hashlib
from collections.abc import Sequence

from burnish.agents import summariser
from burnish.core.feedback import CHANNELS, Channel, Report
from burnish.core.protocols import Lab
from burnish.core.settings import FeedbackSettings, Form
from burnish.core.verdict import Judged
from burnish.search.gathering import gathered


async def reports_on(
    lab: Lab, judged: Judged | None, channels: Sequence[Channel] = CHANNELS, reader: str = ""
) -> tuple[Report, ...]:
    """`judged` is None for the reference. A channel that is off, or has nothing to say, is left out.

    `reader` is the id of the Query that they are for. Once that is sent, no further summary is paid for.
    """
    forms = _forms(lab.settings.feedback, judged, channels)
    # All tools run before any summary is waited for, so a Run needs the device once, not once a channel.
    raw = await gathered(lab.report(channel, judged) for channel in forms)
    said = [report for report in raw if report and report.text.strip()]
    return tuple(await gathered(_in_form(lab, report, forms[report.channel], reader) for report in said))


def _forms(
    settings: FeedbackSettings, judged: Judged | None, usual: Sequence[Channel]
) -> dict[Channel, Form]:
    """In the prompt's order. No policy withholds a person's notes, which no study has seen."""
    forms: dict[Channel, Form] = {channel: getattr(settings, channel) for channel in usual}
    is_written = judged is not None and judged.program.origin in ("agent", "user")
    if judged and is_written and (uses := settings.policy.uses(judged.verdict.status)) is not None:
        forms = {use.channel: use.form for use in uses}
        forms.setdefault("notes", settings.notes)
    return {channel: form for channel, form in forms.items() if getattr(settings, channel) != "off"}


async def _in_form(lab: Lab, report: Report, form: Form, reader: str) -> Report:
    if form != "summary":
        return report
    query_id = summary_id(report)
    if reader and lab.has_asked(reader) and not lab.has_asked(query_id):
        return report
    return summariser.summarised(report, await lab.ask(summariser.query(query_id, report)))


def summary_id(report: Report) -> str:
    digest = hashlib.sha256(report.text.encode(errors="replace")).hexdigest()[:8]
    subject = "any" if report.channel == "notes" else report.program or "reference"
    return f"summary-{report.channel}-{subject}-{digest}"
