"""Which vector instructions the judge's CPU has, since its name does not say."""

import functools
import re
from pathlib import Path

from burnish.core.problem import Environment
from burnish.core.settings import JudgeSettings

_CPU_INFO = Path("/proc/cpuinfo")
_X86 = {
    "avx2": "AVX2",
    "fma": "FMA",
    "f16c": "F16C",
    "avx512f": "AVX-512",
    "avx512_bf16": "AVX-512 BF16",
    "avx512_fp16": "AVX-512 FP16",
    "amx_tile": "AMX",
}
_ARM = {"asimd": "NEON", "asimdhp": "NEON FP16", "bf16": "BF16", "sve": "SVE", "sve2": "SVE2"}
_FAMILIES = {"flags": ("x86-64", _X86), "Features": ("AArch64", _ARM)}
"""By the name that the kernel gives its list."""


def instruction_set(machine: Environment, judge: JudgeSettings) -> str:
    """Empty if unknown. Without a cluster, a CPU's Programs are judged here, wherever the Run began."""
    return "" if machine.on_gpu or judge.cluster else _described(_CPU_INFO)


@functools.cache
def _described(info: Path) -> str:
    try:
        found = re.search(r"^(flags|Features)\s*:(.*)", info.read_text(), re.MULTILINE)
    except OSError:
        return ""
    if not found:
        return ""
    (family, names), flags = _FAMILIES[found[1]], found[2].split()
    has = ", ".join(name for flag, name in names.items() if flag in flags)
    lacks = ", ".join(name for flag, name in names.items() if flag not in flags)
    return f"{family}{has and f' with {has}'}{lacks and f'; no {lacks}'}"
