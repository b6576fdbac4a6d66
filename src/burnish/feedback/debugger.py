"""The debugger channel: lint, the compilers' messages and compute-sanitizer, line by line."""

import re
from collections.abc import Iterator, Sequence

from burnish.core.feedback import Findings
from burnish.core.verdict import Verdict
from burnish.feedback.context import Context
from burnish.feedback.lint import lint
from burnish.feedback.listing import Listing, Unit
from burnish.feedback.parsers.compilers import Diagnostic, diagnostics
from burnish.feedback.sanitizer import Sanitized, sanitize
from burnish.feedback.tools import SANITIZER, Unavailable, find_tool

_MOST_MESSAGES = 8
_LONGEST_MESSAGE = 400
_CALL_S = 40.0
_SHORT_CALL_S = 20.0
"""For a Program that is correct, where a finding is unlikely, or that is known to hang."""
_DEVICE_FAULT = re.compile(
    r"\bCUDA\b|CUBLAS_|CUDNN_|illegal|misaligned|out of bounds|memory held|signal|error \d"
)


def debug(context: Context, source: str, verdict: Verdict) -> Findings:
    listing = Listing(context.problem, source)
    # The reference runs, so a name that it lacks is in dead code, which a Program may hold a copy of.
    inherited = {text for _, text in lint(context.problem.source)}
    faults = [_item(text, line, listing) for line, text in lint(source) if text not in inherited]
    sanitized, missing = Sanitized("", "", []), []
    if context.on_gpu and (listing.units or listing.triton_functions) and came_to_run(verdict):
        context.open_judge()
        call_s = _CALL_S if verdict.status in ("wrong", "failed") else _SHORT_CALL_S
        call_s = min(call_s, context.settings.program_timeout or call_s)
        try:
            sanitized = sanitize(
                context.crew, find_tool(SANITIZER), context.job(source, "check"), listing, call_s
            )
        except Unavailable as reason:
            missing.append(str(reason))
    messages = diagnostics(f"{verdict.log}\n{sanitized.build_log}")
    compilers = list(dict.fromkeys(_items(messages, listing, sanitized.compiled)))
    sections = {
        "Lint": "\n".join(faults[:_MOST_MESSAGES]),
        "compute-sanitizer, on the first call": sanitized.text,
        "Compilers": "\n".join(compilers[:_MOST_MESSAGES]),
    }
    return Findings(
        "\n\n".join(f"{title}\n{text}" for title, text in sections.items() if text), tuple(missing)
    )


def came_to_run(verdict: Verdict) -> bool:
    """Whether its kernels came to run. A build that fails, or a plain Python error, needs no sanitizer."""
    if verdict.status != "failed":
        return True
    if "out of memory" in verdict.reason:
        return False
    return all(message.severity != "error" for message in diagnostics(verdict.log)) and bool(
        _DEVICE_FAULT.search(verdict.reason)
    )


def _items(messages: Sequence[Diagnostic], listing: Listing, compiled: Sequence[Unit]) -> Iterator[str]:
    for message in messages:
        text = f"{message.severity}: {message.text[:_LONGEST_MESSAGE]}"
        if message.file:
            line = listing.place(message.file, message.line, compiled=compiled, echo="".join(message.echo))
            text += "" if line else f" (in {message.file.rpartition('/')[2]}, at its line {message.line})"
        elif message.echo:
            line = listing.find(message.echo, len(message.echo) - 1)
        else:
            line = listing.definition(message.kernel)
        if line or message.severity == "error":
            yield _item(text, line, listing)


def _item(text: str, line: int | None, listing: Listing) -> str:
    return f"- {text}\n    {listing.quote(line)}" if line and line <= len(listing.lines) else f"- {text}"
