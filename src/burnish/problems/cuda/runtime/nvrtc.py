"""Compiles with NVRTC, which comes with torch but takes only device code."""

import contextlib
import ctypes
import os
import sys
from pathlib import Path

from burnish.problems.cuda.runtime.compiling import NoCompiler, Unit, compile_error

# NVRTC has the functions of these headers built in, but none of the headers.
STAND_INS = {
    ("stdio.h", "cstdio", "stdlib.h", "cstdlib", "stddef.h", "cstddef", "assert.h", "cassert"): "",
    ("cuda.h", "cuda_runtime.h", "device_launch_parameters.h"): "",
    (
        "math.h",
        "cmath",
    ): "#define INFINITY __int_as_float(0x7f800000)\n#define NAN __int_as_float(0x7fffffff)\n",
    ("float.h", "cfloat"): "#define FLT_MAX 3.402823466e+38f\n#define FLT_MIN 1.175494351e-38f\n"
    "#define FLT_EPSILON 1.192092896e-07f\n#define DBL_MAX 1.7976931348623157e+308\n",
    ("limits.h", "climits"): "#define INT_MAX 2147483647\n#define INT_MIN (-INT_MAX - 1)\n",
    ("stdint.h", "cstdint"): "typedef unsigned long long uintptr_t;\n"
    + "".join(
        f"typedef signed {name} int{bits}_t; typedef unsigned {name} uint{bits}_t;\n"
        for name, bits in [("char", 8), ("short", 16), ("int", 32), ("long long", 64)]
    ),
}


def find_nvrtc(major: str) -> tuple[ctypes.CDLL, list[Path]]:
    """The library, and the folders of CUDA's headers: from NVIDIA's wheels, or else from a toolkit."""
    parts = (f"cu{major}", "cuda_nvrtc", "cuda_runtime", "cuda_nvcc", "cuda_cccl")
    homes = [Path(folder, "nvidia", part) for folder in sys.path for part in parts]
    homes.append(Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda"))
    headers = [folder for home in homes for folder in (home / "include", home / "include" / "cccl")]
    name = f"libnvrtc.so.{major}"
    for path in [Path(name), *(home / lib / name for home in homes for lib in ("lib", "lib64"))]:
        with contextlib.suppress(OSError):
            library = ctypes.CDLL(str(path))
            # NVRTC opens this one by name, and looks only where the system does.
            for built_ins in path.parent.glob(f"libnvrtc-builtins.so.{major}.*"):
                ctypes.CDLL(str(built_ins))
            return library, [folder for folder in headers if folder.is_dir()]
    raise NoCompiler(f"{name} was not found. Install a CUDA build of torch")


def compile_with_nvrtc(unit: Unit, arch: str, major: str) -> tuple[bytes, bytes]:
    """The kernel's symbol and the cubin."""

    def strings(texts: list[str]) -> ctypes.Array[ctypes.c_char_p]:
        return (ctypes.c_char_p * len(texts))(*(text.encode() for text in texts))

    def fetch(what: str) -> bytes:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        getattr(nvrtc, f"nvrtcGet{what}")(program, memory := ctypes.create_string_buffer(size.value))
        return memory.raw

    nvrtc, folders = find_nvrtc(major)
    headers = {name: f"#pragma once\n{text}" for names, text in STAND_INS.items() for name in names}
    options = [f"--gpu-architecture={arch}", "-default-device", *unit.flags, *(f"-I{x}" for x in folders)]
    program, symbol, kernel = ctypes.c_void_p(), ctypes.c_char_p(), unit.kernel.encode()
    texts, names = strings(list(headers.values())), strings(list(headers))
    if nvrtc.nvrtcCreateProgram(
        ctypes.byref(program), unit.text.encode(), b"unit.cu", len(names), texts, names
    ):
        raise NoCompiler("NVRTC cannot start")
    try:
        nvrtc.nvrtcAddNameExpression(program, kernel)
        if nvrtc.nvrtcCompileProgram(program, len(options), strings(options)):
            log = fetch("ProgramLog").rstrip(b"\0").decode(errors="replace")
            is_host = "<<<" in unit.text or "cannot open source file" in log or "could not open" in log
            advice = " (host code and host headers need nvcc, or #ifndef __CUDACC_RTC__ around them)"
            raise compile_error(unit, "NVRTC", log, advice * is_host)
        nvrtc.nvrtcGetLoweredName(program, kernel, ctypes.byref(symbol))
        return symbol.value or kernel, fetch("CUBIN")
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
