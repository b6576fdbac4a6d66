import json

from typer.testing import CliRunner

from burnish.cli import app


def test_it_names_what_is_there_and_never_shows_a_key():
    env = {"OPENAI_API_KEY": "hush-hush", "CXX": "no-such-compiler"}
    done = CliRunner().invoke(app, ["doctor", "--device", "cpu", "--json"], env=env)
    checkup = json.loads(done.stdout)
    assert (done.exit_code, checkup["ready"]) == (0, True)
    assert "(cpu)" in checkup["findings"]["device"]["found"]
    assert "OPENAI_API_KEY" in checkup["findings"]["llm keys"]["found"]
    assert "CXX" in checkup["findings"]["c++"]["fix"]
    assert "hush" not in done.output


def test_it_lists_the_feedback_tools_and_the_mcp_sdk(tmp_path):
    (tmp_path / "ncu").write_text("#!/bin/sh\necho Version 2025.3.1\n")
    (tmp_path / "ncu").chmod(0o755)
    env = {"PATH": str(tmp_path), "CUDA_HOME": str(tmp_path)}
    found = json.loads(CliRunner().invoke(app, ["doctor", "--device", "cpu", "--json"], env=env).stdout)
    ncu, sanitizer, sdk = (found["findings"][name] for name in ("ncu", "compute-sanitizer", "mcp"))
    assert (found["ready"], ncu["found"], ncu["fix"], sdk["fix"]) == (True, "2025.3.1", None, None)
    assert "races" in sanitizer["found"] and "CUDA_HOME" in sanitizer["fix"]


def test_a_missing_gpu_is_not_ready():
    done = CliRunner().invoke(app, ["doctor", "--device", "cuda"], env={"CUDA_VISIBLE_DEVICES": ""})
    assert done.exit_code == 2
    assert ["missing", "device"] in [line.split()[:2] for line in done.stdout.splitlines()]
    assert "Not ready" in done.stdout
