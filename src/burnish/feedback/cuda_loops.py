"""Reads the loops of CUDA C++ functions from their text, with no preprocessor and no compiler."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

from burnish.feedback.cuda_syntax import Function, closed, code_of, functions, statement_end
from burnish.feedback.loops import Nest, counting

_LOOP = re.compile(r"\b(?:(for|while)\s*\(|do\b)")
_UNROLL = re.compile(r"#\s*pragma\s+unroll\b[ \t(]*(\w*)[\s)]*\Z")
_CONSTANT = re.compile(r"#\s*define\s+(\w+)\s+(\d+)\s*$|\bconst(?:expr)?\s[\w ]*?(\w+)\s*=\s*(\d+)\s*;", re.M)
_POINTER = re.compile(r"\*\s*(?:const\s+|__restrict(?:__)?\s+)*(\w+)\s*(?=,|$)")
_DECLARED = re.compile(
    r"\s*(?:[\w:<>, ]+\*[\s*]*(?:const\s+|__restrict(?:__)?\s+)*|(?:const\s+)?auto\s+)(\w+)\s*"
)
_ASSIGNMENT = re.compile(r"(<<|>>|[-+*/%&|^])?(?:(?<=<<)|(?<=>>)|(?<![=!<>]))=(?!=)")
_CONDITION = re.compile(r"\s*(?:else\b\s*)?(?:if\s*(?:constexpr\s*)?(\())?")
_CAST = re.compile(r"\w+_cast\s*<[^;()]*>|\([\w\s:]+\*\s*\)")
_READING = re.compile(r"(?:(?<![\w\])\s])\s*\*|^\s*\*|__ld\w*|load_matrix_sync\s*\([^,]*,)[\s(&]*\Z")
_WRITING = re.compile(r"(?:\b__st\w*|store_matrix_sync)[\s(&]*\Z")
_ATOMIC = re.compile(r"\batomic\w+[\s(&]*\Z")
_WORK = {
    "barrier": re.compile(
        r"\b__sync(?:threads|warp)\w*|\.sync\s*\(|\bbar\.sync|\bmbarrier\.(?:try|test)_wait"
    ),
    "atomic": re.compile(r"\batomic[A-Z]\w*\s*\("),
    "dot": re.compile(r"\bmma_sync\b|\bmma\.sync|\bwgmma\.mma_async"),
    "shuffle": re.compile(r"\b__shfl\w*"),
    "asynchronous load": re.compile(r"\bcp\.async\.(?:c[ag]|bulk\.(?:tensor|shared))|memcpy_async\b"),
}
_NEAR = 80


def cuda_nests(text: str, line_of: Callable[[int], int | None]) -> Iterator[Nest]:
    """Kernels, and device functions that loop. `line_of` numbers the text's line of that index."""
    code = code_of(text)
    for function in functions(code):
        nest = _Reader(code, function, line_of).nest()
        if function.is_kernel or nest.loops:
            yield nest


class _Reader:
    def __init__(self, code: str, function: Function, line_of: Callable[[int], int | None]) -> None:
        self._code, self._function, self._line_of = code, function, line_of
        self._known = {a or c: int(b or d) for a, b, c, d in _CONSTANT.findall(code)}
        # What a device function's pointer points to is up to its caller.
        spaces = dict.fromkeys(
            _POINTER.findall(function.parameters), "global" if function.is_kernel else "pointer"
        )
        shared = re.findall(r"__shared__\b[^;\[]*?(\w+)\s*[\[;]", code[slice(*function.body)])
        self._spaces = spaces | dict.fromkeys(shared, "shared")

    def nest(self) -> Nest:
        kind = "CUDA kernel" if self._function.is_kernel else "Device function"
        return self._filled(f"{kind} {self._function.name}", self._function.at, *self._function.body)

    def _filled(self, title: str, at: int, start: int, end: int) -> Nest:
        code = self._code
        nest = Nest(title, self._line_of(code.count("\n", 0, at)))
        while loop := _LOOP.search(code, start, end):
            self._count(code[start : loop.start()], nest.work)
            body = closed(code, loop.end() - 1) if loop[1] else loop.end()
            stop = statement_end(code, body)
            start = stop if loop[1] else statement_end(code, stop)
            header = code[loop.end() : body - 1] if loop[1] else code[stop:start].rstrip(";")
            title = self._title(loop[1] or "do", " ".join(header.split()))
            unroll = _UNROLL.search(code[max(0, loop.start() - 2 * _NEAR) : loop.start()])
            nest.loops.append(self._filled(title + _unrolling(unroll), loop.start(), body, min(stop, end)))
        self._count(code[start:end], nest.work)
        return nest

    def _title(self, keyword: str, header: str) -> str:
        simple = re.fullmatch(
            r"[\w: ]*?(\w+) ?= ?([^;,]+); ?\1 ?<(?!=|<) ?([^;&|]+); ?(?:\1 ?\+\+|\+\+ ?\1|\1 ?\+= ?([^;,]+))",
            header,
        )
        if keyword == "for" and simple:
            return counting(simple[1], simple[2].strip(), simple[3].strip(), simple[4] or "1", self._known)
        return f"do ... {header}" if keyword == "do" else f"{keyword} ({header})"

    def _count(self, code: str, work: Counter[str]) -> None:
        code = re.sub(r"#[^\n]*", "", code)
        work += Counter({name: len(pattern.findall(code)) for name, pattern in _WORK.items()})
        for statement in re.split(r"[;{}]", _CAST.sub(" ", code)):
            while (head := _CONDITION.match(statement)) and head[0].strip():
                end = closed(statement, head.start(1)) if head[1] else head.end()
                self._accesses(statement[:end], work)
                statement = statement[end:]
            if "__shared__" not in statement:
                self._statement(statement, work)

    def _statement(self, statement: str, work: Counter[str]) -> None:
        if not (assignment := _ASSIGNMENT.search(statement)):
            self._accesses(statement, work)
            return
        target, value = statement[: assignment.start()], statement[assignment.end() :]
        first = re.search(r"\w+", target)
        if declared := _DECLARED.fullmatch(target):
            origin = next((name for name in re.findall(r"\w+", value) if name in self._spaces), None)
            if origin and ("*" in target or not re.search(r"\[|^\s*\*|__ld", value)):
                self._spaces[declared[1]] = self._spaces[origin]
                return
        elif first and (space := self._spaces.get(first[0])):
            is_scalar = space == "shared" and target.strip() == first[0] and not assignment[1]
            if is_scalar or re.search(r"[\[*]|->", target):
                work.update([f"{space} store", *[f"{space} load"] * bool(assignment[1])])
            target = target[first.end() :]
        self._accesses(target, work)
        self._accesses(value, work)

    def _accesses(self, code: str, work: Counter[str]) -> None:
        for name in re.finditer(r"(?<![\w.])\w+", code):
            if space := self._spaces.get(name[0]):
                before, after = code[max(0, name.start() - _NEAR) : name.start()], code[name.end() :]
                is_address = re.search(r"(?<![&\w\])])\s*&\s*\Z", before.replace(" ", ""))
                is_indexed = re.match(r"\s*(?:\[|->)|[^(),\[]*\)+\s*\[", after) and not is_address
                if _WRITING.search(before):
                    work[f"{space} store"] += 1
                elif not _ATOMIC.search(before) and (is_indexed or _READING.search(before)):
                    work[f"{space} load"] += 1


def _unrolling(pragma: re.Match[str] | None) -> str:
    if pragma is None:
        return ""
    return {"": ", unroll", "1": ", never unrolled"}.get(pragma[1], f", unroll by {pragma[1]}")
