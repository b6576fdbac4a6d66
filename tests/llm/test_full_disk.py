"""A real full disk: a small tmpfs in a mount namespace of the test's own."""

import subprocess
import sys
import textwrap

import pytest

from burnish.core.query import Query, Reply
from burnish.runs.run import Run

_PRELUDE = """
import contextlib, os, shutil, sys
from pathlib import Path
from burnish.core.limits import REPLY_BYTES
from burnish.core.problem import Problem
from burnish.core.query import Reply
from burnish.llm.asker import Asker
from burnish.runs.disk import DiskFull
from burnish.runs.run import Run
from tests.llm.asking import ask_all, query, settings

disk = Path(sys.argv[1])
run = Run.create(disk / "run", Problem("tiny", ""), settings())

def fill(but=0):
    with (disk / "ballast").open("ab") as file, contextlib.suppress(OSError):
        os.posix_fallocate(file.fileno(), file.tell(), shutil.disk_usage(disk).free - but)
"""


@pytest.fixture
def on_a_small_disk(tmp_path, request):
    mount = 'mount -t tmpfs -o size=32m small "$0" && TMPDIR="$0" exec "$@"'
    inside = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, tmp_path]
    if sys.platform != "linux" or subprocess.run([*inside, "true"], capture_output=True).returncode:
        pytest.skip("needs a private mount namespace")

    def run(script):
        command = [*inside, sys.executable, "-c", _PRELUDE + textwrap.dedent(script), tmp_path]
        done = subprocess.run(command, capture_output=True, text=True, cwd=request.config.rootpath)
        assert done.returncode == 0, done.stderr

    return run


def test_the_largest_replies_in_flight_outlive_a_disk_that_stays_full(on_a_small_disk):
    on_a_small_disk("""
        import asyncio
        text = "\\0\\n\\u00e9" * (REPLY_BYTES // 4)

        class Filling:
            calls = 0

            async def complete(self, query):
                self.calls += 1
                await asyncio.sleep(0.01)
                fill()
                return Reply(text, cost_usd=float(query.id))

        provider, queries = Filling(), [query(n) for n in range(5)]
        outcomes = ask_all(Asker(run, settings(concurrency=3), {"optimizer": provider}), *queries)
        assert [type(x) for x in outcomes] == [DiskFull] * 5 and provider.calls == 3
        run.close()
        fill()
        with contextlib.suppress(DiskFull):
            Run.open(run.folder).close()
        (disk / "ballast").unlink()
        shutil.copytree(run.folder, moved := disk.with_name(disk.name + "-moved"))
        with Run.open(moved) as run:
            asker = Asker(run, settings(max_queries=0))
            assert ask_all(asker, *queries[:3]) == [Reply(text, cost_usd=float(n)) for n in range(3)]
            assert (asker.queries, asker.cost_usd, list(moved.glob(".reserve*"))) == (3, 3.0, [])
    """)


def test_a_call_whose_reply_would_have_no_room_is_not_sent(on_a_small_disk):
    on_a_small_disk("""
        fill(but=REPLY_BYTES // 2)
        (outcome,) = ask_all(Asker(run, settings(f"command:touch {disk}/asked")), query())
        assert isinstance(outcome, DiskFull) and "disk is full" in str(outcome)
        assert not (disk / "asked").exists() and run.journal.calls() == []
    """)


def test_a_command_can_still_print_its_reply(on_a_small_disk):
    on_a_small_disk("""
        line = f"command:cat /dev/zero > {disk}/ballast; head -c 100000 /dev/zero"
        assert isinstance(ask_all(Asker(run, settings(line)), query())[0], DiskFull)
        run.close()
        (disk / "ballast").unlink()
        assert Run.open(run.folder).journal.calls()[0].reply.text == "\\0" * 100_000
    """)


def test_a_slot_that_a_kill_left_unused_or_half_written_is_dropped(run):
    calls = [run.journal.record_call(Query(name, "fixer", ""), "openai", None) for name in "ab"]
    with run.reserve.slot() as whole, run.reserve.slot() as torn, run.reserve.slot() as unused:
        for slot, call in zip((whole, torn), calls, strict=True):
            run.reserve.keep(slot, call.seq, Reply("paid \udc80"))
    run.close()
    torn.write_bytes(torn.read_bytes().replace(b"paid", bytes(4)))
    unused.touch()
    with Run.open(run.folder) as again:
        assert [call.reply for call in again.journal.calls()] == [Reply("paid \udc80"), None]
    assert not list(run.folder.glob(".reserve*"))
