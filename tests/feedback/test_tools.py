"""The channels with scripts in place of NVIDIA's tools, and the real subject on a CPU."""

import re
import shutil
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import psutil
import pytest

from burnish.core.errors import Waiting
from burnish.core.problem import Environment, Facts
from burnish.core.profile import Gaps, KernelTime, Timeline
from burnish.core.settings import JudgeSettings
from burnish.feedback.channels import Channels
from burnish.feedback.job import BUILD_LOG, STAND_INS, Job
from burnish.feedback.tools import tool_status
from burnish.feedback.watching import SUBJECT, Command, watch
from burnish.workers.confinement import landlock
from burnish.workers.machine import Crew
from tests.feedback.samples import PROBLEM, RECORDED, judged, planted, quoted

NVRTC = planted("nvrtc")
KERNELS = (KernelTime("Memcpy DtoD", 1, 0.5, 0.6), KernelTime("softmax(float const*)", 1, 0.3, 0.4))
TIMELINE = Timeline(1.0, 0.8, 0.1, Gaps(), 2, KERNELS, (), 0, 0.0)
TURN = "touch problem.py ready; while [ ! -e go ]; do sleep 0.02; done"


@pytest.fixture
def crew(cpu):
    with Crew(cpu) as crew:
        crew.dismiss(crew.spawn("burnish.feedback.host:Host"))  # Workers keep the real PATH.
        yield crew


