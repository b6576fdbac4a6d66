import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import burnish.kernels

ROOT = Path(__file__).parents[2]
SOURCES = "".join(path.read_text() for path in Path(burnish.kernels.__file__).parent.glob("*.py"))


def run(*command, **variables):
    environment = {name: text for name, text in os.environ.items() if name != "TRITON_INTERPRET"} | variables
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@pytest.mark.parametrize(("capability", "shared_kib"), [(80, 163), (89, 99), (90, 227)])
def test_every_kernel_compiles_within_the_cards_shared_memory(capability, shared_kib):
    shared = shared_kib * 1024
    compiled = json.loads(run(sys.executable, "-m", "tests.kernels.compiling", str(capability), str(shared)))
    assert {name for name, _ in compiled} == set(re.findall(r"def (\w+_kernel)\(", SOURCES))
    assert max(size for _, size in compiled) <= shared


@pytest.mark.gpu
@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_the_kernels_are_clean_under_compute_sanitizer(tool):
    sanitizer = shutil.which("compute-sanitizer") or pytest.skip("needs compute-sanitizer")
    # Without PyTorch's pool each tensor is an allocation of its own, whose ends the tool knows.
    command = sanitizer, "--tool", tool, "--error-exitcode", "1", sys.executable, "-m", "tests.kernels.cases"
    assert re.search(r"SUMMARY: 0 (errors|hazards)", run(*command, PYTORCH_NO_CUDA_MEMORY_CACHING="1"))
