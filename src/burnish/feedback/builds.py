"""Runs beside a Program: adds line information to its CUDA builds, and keeps their sources and messages."""

import contextlib
import ctypes
import gc
import itertools
import os
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from burnish.feedback.job import BUILD_LOG, UNITS

_NVRTC_OPTIONS = [b"-lineinfo", b"--ptxas-options=-v"]
_NVRTC_LINE_OPTIONS = (b"-lineinfo", b"--generate-line-info")
_numbers = itertools.count()


def listen() -> None:
    """NVRTC is caught where `ctypes` looks it up, since torch is only one of the ways to it."""
    home, find, run = Path.cwd(), ctypes.CDLL.__getitem__, subprocess.run
    os.environ["NVCC_APPEND_FLAGS"] = f"{os.environ.get('NVCC_APPEND_FLAGS', '')} -lineinfo -Xptxas=-v"

    def looked_up(library: ctypes.CDLL, name: str) -> Any:
        step = {"nvrtcCreateProgram": _create, "nvrtcCompileProgram": _compile}.get(name)
        if step is None:
            return find(library, name)
        return lambda *arguments: step(home, lambda other: find(library, other), *arguments)

    def heard(*arguments: Any, **keywords: Any) -> Any:
        done = run(*arguments, **keywords)
        if re.search(r"\b(nvcc|ninja)\b", str(done.args)):
            _log(home, done.stdout, done.stderr)
        return done

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "subprocess.Popen" and re.search(r"\b(nvcc|ninja)\b", command := str(arguments[1])):
            folder = Path(os.fsdecode(arguments[2] or "."))
            for name in re.findall(r"[\w./+-]+\.cu\b", command) or ["cuda.cu"]:  # As `load_inline` calls it.
                with contextlib.suppress(OSError):
                    _keep(home, name, (folder / name).read_bytes())

    setattr(ctypes.CDLL, "__getitem__", looked_up)  # noqa: B010
    subprocess.run = heard
    sys.addaudithook(audit)


def note_triton() -> None:
    """Triton does not show what ptxas said, but its loaded kernels know their registers."""
    for kernel in gc.get_objects():
        if type(kernel).__name__ == "CompiledKernel" and (spills := vars(kernel).get("n_spills")) is not None:
            words = (
                f"Triton kernel '{kernel.name}': {kernel.n_regs} registers, {4 * spills} bytes local memory"
            )
            _log(Path.cwd(), words)


def _create(home: Path, function: Callable[[str], Any], *arguments: Any) -> int:
    text, name = (ctypes.cast(argument, ctypes.c_char_p).value for argument in arguments[1:3])
    _keep(home, os.fsdecode(name or b"default_program"), text or b"")
    return int(function("nvrtcCreateProgram")(*arguments))


def _compile(home: Path, function: Callable[[str], Any], program: Any, count: Any, given: Any) -> int:
    program = ctypes.c_void_p(program) if isinstance(program, int) else program
    own = ctypes.cast(given, ctypes.POINTER(ctypes.c_char_p))[: getattr(count, "value", count)]
    options = [option for option in own if option not in _NVRTC_LINE_OPTIONS] + _NVRTC_OPTIONS
    status = function("nvrtcCompileProgram")(
        program, len(options), (ctypes.c_char_p * len(options))(*options)
    )
    size = ctypes.c_size_t()
    function("nvrtcGetProgramLogSize")(program, ctypes.byref(size))
    function("nvrtcGetProgramLog")(program, log := ctypes.create_string_buffer(size.value + 1))
    _log(home, log.value)
    return int(status)


def _keep(home: Path, name: str, text: bytes) -> None:
    folder = home / UNITS / str(next(_numbers))
    folder.mkdir(parents=True)
    (folder / (Path(name).name[-200:] or "unit.cu")).write_bytes(text)


def _log(home: Path, *texts: str | bytes | None) -> None:
    with (home / BUILD_LOG).open("ab") as log:
        for text in filter(None, texts):
            log.write((text.encode(errors="replace") if isinstance(text, str) else text) + b"\n")
