"""A Program as its author sees it, and the way from a compiled line back to one of its own."""

import ast
import difflib
import functools
import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from burnish.core.problem import Problem
from burnish.core.syntax import parse
from burnish.feedback.cuda_syntax import code_of, functions
from burnish.problems.cuda import shipped_files
from burnish.problems.cuda.sources import CU

PROGRAM_FILE = "program.py"
"""What a Program's file is called wherever it runs."""
_DEVICE_CODE = re.compile(r"\b__(global|device)__\b")
_NEIGHBOURS = (*range(-12, 0), *range(1, 13))
_LEAST_LIKENESS = 0.6
_SHORT_LINE = 8
_LONGEST_QUOTE = 200


@dataclass(frozen=True)
class Unit:
    """CUDA source as a compiler got it, or as a string literal holds it."""

    text: str
    name: str = ""


class Listing:
    def __init__(self, problem: Problem, source: str) -> None:
        self.tree = _parsed(source)
        kernel = shipped_files(source).get(CU) if problem.kind == "cuda" and self.tree else None
        self.is_cuda = kernel is not None
        """Whether the author wrote a `.cu` file. The Python around it is then Burnish's."""
        self.text = source if kernel is None else kernel
        self.lines = re.split(r"\r\n|\r|\n", self.text)

    @functools.cached_property
    def units(self) -> list[Unit]:
        if self.is_cuda:
            return [Unit(self.text)]
        texts, nodes = [], [self.tree] if self.tree else []
        while nodes:
            match node := nodes.pop():
                case ast.Constant(str(text)):
                    is_template = "{{" in text and not re.search(r"\)\s*\{(?!\{)", text)
                    texts.append(_filled(text) if is_template else text)
                case ast.JoinedStr(parts):
                    texts.append("".join(map(_part, parts)))
                case _:
                    nodes += reversed(list(ast.iter_child_nodes(node)))  # type: ignore[arg-type]
        return [Unit(text) for text in texts if _DEVICE_CODE.search(text)]

    @functools.cached_property
    def triton_functions(self) -> list[ast.FunctionDef]:
        nodes = ast.walk(self.tree) if self.tree and not self.is_cuda else ()
        functions = [node for node in nodes if isinstance(node, ast.FunctionDef)]
        jitted = [
            f for f in functions if any(re.match(r"(\w+\.)?jit\b", ast.unparse(d)) for d in f.decorator_list)
        ]
        return sorted(jitted, key=lambda function: function.lineno)

    def quote(self, line: int) -> str:
        return f"line {line}: {self.lines[line - 1].strip()[:_LONGEST_QUOTE]}"

    def place(
        self, file: str, line: int, *, compiled: Sequence[Unit] = (), kernel: str = "", echo: str = ""
    ) -> int | None:
        """The author's line that a tool means. `echo` is its text, if the tool printed that."""
        name = file.rpartition("/")[2]
        if name.endswith(".cu") if self.is_cuda else name == PROGRAM_FILE:
            return line if 1 <= line <= len(self.lines) else None
        if self.is_cuda or not name or re.search(r"\.(py|h|hpp|cuh|inl)$", name):
            return None
        # Without the compiled text, a literal stands for it. Text that was put before it shifts its lines.
        for unit in [unit for unit in compiled if unit.name == name] or self.units:
            lines = unit.text.split("\n")
            fits = 1 <= line <= len(lines) and (not echo or _plain(echo) == _plain(lines[line - 1]))
            if fits and (len(self.units) == 1 or kernel in unit.text):
                return self.find(lines, line - 1)
        return self.find([echo], 0) if echo.strip() else None

    def definition(self, symbol: str) -> int | None:
        """The line that defines the function with that name, which may be mangled."""
        for unit in self.units:
            for function in functions(code_of(unit.text)):
                if symbol == function.name or f"{len(function.name)}{function.name}" in symbol:
                    return self.find(unit.text.split("\n"), unit.text.count("\n", 0, function.at))
        return next((function.lineno for function in self.triton_functions if function.name == symbol), None)

    def find(self, lines: Sequence[str], index: int) -> int | None:
        """The author's line that is most like `lines[index]`, and has the most neighbours in common."""
        if self.is_cuda:
            return index + 1
        ours, wanted = self._plain_lines, _plain(lines[index])
        around = {step: _plain(lines[index + step]) for step in _NEIGHBOURS if 0 <= index + step < len(lines)}
        alike = [wanted] if wanted in self._places else self._alike(wanted)

        def shared(at: int) -> int:
            pairs = ((text, ours[at + step]) for step, text in around.items() if 0 <= at + step < len(ours))
            # A literal's first and last lines have Python around them.
            return sum(text == own or (len(text) > _SHORT_LINE and text in own) for text, own in pairs)

        found = max((at for text in alike for at in self._places[text]), key=shared, default=None)
        return None if found is None else found + 1

    def _alike(self, wanted: str) -> list[str]:
        """Lines that differ by what was formatted into them, or that hold a whole kernel."""
        close = difflib.get_close_matches(wanted, list(self._places), 8, _LEAST_LIKENESS)
        return close + [text for text in self._places if wanted in text]

    @functools.cached_property
    def _plain_lines(self) -> list[str]:
        return [_plain(line) for line in self.lines]

    @functools.cached_property
    def _places(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for at, text in enumerate(self._plain_lines):
            places[text].append(at)
        return dict(places)


def _parsed(source: str) -> ast.Module | None:
    with warnings.catch_warnings(action="ignore"):
        try:
            return parse(source)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def _plain(line: str) -> str:
    """The same for a line of CUDA and for the way that a Python literal spells it."""
    return re.sub(r"([{}])\1+", r"\1", re.sub(r"\\n|[\s\\\"']", "", line))


def _part(node: ast.expr) -> str:
    return (
        ast.unparse(node.value) if isinstance(node, ast.FormattedValue) else str(getattr(node, "value", ""))
    )


def _filled(template: str) -> str:
    """Text for `str.format`, with each field's name in the field's place."""
    return re.sub(
        r"\{\{|\}\}|\{(\w*)\}", lambda found: found[0][0] if found[1] is None else found[1], template
    )
