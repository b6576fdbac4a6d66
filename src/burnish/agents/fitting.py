"""Holds a prompt to the token limit by shortening what it quotes. A template's own words are never cut."""

import re
from collections.abc import Iterable
from typing import Literal, Self

PROMPT_TOKENS = 48_000
"""The most that any prompt holds, as `estimated_tokens` counts. With a reply, that fits a context of 64K."""

Worth = Literal["aside", "example", "detail", "reference", "code"]

_CUTS: tuple[tuple[Worth, int], ...] = (
    ("aside", 0),
    ("example", 1000),
    ("detail", 1200),
    ("reference", 13_000),
    ("detail", 400),
    ("reference", 4000),
    ("code", 8000),
    ("detail", 60),
    ("example", 0),
    ("reference", 1000),
    ("code", 1000),
)
"""In order: the parts to shorten, the last of them first, and the tokens that each keeps."""
_TOKEN = re.compile(rb" ?(?:[A-Z]?[a-z]{1,4}|\S)|\s")
_FENCED = re.compile(r"((`{3,})\w*\n)(.*)(\n\2)", re.DOTALL)
_CODE = re.compile(r"`{3,}(?:python|cuda|cpp)\n")
_TOKENS_OF_A_GAP = 30


class Part(str):
    """What a template put in with `{{ }}`. Jinja passes that through `str`, which keeps this class."""

    worth: Worth

    def __str__(self) -> Self:
        return self


def part(value: object, worth: Worth | None = None) -> Part:
    """Unless the template says what it is worth, a block of source is code and all else is a detail."""
    if isinstance(value, Part) and worth is None:
        return value
    made = Part(value)
    made.worth = worth or ("code" if _CODE.match(made) else "detail")
    return made


def estimated_tokens(text: str) -> int:
    """Errs high: a token for every four letters of a word, and for each other byte but a space before one."""
    return len(_TOKEN.findall(text.encode(errors="replace")))


def fitted(pieces: Iterable[str]) -> str:
    """Joins a template's output, whose Parts are shortened as far as the limit demands."""
    texts = list(pieces)
    worths = [text.worth if isinstance(text, Part) else None for text in texts]
    sizes = [estimated_tokens(text) for text in texts]
    if sum(sizes) <= PROMPT_TOKENS:
        return "".join(texts)
    wholes = list(texts)
    for worth, least in _CUTS:
        for at in reversed(range(len(texts))):
            size = max(least, sizes[at] - (sum(sizes) - PROMPT_TOKENS))
            if worths[at] == worth and sizes[at] > max(size, 2 * _TOKENS_OF_A_GAP):
                texts[at] = _shortened(wholes[at], size)
                sizes[at] = estimated_tokens(texts[at])
    return "".join(texts)


def clipped(text: str, head: int, tail: int) -> str:
    """At most about `head` characters from the start and `tail` from the end."""
    if len(text) <= head + tail:
        return text
    start, end = text[:head], text[len(text) - tail :]
    start, end = start.rpartition("\n")[0] or start, end.partition("\n")[2] or end
    return f"{start}\n[{len(text) - len(start) - len(end):,} characters left out]\n{end}"


def _shortened(text: str, tokens: int) -> str:
    """Its two ends, inside its fence if it has one."""
    opening, body, closing = found.group(1, 3, 4) if (found := _FENCED.fullmatch(text)) else ("", text, "")
    if len(opening) > _TOKENS_OF_A_GAP:
        opening, body, closing = "", "[left out]", ""
    kept = min(len(body), 5 * tokens)
    while True:
        short = opening + clipped(body, kept // 2, kept // 2) + closing
        size = estimated_tokens(short)
        if size <= tokens or not kept:
            return short
        kept = int(kept * min(0.98, tokens / size))
