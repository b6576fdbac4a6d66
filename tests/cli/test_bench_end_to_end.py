import json
import subprocess
import sys

PROBLEM = """
import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(16, 16)

    def forward(self, x):
        return torch.{activation}(self.linear(x))


def get_inputs():
    return [torch.randn(4, 16)]


def get_init_inputs():
    return []
"""


def test_a_suite_with_a_broken_file_is_scored_and_then_resumed(tmp_path):
    suite, out = tmp_path / "suite", tmp_path / "runs" / "suite"
    suite.mkdir()
    (suite / "1_relu.py").write_text(PROBLEM.format(activation="relu"))
    (suite / "2_broken.py").write_text("class Model(:\n")
    (suite / "10_tanh.py").write_text(PROBLEM.format(activation="tanh"), "utf-8-sig", newline="\r\n")

    def bench():
        flags = ["--baselines", "eager", "--no-rules", "--device", "cpu", "--json"]
        command = [sys.executable, "-m", "burnish", "bench", "suite", *flags]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout), done.stderr

    first, progress = bench()
    assert [(row["problem"], row["status"]) for row in first["problems"]] == [
        ("1_relu", "unchanged"),
        ("2_broken", "error"),
        ("10_tanh", "unchanged"),
    ]
    assert (first["scores"]["eager"]["geomean"], first["scores"]["eager"]["failures"]) == (1.0, 1)
    assert first == json.loads((out / "results.json").read_text())
    relu, broken, _ = first["problems"]
    assert relu["distance"] == relu["time_ms"] / relu["floor_ms"] and broken["distance"] is None
    assert "1_relu: unchanged" in progress
    assert (out / "1_relu" / "model.py").is_file()

    second, progress = bench()
    assert second["problems"][::2] == first["problems"][::2]
    assert "1 to run, 2 kept" in progress
