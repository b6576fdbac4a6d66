"""The limits are lowered, so that passing one costs the machine nothing."""

import os
import struct

import psutil
import pytest

from burnish.core import limits
from burnish.workers import shortage
from burnish.workers import worker as worker_module
from burnish.workers.shortage import HostMemory, Starved
from burnish.workers.worker import WorkerFailure
from tests.processes import is_gone, wait_until
from tests.workers.servant import run

MIB = 2**20
LINK = "link = sys._getframe(2).f_locals['link']"
SLEEP = "time.sleep(600)"


def fails(worker, code, match, **limits):
    with pytest.raises(WorkerFailure, match=match) as failure:
        run(worker, code, **limits)
    return failure.value.kind


def hold(mebibytes, processes=1):
    """Each child takes memory of its own."""
    child = f"held = b'.' * {mebibytes * MIB}; time.sleep(600)"
    return f"for _ in range({processes}):\n    if os.fork() == 0: {child}\n{SLEEP}"


@pytest.mark.parametrize(
    ("limit", "value", "code", "reason"),
    [
        ("OUTPUT_BYTES", MIB, "print('.' * 2**21)", "printed more than 1 MiB"),
        ("OUTPUT_BYTES", MIB, "os.remove('output.log'); print('.' * 2**21)", "printed more than 1 MiB"),
        (
            "FOLDER_BYTES",
            MIB,
            "open('tmp.bin', 'wb').write(bytes(2**21))",
            "wrote more than .* to its folder",
        ),
        ("FOLDER_FILES", 50, "[os.mkdir(str(n)) for n in range(60)]", "made more than 50 files"),
        ("PROCESSES", 8, "os.system('(sleep 600 &); ' * 10)", "had more than 8 processes"),
    ],
)
def test_passing_a_limit_ends_the_worker(confined, monkeypatch, limit, value, code, reason):
    monkeypatch.setattr(limits, limit, value)
    assert fails(confined, f"{code}\n{SLEEP}", reason) == "died"
    assert confined.ended


def test_a_limit_holds_between_calls(confined, monkeypatch):
    monkeypatch.setattr(limits, "OUTPUT_BYTES", MIB)
    code = (
        "subprocess.Popen('read _; head -c 2000000 /dev/zero; sleep 600', shell=True, stdin=open('go')).pid"
    )
    os.mkfifo(confined.folder / "go")
    with open(confined.folder / "go", "r+b", buffering=0) as go:
        child = psutil.Process(run(confined, code))
        go.write(b"\n")
        wait_until(lambda: is_gone(child))
    fails(confined, "1", "printed more")


def test_memory_is_counted_over_all_its_processes_and_shared_pages_once(confined):
    confined._ward.memory_cap = psutil.Process(confined.pid).memory_info().rss + 200 * MIB
    assert (
        run(confined, "for _ in range(6):\n    if os.fork() == 0: time.sleep(600)\ntime.sleep(1.5) or 1") == 1
    )
    fails(confined, hold(250, processes=4), "took more than .* of host memory")


@pytest.mark.parametrize("fair_share", [0.5, 0.05], ids=["modest", "greedy"])
def test_when_memory_runs_out_the_largest_goes_and_is_blamed_only_if_greedy(
    machine, confined, worker, monkeypatch, fair_share
):
    memory = machine._launcher.watchdog._memory
    monkeypatch.setattr(limits, "HOST_MEMORY_FAIR_SHARE", fair_share)
    monkeypatch.setattr(memory, "total", 4096 * MIB)
    monkeypatch.setattr(memory, "available", lambda: MIB)
    with pytest.raises(Starved if fair_share == 0.5 else WorkerFailure, match="host memory"):
        run(confined, hold(300))
    assert run(worker, "1") == 1


def test_a_worker_that_turns_greedy_within_one_survey_is_blamed(machine, confined, monkeypatch):
    watchdog = machine._launcher.watchdog
    monkeypatch.setattr(watchdog, "_breach", lambda *_: None)  # The survey's first reading finds it modest.
    monkeypatch.setattr(limits, "HOST_MEMORY_FAIR_SHARE", 0.05)
    monkeypatch.setattr(watchdog._memory, "total", 4096 * MIB)
    monkeypatch.setattr(watchdog._memory, "available", lambda: MIB)
    fails(confined, hold(300), "it took .* of host memory, and the machine had no more")


