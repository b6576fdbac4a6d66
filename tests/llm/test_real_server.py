"""PIKE-B against a real OpenAI-compatible server. The model is far too small to write a Program."""

import http.client
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import closing

import pytest

from burnish.runs.run import Run

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROBLEM = """
import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(16, 16)

    def forward(self, x):
        return torch.tanh(self.linear(x))


def get_inputs():
    return [torch.randn(4, 16)]


def get_init_inputs():
    return []
"""

pytestmark = pytest.mark.llm


def is_healthy(port):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except OSError:
            return False


@pytest.fixture
def url(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", MODEL]
    command += ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    quiet = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    log = tmp_path / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(command, env=os.environ | quiet, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 900  # The first start downloads 270 MB.
        while not is_healthy(port):
            if server.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"The server did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()


def test_a_search_survives_a_real_models_useless_replies(url, tmp_path):
    problem, folder = tmp_path / "tiny.py", tmp_path / "run"
    problem.write_text(PROBLEM)
    command = [sys.executable, "-m", "burnish", "optimize", problem, "-o", folder, "--json"]
    command += ["--device", "cpu", "--no-rules", "--strategy", "pike-b", "--baselines", "eager"]
    command += ["--llm", f"openai:{MODEL}", "--llm-url", url, "--max-queries", "6"]
    command += ["--set", "llm.max_tokens=128", "--set", "pike.candidates=2"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=1200)

    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert (result["status"], result["queries"], result["cost_usd"]) == ("unchanged", 6, None)
    with Run.open(folder) as run:
        replies = [call.reply for call in run.journal.calls()]
    assert len(replies) == 6
    for reply in replies:
        assert MODEL in reply.model
        assert reply.input_tokens > 100
        assert 0 < reply.output_tokens <= 128
    assert any(reply.text.strip() for reply in replies)
