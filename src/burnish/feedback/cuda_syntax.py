"""Enough of CUDA C++'s syntax to find functions and statements. Brackets need not balance."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_NOT_CODE = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)|\"(?:\\.|[^\"\\\n])*\"|'(?:\\.|[^'\\\n])'", re.DOTALL)
_BRACKETS = re.compile(r"[()\[\]{}]")
_QUALIFIER = re.compile(r"\b__(global|device)__\b")
_CALLED = re.compile(r"[;{}=]|(\w+)\s*(?:<[^(){};]*>\s*)?\(")
_BODY = re.compile(r"[\s\w]*\{")
_BLANK = re.compile(r"(?:\s|#[^\n]*)*")
_HEAD = re.compile(r"(?:for|while|switch|(if)(?:\s+constexpr)?)\s*\(")
_END = re.compile(r"[;(\[{}]")


@dataclass(frozen=True)
class Function:
    name: str
    is_kernel: bool
    at: int
    """Where its name stands."""
    parameters: str
    body: tuple[int, int]


def code_of(text: str) -> str:
    """With blanks for its comments and strings, so that every position stays. Inline PTX is kept."""

    def blank(found: re.Match[str]) -> str:
        if found[0].startswith('"') and re.search(r"\b(mma|wgmma|cp|bar|mbarrier)\.", found[0]):
            return re.sub(r"[^\w.]", " ", found[0])
        return re.sub(r"[^\n]", " ", found[0])

    return _NOT_CODE.sub(blank, text)


def functions(code: str) -> Iterator[Function]:
    for qualifier in _QUALIFIER.finditer(code):
        called = _CALLED.search(code, qualifier.end())
        while called and called[1] and re.fullmatch(r"__\w+__", called[1]):  # Such as __launch_bounds__.
            called = _CALLED.search(code, closed(code, called.end() - 1))
        if called and called[1] and (body := _BODY.match(code, end := closed(code, called.end() - 1))):
            span = body.end(), closed(code, body.end() - 1)
            yield Function(
                called[1], qualifier[1] == "global", called.start(), code[called.end() : end - 1], span
            )


def closed(code: str, opening: int) -> int:
    """The position after the bracket that closes the one at `opening`."""
    depth = 0
    for bracket in _BRACKETS.finditer(code, opening):
        depth += 1 if bracket[0] in "([{" else -1
        if depth <= 0:
            return bracket.end()
    return len(code)


def statement_end(code: str, at: int) -> int:
    at = _skip(code, at)
    if code.startswith("{", at):
        return closed(code, at)
    if head := _HEAD.match(code, at):
        end = statement_end(code, closed(code, head.end() - 1))
        has_else = head[1] and re.match(r"else\b", code[(after := _skip(code, end)) : after + 5])
        return statement_end(code, after + len("else")) if has_else else end
    while (found := _END.search(code, at)) and found[0] in "([{":
        at = closed(code, found.start())
    return found.end() if found else len(code)


def _skip(code: str, at: int) -> int:
    blank = _BLANK.match(code, at)
    return blank.end() if blank else at
