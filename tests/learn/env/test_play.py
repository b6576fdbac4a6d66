"""`burnish play`, on the real judge."""

import contextlib
import json
import signal
import subprocess
import sys

import psutil
import pytest
from typer.testing import CliRunner

from burnish.cli import app
from burnish.learn.env import play
from burnish.learn.env.actions import Action
from burnish.workers.machine import Machine
from tests.learn.env.scripted import ENDING, FAST, SLOW, TRIAL, WRONG
from tests.processes import is_gone, wait_until
from tests.sources import problem_source

pytestmark = pytest.mark.usefixtures("one_fork_server")

SOLUTION = FAST.replace("* 2", "* 2  # The known answer.")
OTHER = FAST.replace("torch.tanh(x) * 2", "2 * torch.tanh(x)")
REPLIES = [
    "ACTION: inspect",
    str(Action("modify", FAST)),
    *TRIAL,
    str(Action("modify", WRONG)),
    *TRIAL[:2],
    "recover",
    str(Action("modify", OTHER)),
    *TRIAL,
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, cpu):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(play, "devices_for", lambda _: contextlib.nullcontext(cpu))
    for name, text in {"slow.py": SLOW, "fast.py": SOLUTION, "wrong.py": WRONG}.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def run(line):
    done = CliRunner().invoke(app, ["play", *line.split(), "--json"])
    return done.exit_code, json.loads(done.stdout) if done.stdout else done.stderr


def answer(folder, episode, replies, start=1):
    for number, reply in enumerate(replies, start):
        (folder / "out/exchange" / f"{episode}-{number:02}.reply.md").write_text(reply)


def test_files_wait_side_by_side_and_a_resume_replays_exactly(folder, monkeypatch):
    line = "slow.py --target 2 --solution fast.py --llm files --episodes 2 -o out"
    monkeypatch.setattr(Machine, "width", 2)

    code, summary = run(line)

    assert (code, summary["status"]) == (3, "waiting") and "the same command" in summary["episodes"][0][
        "reason"
    ]
    assert sorted(x.name for x in folder.glob("out/exchange/*")) == [
        "slow.1-01.prompt.md",
        "slow.2-01.prompt.md",
    ]

    answer(folder, "slow.1", REPLIES)
    answer(folder, "slow.2", ["Hm."] * 16)
    assert run(line)[0] == 3
    waiting = (folder / "out/exchange/slow.1-16.prompt.md").read_text()
    with monkeypatch.context() as no_workers:
        no_workers.setattr(Machine, "launch", None)
        assert run(line)[0] == 3
    assert (folder / "out/exchange/slow.1-16.prompt.md").read_text() == waiting

    # Two equal Programs may differ by noise, and then one more action is due.
    ending = ["recover", *ENDING] if "slower than the best" in waiting else ENDING
    answer(folder, "slow.1", ending, start=16)
    code, summary = run(line)
    report = json.loads((folder / "out/episodes/slow.1.json").read_text())

    assert (code, summary["successes"], summary["queries"]) == (0, 1, 31 + len(ending))
    assert (report["format"], report["player"], report["trainable"]) == (1, "files", True)
    assert report["oracle"]["success"] and report["recoveries"] >= 1
    assert run(line) == (0, summary) and json.loads((folder / "out/summary.json").read_text()) == summary
    assert not any(b"known answer" in x.read_bytes() for x in folder.glob("out/**/*") if x.is_file())

    assert "another model" in run(line.replace("files", "command:cat"))[1]
    code, changed = run(line.replace("--target 2", "--target 3"))
    assert code == 2 and "another Problem, target" in changed["episodes"][0]["reason"]


def test_a_folder_keeps_to_its_kind_of_device():
    assert run("slow.py --target 2 --llm files --device cpu")[0] == 3
    code, summary = run("slow.py --target 2 --llm files --device cuda")
    assert code == 2 and "on another device" in summary["episodes"][0]["reason"]


def test_a_cap_stops_the_episode_and_a_larger_one_goes_on(folder):
    line = "slow.py --target 2 --llm command:true -o out"

    code, summary = run(f"{line} --max-queries 3")

    assert (code, summary["status"], summary["queries"]) == (3, "stopped", 3)
    code, summary = run(line)
    assert (code, summary["queries"], summary["mean_reward"]) == (0, 16, -4)


def test_a_failed_oracle_is_exit_1_and_not_to_be_trained_on():
    code, summary = run("slow.py --target 2 --solution wrong.py --oracle")
    (row,) = summary["episodes"]

    assert (code, row["success"], row["trainable"]) == (1, False, False)
    assert "do not train" in row["reason"] and "is wrong" in row["reason"]


def test_a_scenario_that_cannot_be_played_does_not_stop_the_others(folder):
    (folder / "zero.py").write_text(problem_source("return x * 0"))
    for name in ("zero", "slow"):
        (folder / f"{name}.toml").write_text(f'problem = "{name}.py"\ntarget = 2\noracle = ["fast.py"]\n')

    code, summary = run("zero.toml slow.toml --oracle")

    assert code == 1
    assert [(x["status"], x["success"]) for x in summary["episodes"]] == [
        ("unverifiable", False),
        ("done", True),
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--oracle", "Say what to play"),
        ("--split train", "Choose one player"),
        ("--split train --oracle --llm files", "Choose one player"),
        ("--split test --oracle", "train, eval or hidden"),
        ("--split train --oracle --target 2", "--target is for a PROBLEM"),
        ("--split train --oracle --episodes 0", "above 0"),
        ("--split train --oracle --baselines tuned", "Leave out --baselines"),
        ("--split train --oracle --precision bf16", "Leave out --precision"),
        ("--split train --oracle --solution fast.py", "one PROBLEM"),
        ("slow.py --oracle", "Give --target"),
        ("slow.py --oracle --target 2", "has no oracle"),
        ("slow.py --llm files --target 0", "above 0"),
        ("slow.py slow.py --llm files --target 2", "Give each once"),
        ("gone.py --llm files --target 2", "does not exist"),
        ("slow.py --llm files --target 2 -o .", "occupied"),
        ("nothing --oracle", "Choose from"),
    ],
)
def test_bad_usage_gets_one_message_and_leaves_nothing(line, message, folder):
    code, said = run(line)

    assert code == 2 and message in said and "Traceback" not in said
    assert not (folder / "runs").exists()


def test_ctrl_c_in_a_judgement_ends_the_workers(folder):
    (folder / "stuck.py").write_text(f"import time\ntime.sleep(600)\n{FAST}")
    line = "slow.py --target 2 --solution stuck.py --solution fast.py --oracle --device cpu"
    with subprocess.Popen(
        [sys.executable, "-m", "burnish", "play", *line.split()], stderr=subprocess.PIPE, text=True
    ) as command:
        assert any("action 3" in said for said in command.stderr)
        workers = psutil.Process(command.pid).children(recursive=True)
        command.send_signal(signal.SIGINT)
        rest = command.communicate(timeout=120)[1]

    assert command.returncode == 3 and "Traceback" not in rest
    assert workers and wait_until(lambda: all(map(is_gone, workers)))
