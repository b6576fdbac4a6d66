"""`burnish mcp`, driven over standard input and output by the official client."""

import asyncio
import json
import os
import signal
import subprocess
import sys

import psutil
import pytest
import torch
from mcp import Client, MCPError, StdioServerParameters
from typer.testing import CliRunner

import burnish
from burnish.cli import app
from burnish.runs import person
from burnish.runs.run import Run
from tests.api.reported import assert_profiled
from tests.api.scripted import BROKEN, PROBLEM, command
from tests.processes import is_gone, wait_until
from tests.sources import problem_source, program_source

FLAGS = ["--device", "cpu", "--baselines", "eager", "--no-rules"]
SUBCLASS = """\
print("A Program may print.")


class ModelNew(Model):
    def forward(self, x, y=None):
        return self.linear(x).tanh()
"""
UNUSED_KERNEL = """\
import triton


@triton.jit
def add_up(total):
    for step in range(4):
        total += step
"""


def connect(folder, *flags):
    program, *arguments = command("mcp", *FLAGS, *flags)
    return Client(StdioServerParameters(command=program, args=arguments, cwd=folder, env=dict(os.environ)))


async def answer(client, tool, progress=None, **arguments):
    result = await client.call_tool(tool, arguments, progress_callback=progress)
    assert not result.is_error, result.content[0].text
    return result.structured_content


