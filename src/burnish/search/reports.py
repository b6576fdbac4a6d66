"""The feedback channels' reports on one Program, each in the form that the settings ask for."""

import dataclasses
import hashlib
from collections.abc import Sequence

from burnish.agents import summariser
from burnish.core.feedback import CHANNELS, Channel, Report
from burnish.core.protocols import Lab
from burnish.core.verdict import Judged
from burnish.search.gathering import gathered


async def reports_on(
    lab: Lab, judged: Judged | None, channels: Sequence[Channel] = CHANNELS, reader: str = ""
) -> tuple[Report, ...]:
    """`judged` is None for the reference. A channel that is off, or has nothing to say, is left out.

    `reader` is the id of the Query that they are for. Once that is sent, no further summary is paid for.
    """
    wanted = [channel for channel in channels if getattr(lab.settings.feedback, channel) != "off"]
    # All tools run before any summary is waited for, so a Run needs the device once, not once a channel.
    raw = await gathered(lab.report(channel, judged) for channel in wanted)
    return tuple(
        await gathered(_in_form(lab, report, reader) for report in raw if report and report.text.strip())
    )


async def _in_form(lab: Lab, report: Report, reader: str) -> Report:
    if getattr(lab.settings.feedback, report.channel) != "summary":
        return report
    digest = hashlib.sha256(report.text.encode(errors="replace")).hexdigest()[:8]
    subject = "any" if report.channel == "notes" else report.program or "reference"
    query_id = f"summary-{report.channel}-{subject}-{digest}"
    if reader and lab.has_asked(reader) and not lab.has_asked(query_id):
        return report
    summary = summariser.summary(await lab.ask(summariser.query(query_id, report)))
    return dataclasses.replace(report, text=summary, summarised=True) if summary else report
