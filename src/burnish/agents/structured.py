"""Reads the JSON object in a reply, forgiving what has only one meaning and naming what does not."""

import itertools
import json
import re
from dataclasses import dataclass
from typing import Any

from burnish.core.query import Reply
from burnish.llm.prose import answer

_MOST_STARTS = 200
_LONGEST_TEXT = 2000
_STRING_OR_TRAILING_COMMA = re.compile(r'("(?:\\.|[^"\\])*+"?)|,(?=\s*[}\]])', re.DOTALL)


class Malformed(ValueError):
    """The message is shown to the model that wrote the reply."""


@dataclass(frozen=True)
class Rejected:
    text: str
    cause: str


def object_in(reply: Reply, key: str) -> dict[str, Any]:
    """The last object that has `key`, wherever it stands. Its keys are in lower case."""
    text, found, fault = answer(reply.text), None, None
    read_to = 0
    for brace in itertools.islice(re.finditer(r"""\{\s*["']""", text), _MOST_STARTS):
        if brace.start() < read_to:
            continue
        try:
            tidy = _STRING_OR_TRAILING_COMMA.sub(lambda match: match[1] or " ", text[brace.start() :])
            data, length = json.JSONDecoder(strict=False).raw_decode(tidy)
        except (ValueError, RecursionError) as error:
            fault = fault or f"its JSON does not parse ({error})"
            continue
        if key in (data := lowered(data)):
            found, read_to = data, brace.start() + length
    if found is not None:
        return found
    if reply.finish_reason == "length":
        raise Malformed("it ran out of tokens, so be briefer")
    raise Malformed(fault or f'it holds no JSON object with the key "{key}"')


def lowered(data: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in data.items()}


def text_at(data: dict[str, Any], key: str, *, where: str = "", required: bool = False) -> str:
    """Models often give a list or an object where prose is asked for. It reads as well, so it is kept."""
    value = data.get(key)
    if isinstance(value, int | float):
        raise Malformed(f'"{key}"{where} must be text, not {json.dumps(value)}')
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = "; ".join(value)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) if value else ""
    # JSON escapes can spell characters that no file or database takes.
    text = text.encode(errors="replace").decode().replace("\0", "").strip()
    if required and not text:
        raise Malformed(f'"{key}"{where} is missing or empty')
    return text[:_LONGEST_TEXT]


def choice_at(data: dict[str, Any], key: str, choices: tuple[str, ...]) -> Any:
    word = text_at(data, key, required=True)
    if (choice := re.sub(r"[-_ ]bound$", "", word.lower())) not in choices:
        raise Malformed(f'"{key}" must be one of {", ".join(choices)}, not "{word[:60]}"')
    return choice
