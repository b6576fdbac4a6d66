"""Compiles with nvcc, which takes a file as it is, host code included."""

import contextlib
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from burnish.problems.cuda.runtime.compiling import NoCompiler, Unit, compile_error

NVCC_UNUSABLE = r"nvcc fatal|unsupported (GNU|clang) version|cannot execute .cc1plus"


def find_nvcc() -> str | None:
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    places = [f"{home}/bin/nvcc"] * bool(home) + ["nvcc", "/usr/local/cuda/bin/nvcc"]
    return next(filter(None, map(shutil.which, places)), None)


def compile_with_nvcc(unit: Unit, arch: str) -> tuple[bytes, bytes]:
    """The kernel's symbol and the cubin. They are kept on disk, as nvcc takes seconds."""
    if not (nvcc := find_nvcc()):
        raise NoCompiler("nvcc was not found. Install the CUDA toolkit, or set CUDA_HOME")
    if any(flag.startswith(("-I", "-i", "--include", "--pre-include")) for flag in unit.flags):
        return run_nvcc(nvcc, unit, arch)  # Those headers may have changed.
    version = subprocess.run([nvcc, "--version"], capture_output=True).stdout
    settings = sorted(item for item in os.environ.items() if item[0].startswith("NVCC_"))
    key = hashlib.sha256(repr((version, settings, arch, tuple(unit))).encode()).hexdigest()
    kept = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "burnish", "cubins", key)
    with contextlib.suppress(OSError, ValueError):
        digest, symbol, cubin = kept.read_bytes().split(b"\n", 2)
        if digest.decode() == hashlib.sha256(cubin).hexdigest():  # The driver is not told a cubin's length.
            return symbol, cubin
    symbol, cubin = run_nvcc(nvcc, unit, arch)
    with contextlib.suppress(OSError):
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_bytes(b"\n".join([hashlib.sha256(cubin).hexdigest().encode(), symbol, cubin]))
    return symbol, cubin


def run_nvcc(nvcc: str, unit: Unit, arch: str) -> tuple[bytes, bytes]:
    with tempfile.TemporaryDirectory() as folder:

        def step(kind: str, source: str, text: bytes) -> bytes:
            Path(folder, source).write_bytes(text)
            command = [nvcc, f"-arch={arch}", *unit.flags, f"-{kind}", source, "-o", "out"]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
            if done.returncode:
                error = compile_error(unit, "nvcc", done.stderr + done.stdout)
                raise NoCompiler(*error.args) if re.search(NVCC_UNUSABLE, done.stderr) else error
            return Path(folder, "out").read_bytes()

        # Taking the kernel's address instantiates a template, and shows the mangled name in the PTX.
        marker = f'#line 1 "kernel name"\n__device__ void* burnish_entry = (void*)&{unit.kernel};\n'
        ptx = step("ptx", "unit.cu", (unit.text + marker).encode())
        found = re.search(rb"^.*\bburnish_entry = (?:generic\()?([\w$]+)\)?;$", ptx, re.MULTILINE)
        entry = found and rb"^(?:\.visible |\.weak )?(\.entry " + re.escape(found[1]) + rb"\s*\()"
        if not found or not entry or not re.search(entry, ptx, re.MULTILINE):
            raise compile_error(unit, "nvcc", "kernel name: error: it is not a kernel")
        # A static kernel is made visible, so that the driver finds it by name.
        ptx = re.sub(entry, rb".visible \1", ptx.replace(found[0], b""), flags=re.MULTILINE)
        return found[1], step("cubin", "unit.ptx", ptx)
