"""What both compilers are given, and how their diagnostics are reported."""

import re
from typing import NamedTuple


class KernelError(RuntimeError):
    """The kernel does not compile, does not match its description, or cannot be launched."""


class NoCompiler(KernelError):
    """This compiler is absent or unusable here, whatever the source."""


class Unit(NamedTuple):
    text: str
    file: str
    kernel: str
    flags: tuple[str, ...] = ()


KINDS = {"p": "a pointer", "i": "an integer", "f": "a float"}
KIND_CHECK = """
#line 1 "kernel name"
using burnish_signature = decltype(&%s);
#line 1 "arguments"
template <class T> constexpr char burnish_kind = __is_class(T) ? '?' : 'i';
template <class T> constexpr char burnish_kind<T*> = 'p';
template <class T> constexpr char burnish_kind<T* __restrict__> = 'p';
template <> constexpr char burnish_kind<float> = 'f';
template <> constexpr char burnish_kind<double> = 'f';
template <class... T> __host__ __device__ constexpr bool burnish_is(void (*)(T...), unsigned at, char kind) {
    const char kinds[] = {burnish_kind<T>..., '?'};
    return at >= sizeof...(T) || kinds[at] == '?' || kinds[at] == kind;
}
"""


def with_checks(unit: Unit, kinds: list[tuple[str, str]]) -> Unit:
    """The driver knows only the sizes of parameters, which are the same for an int and a float."""
    checks = [
        f"static_assert(burnish_is(burnish_signature(), {at}, '{kind}'), "
        f'"parameter {at + 1} of the kernel must be {KINDS[kind]}, as the argument {name} is");\n'
        for at, (name, kind) in enumerate(kinds)
    ]
    text = f'#line 1 "{unit.file}"\n{unit.text}\n' + KIND_CHECK % unit.kernel + "".join(checks)
    return unit._replace(text=text)


def compile_error(unit: Unit, compiler: str, log: str, advice: str = "") -> KernelError:
    """The first line has the first error, as a summary shows no other."""
    lines = log.strip().split("\n")
    first = next((line for line in lines if re.search(r"\b(error|fatal)\b *(#\S+)?:", line)), lines[0])
    if first.startswith("kernel name"):
        cause = first.partition("error: ")[2]
        first = f"{unit.kernel} must name one __global__ function, with any template arguments ({cause})"
    details = "\n".join(lines[:60])  # Later errors mostly follow from these.
    return KernelError(f"{compiler} cannot compile {unit.file}: {first.strip()}{advice}\n{details}")
