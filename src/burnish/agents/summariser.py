"""The summariser sees one channel's raw report, and returns what of it matters."""

import dataclasses

from burnish.agents.fitting import clipped, fitted
from burnish.agents.prompts import fenced, templates
from burnish.core.feedback import Report
from burnish.core.query import Query, Reply
from burnish.llm.prose import whole_prose

_MOST_WORDS = 200
_LONGEST_SUMMARY = 4000
_READ_HEAD, _READ_TAIL = 20000, 4000


def query(query_id: str, report: Report) -> Query:
    """It depends on the report alone, so every prompt that shows that report shares one summary."""
    text = fenced(clipped(report.text, _READ_HEAD, _READ_TAIL), "text")
    pieces = (
        templates().get_template("summariser.md.jinja").generate(report=report, text=text, words=_MOST_WORDS)
    )
    return Query(query_id, "summariser", fitted(pieces))


def summary(reply: Reply) -> str | None:
    return whole_prose(reply, _LONGEST_SUMMARY)


def summarised(report: Report, reply: Reply) -> Report:
    """The report as it was, if the reply is no summary."""
    text = summary(reply)
    return dataclasses.replace(report, text=text, summarised=True) if text else report