@pytest.fixture
def install(crew, tmp_path, monkeypatch):
    """Leaves only the scripts that it installs on the PATH. Each lists its calls in a file."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.setenv("BURNISH_ALLOW_READ", str(RECORDED))
    monkeypatch.setenv("BURNISH_ALLOW_WRITE", str(tmp_path))

    def install(name, script):
        (calls := tmp_path / f"{name}.calls").touch()
        (tmp_path / name).write_text(f'#!/bin/sh\nprintf "%s\\n" "$*" >> {calls}\n{script}\n')
        (tmp_path / name).chmod(0o755)
        return lambda: calls.read_text().splitlines()

    return install


def channels(crew, open_judge=lambda: SimpleNamespace(trace=lambda _: (TIMELINE, ())), **settings):
    facts = Facts(Environment("cuda", "H100", "2.11"), (), ())
    return Channels(crew, PROBLEM, facts, JudgeSettings(**settings), open_judge)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("status", ["wrong", "correct"])
def test_four_tools_run_and_their_findings_are_quoted(crew, install, status):
    script = f"{TURN}; cat {RECORDED}/nvrtc-$2.log; cp {RECORDED}/nvrtc-build.log {BUILD_LOG}"
    calls = install("compute-sanitizer", script)
    found = channels(crew).report("debugger", judged(NVRTC, status))
    assert sorted(call.split()[1] for call in calls()) == ["initcheck", "memcheck", "racecheck", "synccheck"]
    for part in ("y[at] =", "__syncwarp", "+= blank", "__launch_bounds__"):
        assert quoted(NVRTC, part) in found.text
    assert "racecheck: nothing found." in found.text and not found.missing and not crew.workers


def test_only_kernels_that_ran_are_checked(crew, install):
    calls = install("compute-sanitizer", TURN)
    channels(crew).report("debugger", judged(planted("problem")))
    channels(crew).report("debugger", judged(NVRTC, "failed", "The Program failed: TypeError: no."))
    assert calls() == []
    channels(crew).report(
        "debugger", judged(planted("triton"), "failed", "Triton Error [CUDA]: illegal access")
    )
    assert sorted(call.split()[1] for call in calls()) == ["initcheck", "memcheck"]


def test_a_tool_that_hangs_or_floods_is_ended_and_its_findings_are_kept(crew, install, tmp_path):
    flood = f"while [ $2 = initcheck ]; do cat {RECORDED}/nvrtc-initcheck.log; done"
    hang = f"sleep 600 & echo $! >> {tmp_path}/pids; cat {RECORDED}/nvrtc-$2.log; {flood}; wait"
    install("compute-sanitizer", f"{TURN}; {hang}")
    text = channels(crew, program_timeout=2).report("debugger", judged(NVRTC)).text
    assert quoted(NVRTC, "y[at] =") in text and quoted(NVRTC, "+= blank") in text
    assert "racecheck: nothing found before it was stopped" in text
    pids = [int(pid) for pid in (tmp_path / "pids").read_text().split()]
    assert len(pids) == 4 and all(map(is_gone, pids))


def test_missing_tools_are_named_and_the_rest_is_reported(crew, install):
    debugger = channels(crew).report("debugger", judged(NVRTC + "nowhere\n"))
    assert "undefined name nowhere" in debugger.text
    profiler = channels(crew).report("profiler", None)
    assert "by torch.profiler" in profiler.text and "x softmax" in profiler.text
    names = [sentence.partition(" is neither on PATH")[0] for sentence in debugger.missing + profiler.missing]
    assert names == ["compute-sanitizer", "Nsight Systems (nsys)", "Nsight Compute (ncu)"]


@pytest.mark.parametrize(
    "tool, script, channel, cause",
    [
        ("ncu", "touch problem.py; echo '==ERROR== ERR_NVGPUCTRPERM - No.'", "profiler", "ERR_NVGPUCTRPERM"),
        ("ncu", "echo '==ERROR== Failed to initialize the profiler: X.'", "profiler", "Failed to initialize"),
        ("ncu", "touch problem.py; echo '==ERROR== A driver resource was unavailable.'", "profiler", "DCGM"),
        ("ncu", "touch problem.py; echo '==ERROR== Failed to open lock file x'", "profiler", "lock file"),
        ("nsys", f"cat {RECORDED}/nsys-no-importer.log", "profiler", "cannot make a report"),
        ("compute-sanitizer", "echo '========= Error: Device not supported.'", "debugger", "not support"),
        ("compute-sanitizer", "exit 255", "debugger", "cannot start"),
    ],
)
def test_a_denied_tool_is_not_tried_again(crew, install, tool, script, channel, cause):
    calls = install(tool, script)
    first = channels(crew).report(channel, judged(NVRTC, "correct"))
    count = len(calls())
    assert count and any(cause in sentence for sentence in first.missing)
    assert channels(crew).report(channel, judged(NVRTC, "correct")) == first and len(calls()) == count


def test_both_nsight_tools_make_a_profile(crew, install):
    load = "import sqlite3, sys; sqlite3.connect('system.sqlite').executescript(sys.stdin.read())"
    nsys = install("nsys", f'{sys.executable} -c "{load}" < {RECORDED}/nsys-export.sql')
    ncu = install("ncu", f"{TURN}; cat {RECORDED}/ncu-cuda.log")
    for _ in range(2):
        found = channels(crew).report("profiler", judged(NVRTC, "correct"))
    assert "by Nsight Systems" in found.text and "Estimated gain 84%" in found.text and not found.missing
    assert len(nsys()) == 3 and "--clock-control none" in ncu()[0] and r"regex:\btransposed\b" in ncu()[0]
    assert channels(crew).report("profiler", judged(NVRTC, "wrong")).text == ""


def test_nsight_compute_does_not_write_numbers_in_the_users_locale(crew, install, tmp_path):
    install("ncu", f"echo $LC_ALL > {tmp_path}/locale; {TURN}; cat {RECORDED}/ncu-cuda.log")
    assert "Figures: " in channels(crew).report("profiler", None).text
    assert (tmp_path / "locale").read_text() == "C.UTF-8\n"


def test_nsight_compute_runs_alone(crew, install, tmp_path):
    other = crew.spawn("burnish.feedback.host:Host")
    notes = tmp_path / "notes"
    state = f"grep State /proc/{other.pid}/status"
    install("ncu", f"echo in >> {notes}; {TURN}; sleep 0.1; {state} >> {notes}; echo out >> {notes}")
    with ThreadPoolExecutor(2) as threads:
        texts = [found.text for found in threads.map(channels(crew).report, ["profiler"] * 2, [None] * 2)]
    assert notes.read_text().split() == ["in", "State:", "T", "(stopped)", "out"] * 2
    assert all("No figures: it saw no such launch." in text for text in texts)


def test_nothing_is_timed_during_a_checked_call(crew, install, tmp_path):
    install("compute-sanitizer", f"{TURN}; touch {tmp_path}/began; sleep 0.5; touch {tmp_path}/done")
    (thread := threading.Thread(target=channels(crew).report, args=("debugger", judged(NVRTC)))).start()
    while thread.is_alive() and not (tmp_path / "began").exists():
        time.sleep(0.01)
    with crew.exclusive():
        assert (tmp_path / "done").exists()
    thread.join()


def test_without_the_device_only_the_analyzer_answers(crew, install):
    def open_judge():
        raise Waiting("No GPU.")

    for channel in ("debugger", "profiler"):
        with pytest.raises(Waiting):
            channels(crew, open_judge).report(channel, judged(NVRTC, "correct"))
    assert "CUDA kernel crowded" in channels(crew, open_judge).report("analyzer", judged(NVRTC)).text


def test_status(install):
    install("ncu", "echo 'Version 2025.3.1.0 (build 1)'")
    install("nsys", "exit 1")
    status = tool_status()
    assert status["ncu"] == "2025.3.1.0" and status["nsys"].startswith("does not start")
    assert status["compute-sanitizer"].startswith("not available")


def test_the_subject_sees_no_secret_and_library_ops_can_be_stood_in_for(crew, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "secret")
    source = (
        "import os, torch\nfrom torch.nn import functional as F\nclass ModelNew(torch.nn.Module):\n"
        "    def forward(self, x):\n"
        "        x = torch.ones(2, 2)\n"
        "        ys = x @ x, torch.mm(x, x, out=x.clone()), F.conv1d(x[None], x[None])\n"
        "        ys += F.linear(x, x, x[0]), x + x\n"
        "        raise ValueError([int(y.sum()) for y in ys], os.environ.get('MY_API_KEY'))\n"
    )
    commands = [Command(SUBJECT), Command([*SUBJECT, STAND_INS])]
    with watch(crew, commands, Job(PROBLEM, source, "cpu", "check"), 60) as (real, stood_in):
        assert real.failure == "ValueError: ([8, 8, 4, 12, 8], None)"
        assert stood_in.failure == "ValueError: ([0, 0, 0, 0, 8], None)"


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_the_subject_keeps_what_nvcc_compiled_and_said(crew):
    source = planted("nvcc").replace('"-shared", "-Xcompiler", "-fPIC"', '"-cubin"')
    with watch(crew, [Command(SUBJECT)], Job(PROBLEM, source, "cpu", "check"), 60) as (run,):
        assert "#define WIDTH 256" in run.read("units/0/kernels.cu")
        assert "spill stores" in run.read(BUILD_LOG) and '"unused"' in run.read(BUILD_LOG)


@pytest.mark.skipif(landlock.version() < 3, reason="needs Landlock")
def test_a_watched_program_is_confined_and_leaves_the_driver_no_link(crew, tmp_path):
    (key := tmp_path / "key").write_text("hush-hush")
    source = f"""import os, subprocess
os.symlink("{key}", "{BUILD_LOG}"), os.mkfifo("pipe")
child = subprocess.Popen(["sleep", "600"], start_new_session=True)
print(child.pid, os.getpgid(child.pid) == os.getpgid(0), flush=True)
open("{key}")"""
    with watch(crew, [Command(SUBJECT)], Job(PROBLEM, source, "cpu", "trace"), 120) as (run,):
        assert run.failure.startswith("PermissionError")
        assert run.read(BUILD_LOG) == run.read("pipe") == ""
        pid, stayed = re.search(r"^(\d+) (True|False)$", run.output, re.MULTILINE).groups()
        assert stayed == "True" and is_gone(int(pid))
