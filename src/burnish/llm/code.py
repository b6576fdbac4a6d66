"""Finds the Program in a reply. Whether it is any good is for the judge to say."""

import builtins
import re
import symtable
import warnings
from dataclasses import dataclass

from burnish.core.query import Reply
from burnish.llm.prose import Block, answer, blocks

_PYTHON = ("python", "python3", "py", "triton", "")
_DEFINES_MODEL = re.compile(r"^(?:class ModelNew\b|def ModelNew\b|ModelNew *=)", re.MULTILINE)
_CODE_START = re.compile(r"^(?:import \w|from [\w.]+ import |class \w+[(:]|def \w+\(|@\w)", re.MULTILINE)
_ELISION = re.compile(
    r"^[ \t]*(?:\.\.\.[ \t]*(?:#.*)?$|(?:#|//)[ \t(\[]*+(?:\.\.\.|\u2026|(?:the )?rest of"
    r"|same as (?:before|above)|.*\b(?:remains? (?:the same|unchanged)|omitted|as before)\b))",
    re.MULTILINE | re.IGNORECASE,
)
_MOST_TRAILING_PARAGRAPHS = 20
_CUDA_START = re.compile(
    r"^(?://|/\*|#(?:include|define|pragma|if)|template\b|extern \"|namespace \w|(?:static )?__\w+__"
    r"|constexpr |const int |typedef |using \w+ |struct \w)",
    re.MULTILINE,
)
_LAUNCH_LINE = re.compile(r"//+[ \t]*launch[ \t]*:[^`\n]*=[^`\n]*", re.IGNORECASE)


@dataclass(frozen=True)
class Code:
    source: str
    cut_off: bool = False
    """The reply reached its token limit inside the code."""
    elided: bool = False
    """It seems to stand for some code with a comment or `...`."""


def find_code(reply: Reply, reference: str = "") -> Code | None:
    """The last whole `ModelNew`, after whatever it uses of the earlier blocks and of `reference`."""
    candidates = _candidates(answer(reply.text))
    if not candidates:
        return None
    at = max(range(len(candidates)), key=lambda at: (_merit(candidates[at]), at))
    source = candidates[at].text
    for earlier in reversed(candidates[:at]):
        source = _supplied(source, earlier.text)
    return Code(
        _supplied(source, reference),
        cut_off=reply.finish_reason == "length" and not candidates[at].closed,
        elided=bool(_ELISION.search(source)),
    )


def find_cuda(reply: Reply, kernel: str) -> Code | None:
    """The last whole block with that kernel, or else with any. A launch line may stand outside it."""
    text, name = answer(reply.text), kernel.partition("<")[0].rpartition(":")[2]
    defines = re.compile(rf"__global__[^;{{}}]*\b{re.escape(name)}\s*[(<]")
    fenced = blocks(text)
    candidates = [block for block in fenced if "__global__" in block.text]
    if not fenced and "__global__" in text and (start := _CUDA_START.search(text)):
        code = text[start.start() :]
        candidates = [Block("", code[: code.rfind("}") + 1 or None] + "\n", closed=False)]
    if not candidates:
        return None

    def merit(block: Block) -> tuple[bool, ...]:
        is_whole = block.closed or block.text.count("{") == block.text.count("}")
        outline = _ELISION.search(block.text) and len(block.text.splitlines()) < 15
        return bool(defines.search(block.text)), is_whole, not outline

    best = max(reversed(candidates), key=merit)
    source, outside = best.text, text
    for block in candidates:
        outside = outside.replace(block.text.strip(), "")
    if not _LAUNCH_LINE.search(source) and (lines := _LAUNCH_LINE.findall(outside)):
        source = f"{lines[-1].rstrip()}\n{source}"
    cut_off = reply.finish_reason == "length" and not best.closed
    return Code(source, cut_off=cut_off, elided=bool(_ELISION.search(source)))


def without_reference(source: str, reference: str) -> str:
    """A Program less its copy of the reference, which every prompt shows anyway."""
    if not reference.strip() or reference.strip() not in source:
        return source
    return source.replace(reference.strip(), "", 1).lstrip("\n")


def _candidates(text: str) -> list[Block]:
    if _DEFINES_MODEL.search(text) and _scope(text):
        return [Block("", text.strip("\n") + "\n", closed=False)]
    fenced = [
        block
        for block in blocks(text)
        if _DEFINES_MODEL.search(block.text)
        or (block.language in _PYTHON and (_CODE_START.search(block.text) or _binds_names(block.text)))
    ]
    if any(_DEFINES_MODEL.search(block.text) for block in fenced) or not _DEFINES_MODEL.search(text):
        return fenced
    return [Block("", _unfenced(text), closed=False)]


def _unfenced(text: str) -> str:
    """From the first line of code on, less the closing remarks."""
    start = _CODE_START.search(text)
    code = whole = text[start.start() if start else 0 :].partition("\n```")[0].rstrip()
    for _ in range(_MOST_TRAILING_PARAGRAPHS):
        if _scope(code):
            return code + "\n"
        code, _, dropped = code.rpartition("\n\n")
        if dropped.startswith((" ", "\t")) or _CODE_START.search(dropped):
            break
    return whole + "\n"


def _merit(block: Block) -> tuple[int, ...]:
    if not _DEFINES_MODEL.search(block.text):
        return (0, len(block.text))
    # Only an outline yields to an earlier block: one that is broken is still the model's last word.
    outline = _ELISION.search(block.text) and len(block.text.splitlines()) < 15
    return (1, block.closed or bool(_scope(block.text)), not outline)


def _supplied(source: str, other: str) -> str:
    """`source`, after `other` if that defines a name which `source` uses and lacks."""
    scope, offered = _scope(source), _scope(other)
    if not scope or not offered or not _missing(scope) & _bound(offered):
        return source
    future = re.compile(r"^from __future__ import [\w, ]+\n", re.MULTILINE)
    joined = "".join(future.findall(source)) + other.rstrip() + "\n\n\n" + future.sub("", source).lstrip("\n")
    return joined if _scope(joined) else source


def _scope(source: str) -> symtable.SymbolTable | None:
    """None for source that is not Python."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return symtable.symtable(source, "reply", "exec")
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def _binds_names(source: str) -> bool:
    scope = _scope(source)
    return bool(scope and _bound(scope))


def _bound(scope: symtable.SymbolTable) -> set[str]:
    return {s.get_name() for s in scope.get_symbols() if s.is_assigned() or s.is_imported()}


def _missing(module: symtable.SymbolTable) -> set[str]:
    used: set[str] = set()
    scopes = [module]
    while scopes:
        scope = scopes.pop()
        used |= {s.get_name() for s in scope.get_symbols() if s.is_referenced() and s.is_global()}
        scopes += scope.get_children()
    return used - _bound(module) - set(dir(builtins))
