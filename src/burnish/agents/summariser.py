"""The summariser sees one channel's raw report, and returns what of it matters."""

import functools
from pathlib import Path

import jinja2

from burnish.agents.fitting import fitted, part
from burnish.agents.prompts import clipped, fenced
from burnish.core.feedback import Report
from burnish.core.query import Query, Reply
from burnish.llm.prose import answer

_MOST_WORDS = 200
_LONGEST_SUMMARY = 4000
_READ_HEAD, _READ_TAIL = 20000, 4000


def query(query_id: str, report: Report) -> Query:
    """It depends on the report alone, so every prompt that shows that report shares one summary."""
    text = fenced(clipped(report.text, _READ_HEAD, _READ_TAIL), "text")
    pieces = _template().generate(report=report, text=text, words=_MOST_WORDS)
    return Query(query_id, "summariser", fitted(pieces))


def summary(reply: Reply) -> str | None:
    """None if the reply has no words, ran out of tokens, or is too long to be a summary."""
    text = answer(reply.text).strip()
    has_words = any(character.isalpha() for character in text)
    return text if has_words and reply.finish_reason != "length" and len(text) <= _LONGEST_SUMMARY else None


@functools.cache
def _template() -> jinja2.Template:
    text = Path(__file__).with_name("summariser.md.jinja").read_text(encoding="utf-8")
    return jinja2.Template(
        text, undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True, finalize=part
    )