def test_a_kill_by_the_kernel_is_not_the_programs_fault(crew, confined, monkeypatch):
    assert fails(crew.spawn("servant:Servant"), "os.kill(os.getpid(), 9)", "signal 9") == "died"
    monkeypatch.setattr(worker_module, "kills_for_memory", lambda: shortage.kills_for_memory() + 1)
    with pytest.raises(Starved, match="ran out of host memory"):
        run(confined, "os.kill(os.getpid(), 9)")


def test_a_containers_memory_limit_is_the_machines(tmp_path, monkeypatch):
    files = {"max": 1000 * MIB, "current": 900 * MIB, "stat": f"anon 1\ninactive_file {300 * MIB}"}
    for name, text in files.items():
        (tmp_path / f"memory.{name}").write_text(f"{text}\n")
    group = tmp_path / "memory.max", tmp_path / "memory.current"
    monkeypatch.setattr(shortage, "_control_groups", lambda: [group])
    assert (HostMemory().total, HostMemory().available()) == (1000 * MIB, 400 * MIB)


@pytest.mark.parametrize("code", ["open('/dev/full', 'wb', 0).write(b'.')", "os._exit(1)"])
def test_a_full_disk_is_not_the_programs_fault_unless_it_only_says_so(crew, confined, monkeypatch, code):
    fails(crew.spawn("servant:Servant"), code, "No space left|exited")
    monkeypatch.setattr(
        os, "statvfs", lambda _: os.statvfs_result((4096, 4096, 10**6, 0, 0, 9, 9, 9, 0, 255))
    )
    with pytest.raises(Starved, match=f"{confined.folder.parent} is full"):
        run(confined, code)


def framed(body):
    return struct.pack("!I", len(body)) + body


@pytest.mark.parametrize(
    ("sent", "reason"),
    [
        (b"hello", "more than the 64 MiB"),
        (framed(b"{\xff"), "not JSON"),
        (framed(b"[" * 100_000), "not JSON"),
        (framed(b"[]"), "answers no call"),
        (framed(b'{"call": 0, "value": 1}'), "answers no call"),
        (framed(b'{"call": 1, "error": 5}'), "answers no call"),
    ],
    ids=["huge", "garbled", "deep", "shapeless", "stale", "shapeless error"],
)
def test_a_garbled_message_ends_the_worker(worker, sent, reason):
    assert fails(worker, f"{LINK}\nlink.sendall({sent!r})\n{SLEEP}", reason) == "died"


@pytest.mark.parametrize("rest", [SLEEP, "[link.send(b' ') and time.sleep(0.01) for _ in range(60000)]"])
def test_a_half_sent_message_meets_the_deadline(worker, rest):
    code = f"{LINK}\nlink.sendall({struct.pack('!I', MIB)!r})\n{rest}"
    assert fails(worker, code, "deadline", timeout=0.5) == "timeout"


def test_a_worker_that_stops_reading_meets_the_deadline(worker):
    reply = framed(b'{"call": 1, "value": 1}')
    assert run(worker, f"{LINK}\nlink.sendall({reply!r})\n{SLEEP}") == 1
    assert fails(worker, "1" + " " * 8 * MIB, "deadline", timeout=0.5) == "timeout"


def test_a_huge_answer_or_error_is_refused_and_the_worker_goes_on(worker):
    fails(worker, f"'.' * {limits.MESSAGE_BYTES}", "more than the 64 MiB")
    fails(worker, "raise ValueError('\\ud800' + '.' * 10**6)\n1", r"^ValueError: \?\.{1000,70000}$")
    assert run(worker, "os.fork() and 1") == 1 and run(worker, "2") == 2


def test_the_log_cannot_be_swapped_for_a_link(confined, tmp_path):
    (tmp_path / "key").write_text("hush-hush")
    run(confined, f"print('said'); os.remove('output.log')\nos.symlink('{tmp_path}/key', 'output.log')")
    assert confined.log_tail() == "said\n"
    confined.kill()
    assert confined.log_tail() == "said\n"
