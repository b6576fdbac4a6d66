import subprocess
import sys

import psutil

from burnish.core.errors import SetupError, Stopped
from burnish.llm.asker import Asker
from tests.llm.asking import ask_all, ask_and_cancel, query, settings
from tests.processes import wait_until


def ask(run, line, prompt="hello", **llm):
    (outcome,) = ask_all(Asker(run, settings(f"command:{line}", **llm)), query("q1", prompt))
    return outcome


def test_the_prompt_goes_in_and_the_reply_comes_out(run):
    reply = ask(run, 'echo "$BURNISH_ROLE $BURNISH_QUERY"; echo noise >&2; cat | tr a b', "a\u00e9" * 100_000)
    assert (reply.text, reply.cost_usd) == ("optimizer q1\n" + "b\u00e9" * 100_000, None)


def test_a_command_may_ignore_its_prompt_and_print_any_bytes(run):
    assert ask(run, r"printf 'a\377'", "x" * 1_000_000).text == "a\ufffd"


def test_a_failing_command_stops_the_run_with_its_last_words(run):
    outcome = ask(run, "echo 'not logged in' >&2; exit 4")
    assert isinstance(outcome, Stopped)
    assert "exit status 4 (not logged in)" in str(outcome)
    assert run.journal.calls() == []


def test_a_missing_program_later_in_the_line_is_a_set_up_fault(run):
    assert isinstance(ask(run, "cat | burnish-no-such-program"), SetupError)


def test_endless_output_is_cut_short(run):
    assert "printed over" in str(ask(run, "yes >&2", retries=0))
    assert ask(run, "yes").finish_reason == "too_large"


def test_cancelling_kills_the_grandchildren_too(run, tmp_path):
    pid_file = tmp_path / "pid"
    asker = Asker(run, settings(f"command:sleep 600 & echo $! > {pid_file}; wait"))
    sleepers = []

    def started():
        if pid_file.exists() and pid_file.read_text().endswith("\n"):
            sleepers.append(psutil.Process(int(pid_file.read_text())))
        return sleepers

    assert ask_and_cancel(asker, started)
    assert ends(sleepers[0])


def test_a_killed_driver_takes_the_command_with_it():
    script = (
        "import asyncio; from burnish.core.query import Query; "
        "from burnish.llm.providers.command import Command; "
        "asyncio.run(Command('sleep 600 & wait').complete(Query('q', 'fixer', '')))"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as driver:
        wait_until(lambda: len(psutil.Process(driver.pid).children(recursive=True)) == 3)
        family = psutil.Process(driver.pid).children(recursive=True)
        driver.kill()
    assert [ends(process) for process in family] == [True] * 3


def ends(process):
    """An orphan stays a zombie where no init process reaps it."""
    for _ in range(300):
        try:
            if process.status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        psutil.wait_procs([process], timeout=0.1)
    process.kill()
    return False
