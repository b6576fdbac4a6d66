"""Reads the messages of NVRTC, nvcc and its host compiler, ptxas and Triton out of a log."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_CUDA = re.compile(
    r"(?P<file>[\w./+<>-]+)\((?P<line>\d+)\): (?:catastrophic )?(?P<severity>error|warning)"
    r"(?: #\S+)?: (?P<text>.*)"
)
_HOST = re.compile(
    r"(?P<file>[\w./+-]+)\"?:(?P<line>\d+):\d+\)?: (?:fatal )?(?P<severity>error|warning): (?P<text>.*)"
)
_PTXAS = re.compile(r"\bptxas (?:.*?, line \d+; )?(?P<severity>error|fatal|warning) *: (?P<text>.*)")
_TRITON = re.compile(
    r"CompilationError: at \d+:\d+:|(?:Unsupported\w+|CompileTimeAssertionFailure): at \d+:\d+:"
)
_CARET = re.compile(r"\s*\^\s*")
_SPILLS = re.compile(
    r"Function properties for (\S+)\n.*?(\d+) bytes stack frame, (\d+) bytes spill stores, "
    r"(\d+) bytes spill loads(?:\n.*Used (\d+) registers)?"
)
_TRITON_SPILLS = re.compile(r"Triton kernel '(\w+)': (\d+) registers, (\d+) bytes local memory")
_LONGEST_ECHO = 40
"""Lines between a message and its caret."""


@dataclass(frozen=True)
class Diagnostic:
    severity: str
    text: str
    file: str = ""
    line: int = 0
    echo: tuple[str, ...] = ()
    """Source that the compiler printed, which ends with the line that it means."""
    kernel: str = ""
    """Maybe mangled. Given where the compiler names no line."""


def diagnostics(log: str) -> list[Diagnostic]:
    """Each once, errors first."""
    lines = log.split("\n")
    found = [*filter(None, (_at(lines, index) for index in range(len(lines)))), *_spills(log)]
    # An exception's message may repeat a diagnostic, without its echo.
    distinct = {
        (d.text, d.line, d.echo if not d.file else (), d.kernel): d
        for d in sorted(found, key=lambda d: bool(d.echo))
    }
    return sorted(distinct.values(), key=lambda diagnostic: diagnostic.severity != "error")


def _at(lines: list[str], index: int) -> Diagnostic | None:
    line, after = lines[index][:2000], lines[index + 1 : index + _LONGEST_ECHO]
    caret = next((at for at, text in enumerate(after) if _CARET.fullmatch(text)), None)
    if found := _CUDA.search(line):
        details = [text.strip() for text in after[: max(0, (caret or 0) - 1)]]
        is_ours = bool(caret) and not any(not text or _CUDA.search(text) for text in details)
        echo = (after[caret - 1],) if caret and is_ours else ()
        text = "; ".join([found["text"].strip(), *details[: 2 * is_ours]])
        return Diagnostic(found["severity"], text, found["file"], int(found["line"]), echo)
    if found := _HOST.search(line):
        echoed = re.fullmatch(r"\s*\d+ \|(.*)", after[0]) if after else None
        echo = (echoed[1],) if echoed else ()
        return Diagnostic(found["severity"], found["text"].strip(), found["file"], int(found["line"]), echo)
    if (found := _PTXAS.search(line)) and "aborted due to errors" not in line:
        kernel = re.search(r"function '(\w+)'", found["text"])
        severity = "warning" if found["severity"] == "warning" else "error"
        return Diagnostic(severity, f"ptxas: {found['text'].strip()}", kernel=kernel[1] if kernel else "")
    if _TRITON.search(line) and caret:
        cause = "".join(after[caret + 1 : caret + 2]).strip() or _cause_before(lines[:index])
        return Diagnostic("error", f"Triton: {cause}", echo=tuple(after[:caret]))
    return None


def _cause_before(lines: list[str]) -> str:
    """For an error in a built-in or a called function, Triton chains the exception that says why."""
    causes = (line for line in reversed(lines) if re.match(r"[\w.]*(Error|Exception): (?!at \d)", line))
    return next(causes, "it cannot compile this call")


def _spills(log: str) -> Iterator[Diagnostic]:
    for kernel, stack, stores, loads, registers in _SPILLS.findall(log):
        if int(stores):
            at = f" at {registers} registers" if registers else ""
            text = f"ptxas: registers spill{at}: {stores} bytes of stores and {loads} of loads a thread"
            yield Diagnostic("warning", text, kernel=kernel)
        elif int(stack):
            yield Diagnostic("warning", f"ptxas: {stack} bytes a thread lie in local memory", kernel=kernel)
    for kernel, registers, local in _TRITON_SPILLS.findall(log):
        if int(local):
            text = f"Triton: a configuration spills {local} bytes a thread, at {registers} registers"
            yield Diagnostic("warning", text, kernel=kernel)
