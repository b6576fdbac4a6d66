"""Each mistake gives one message and exit code 2, and changes nothing on disk."""

import os

import pytest

from tests.api.scripted import FAST, PROBLEM, burnish
from tests.sources import problem_source

MISTAKES = {
    "missing file": (None, [], "does not exist"),
    "syntax error": ("import torch\nclass Model(:\n", [], "line 2 has a syntax error"),
    "no get_inputs": (PROBLEM.replace("get_inputs", "inputs"), [], "does not define get_inputs"),
    "reference raises": (problem_source("return x @ x"), [], "forward raised RuntimeError at line 12"),
    "relative path": (f"open('weights.pt')\n{PROBLEM}", [], "by absolute path"),
    "no gpu": (PROBLEM, ["--device", "cuda"], "--device cpu"),
    "missing key": (PROBLEM, ["--llm", "anthropic:some-model"], "ANTHROPIC_API_KEY"),
    "occupied folder": (PROBLEM, ["-o", "taken"], "occupied"),
}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_gives_one_message(tmp_path, mistake):
    source, flags, words = MISTAKES[mistake]
    if source is not None:
        (tmp_path / "problem.py").write_text(source)
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken" / "model.py").write_text("mine")
    (tmp_path / "temporary").mkdir()
    before = contents(tmp_path)
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "TMPDIR": str(tmp_path / "temporary")}
    environment["TORCHINDUCTOR_CACHE_DIR"] = str(tmp_path.parent / "inductor")

    done = burnish("optimize", "problem.py", "--json", *flags, cwd=tmp_path, env=environment)
    (message,) = [line for line in done.stderr.splitlines() if "studying the reference" not in line]
    assert (done.returncode, done.stdout) == (2, "")
    assert message.startswith("Error: ") and words in message
    assert contents(tmp_path) == before


def test_check_takes_files_as_people_write_them(tmp_path):
    extras = """
import argparse
print("caf\xe9", argparse.ArgumentParser().parse_args())
if __name__ == "__main__":
    raise SystemExit("only as a script")
"""
    (folder := tmp_path / "my models").mkdir()
    (folder / "1 net.py").write_text(f"# coding: latin-1\n{PROBLEM}{extras}", "latin-1", newline="\r\n")
    (folder / "fast one.py").write_text(FAST + extras, "utf-8-sig", newline="\r\n")
    done = burnish("check", folder / "1 net.py", folder / "fast one.py", "--device", "cpu", "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.startswith("{") and "Namespace" not in done.stdout + done.stderr
