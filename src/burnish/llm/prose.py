"""Reads the text of a reply: what is left without the reasoning, its code blocks, its list."""

import itertools
import json
import re
import textwrap
from dataclasses import dataclass

from burnish.core.query import Reply

_TAG = r"(?:think|thinking|thought|reasoning)"
_REASONING = re.compile(rf"^[ \t]*<({_TAG})>.*?(?:</\1>|\Z)", re.DOTALL | re.MULTILINE | re.IGNORECASE)
_REASONING_END = re.compile(rf"^[ \t]*</{_TAG}>|</{_TAG}>[ \t]*$", re.MULTILINE | re.IGNORECASE)
_FENCE = re.compile(r"(?P<fence>`{3,}|~{3,})[ \t]*(?P<language>[\w+#-]*)(?P<rest>.*)")
_NUMBERED = re.compile(r"^(?:#+ *)?(?:\*\*)?(?:idea +)?\d+[.):](?:\*\*)?\s+", re.MULTILINE | re.IGNORECASE)
_BULLETED = re.compile(r"^[-*\u2022] +", re.MULTILINE)
_MOST_JSON_STARTS = 50


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    closed: bool = True


def answer(text: str) -> str:
    """The text without its reasoning, which is full of abandoned drafts."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\0", "")
    text = _REASONING.sub("", text.encode(errors="replace").decode())
    # A chat template may open the tag itself, so that the reply only closes it.
    return _REASONING_END.split(text)[-1]


def whole_prose(reply: Reply, longest: int) -> str | None:
    """None if the reply has no words, ran out of tokens, or has more characters than `longest`."""
    text = answer(reply.text).strip()
    has_words = any(character.isalpha() for character in text)
    return text if has_words and reply.finish_reason != "length" and len(text) <= longest else None


def blocks(text: str) -> list[Block]:
    found: list[Block] = []
    lines = text.split("\n")
    at = 0
    while at < len(lines):
        opening = _opening(lines[at])
        at += 1
        if opening:
            body, closed, at = _body(lines, at, opening["fence"], _indent(lines[at - 1]))
            code = textwrap.dedent("\n".join(body)).strip("\n") + "\n"
            found.append(Block(opening["language"].lower(), code, closed))
    return found


def _opening(line: str) -> re.Match[str] | None:
    fence = _FENCE.search(line)
    if not fence or "`" in fence["rest"]:
        return None
    # After other words a fence must end its line, or it is only being talked about.
    return None if line[: fence.start()].strip() and fence["rest"].strip() else fence


def _body(lines: list[str], start: int, fence: str, indent: int) -> tuple[list[str], bool, int]:
    """A block's lines, whether it was closed, and the line at which to go on."""
    for at in range(start, len(lines)):
        line = lines[at].rstrip()
        if line.lstrip().startswith(fence):
            if _indent(line) > indent + 3:  # A fence in a docstring.
                continue
            if re.match(r"\w", line.lstrip().lstrip(fence[0])):  # The next block opens.
                return lines[start:at], False, at
            return lines[start:at], True, at + 1
        if fence[0] == "`" and line.endswith(fence) and line.count("`") == len(fence):
            return [*lines[start:at], line.removesuffix(fence)], True, at + 1
    return lines[start:], False, len(lines)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def items(text: str) -> list[str]:
    """The entries of a numbered list, else of a JSON list, else of bullets, wherever they stand."""
    text = textwrap.dedent(answer(text))
    entries = _NUMBERED.split(text)[1:] or _json_list(text) or _BULLETED.split(text)[1:]
    return list(dict.fromkeys(entry.strip() for entry in entries if entry.strip()))


def _json_list(text: str) -> list[str]:
    for bracket in itertools.islice(re.finditer(r'\[\s*["{]', text), _MOST_JSON_STARTS):
        try:
            entries, _ = json.JSONDecoder().raw_decode(text, bracket.start())
        except (ValueError, RecursionError):
            continue
        return [": ".join(map(str, e.values())) if isinstance(e, dict) else str(e) for e in entries]
    return []