async def refusal(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error, result.structured_content
    return result.content[0].text


def test_a_whole_optimization(tmp_path):
    (tmp_path / "wasteful.py").write_text(PROBLEM)
    (tmp_path / "fast.py").write_text(SUBCLASS)
    stages = []

    async def hear(progress, total, message):
        stages.append(message)

    async def optimize():
        async with connect(tmp_path) as client:
            opened = await answer(client, "open_run", hear, problem="wasteful.py")
            assert (opened["inputs"], opened["best"]) == ("float32[12, 24] on cpu", None)
            assert "studying the reference" in stages
            briefing = await answer(client, "inspect")
            assert "x.repeat(512" in briefing["task"] and "load_state_dict" in briefing["contract"]
            assert "tanh" in (await answer(client, "profile"))["reports"]["profiler"]
            assert "--no-rules" in await refusal(client, "run_rules")

            wrong = await answer(client, "submit", source=BROKEN, label="no tanh")
            assert (wrong["program"]["status"], wrong["best"]) == ("wrong", None) and wrong["accuracy"]
            assert "Only a correct" in await refusal(client, "profile", program=wrong["program"]["id"])

            with pytest.raises(MCPError, match="timed out"):
                await client.call_tool("submit", {"path": "fast.py"}, read_timeout_seconds=0.2)
            fast = await answer(client, "submit", path="fast.py")
            assert fast["best"] == fast["program"] and fast["program"]["speedup"]["low"] > 2
            profiled = await answer(client, "profile", program=fast["program"]["id"])
            assert "tanh" in profiled["reports"]["profiler"]
            listed = (await answer(client, "list_programs"))["programs"]
            assert [entry["label"] for entry in listed] == ["fast.py", "no tanh"]
            page = await answer(client, "read_program", program=listed[0]["id"])
            assert page["source"].endswith(SUBCLASS) and page["verdict"] == fast

            kernel = (await answer(client, "submit", source=UNUSED_KERNEL))["program"]
            assert "add_up" in (await answer(client, "diagnose", program=kernel["id"]))["reports"]["analyzer"]

            outcome = await answer(client, "finish")
            assert await answer(client, "finish") == outcome
            # The Run is free for other commands, while the server lives.
            resumed = CliRunner().invoke(app, ["resume", opened["run"], "--json"])
            assert json.loads(resumed.stdout)["speedup"] == outcome["speedup"]
            assert (await answer(client, "open_run", run=opened["run"]))["best"]["origin"] == "user"
            return outcome

    outcome = asyncio.run(optimize())
    assert (outcome["status"], outcome["origin"]) == ("improved", "user")
    assert json.loads((tmp_path / "runs/wasteful/result.json").read_text())["status"] == "improved"
    assert outcome["report"] == str(tmp_path / "runs/wasteful/report.html")
    assert_profiled(tmp_path / "runs/wasteful")
    model, x = burnish.load(tmp_path / "runs/wasteful", device="cpu"), torch.randn(12, 24)
    with torch.no_grad():
        torch.testing.assert_close(model(x), model.linear(x).tanh())


def test_a_mistake_is_a_tool_error_with_its_cause(tmp_path):
    (tmp_path / "raises.py").write_text(problem_source("return x @ x"))
    mistakes = [
        ("inspect", {}, "No Run is open"),
        ("finish", {}, "No Run is open"),
        ("open_run", {}, "Give `problem`"),
        ("open_run", {"problem": "absent.py"}, "absent.py does not exist"),
        ("open_run", {"run": "absent"}, "absent does not exist"),
        ("open_run", {"run": "a", "dims": ["n=1"]}, "keeps its inputs"),
        ("open_run", {"problem": "raises.py", "run": "."}, "empty folder as `run`"),
        ("open_run", {"problem": "raises.py", "precision": "bf16"}, "with the precision native"),
        ("open_run", {"problem": "raises.py", "precision": "fp8"}, "'native', 'fp16' or 'bf16'"),
        ("open_run", {"problem": "raises.py"}, "forward raised RuntimeError at line 12"),
        ("submit", {"source": BROKEN}, "No Run is open"),
    ]

    async def err():
        async with connect(tmp_path, "--precision", "native") as client:
            assert all(tool.description and tool.output_schema for tool in (await client.list_tools()).tools)
            for tool, arguments, cause in mistakes:
                assert cause in await refusal(client, tool, **arguments)

    asyncio.run(err())
    assert os.listdir(tmp_path) == ["raises.py"]


@pytest.mark.parametrize(("end", "code"), [("disconnect", 0), ("SIGTERM", 3), ("SIGKILL", -9)])
def test_an_end_in_mid_judgement_keeps_the_program_and_leaves_no_process(tmp_path, monkeypatch, end, code):
    monkeypatch.setenv("BURNISH_ALLOW_WRITE", str(tmp_path))
    (tmp_path / "wasteful.py").write_text(PROBLEM)
    building = tmp_path / "building"
    hangs = program_source(
        "pass", top=f"import time; open({str(building)!r}, 'w'); print(1); time.sleep(600)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    def send(method, params, **request):
        print(
            json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **request}), file=server.stdin
        )
        server.stdin.flush()
        return "id" in request and request["id"] < 3 and json.loads(server.stdout.readline())["result"]

    with subprocess.Popen(command("mcp", *FLAGS), cwd=tmp_path, **pipes) as server:
        try:
            client = {"name": "test", "version": "1"}
            send(
                "initialize",
                {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client},
                id=1,
            )
            send("notifications/initialized", {})
            send("tools/call", {"name": "open_run", "arguments": {"problem": "wasteful.py"}}, id=2)
            send("tools/call", {"name": "submit", "arguments": {"source": hangs}}, id=3)
            wait_until(building.exists)
            workers = psutil.Process(server.pid).children(recursive=True)
            server.stdin.close() if end == "disconnect" else server.send_signal(getattr(signal, end))
            assert server.wait(60) == code
            assert all(json.loads(line)["jsonrpc"] for line in server.stdout)
        finally:
            server.kill()
    assert workers and wait_until(lambda: all(map(is_gone, workers)))
    with Run.open(tmp_path / "runs/wasteful") as run:
        assert ([p.source for p in person.programs(run.journal)], run.journal.all_judged()) == ([hangs], [])


def test_without_the_sdk_it_says_how_to_get_it():
    script = (
        "import sys; sys.modules['mcp'] = None; sys.argv[1:] = ['mcp']; import burnish.cli as c; c.main()"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    (message,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (2, "") and "pip install 'mcp" in message
