import json

import pytest
from typer.testing import CliRunner

from burnish.api.doctor import confinement
from burnish.cli import app
from burnish.workers.confinement import landlock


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


@pytest.mark.parametrize(("off", "open_to"), [("", None), ("files", "reading your files, writing outside")])
@pytest.mark.skipif(landlock.version() < landlock.SCOPES_VERSION, reason="needs Landlock's scopes")
def test_it_tries_the_confinement(cpu, monkeypatch, off, open_to):
    monkeypatch.setenv("BURNISH_UNCONFINED", off)
    finding = confinement(cpu)
    assert "the network" in finding.found and ("your files" in finding.found) == (not off)
    assert open_to in finding.fix if off else finding.fix is None


def test_with_confinement_off_every_attempt_gets_through(cpu, monkeypatch):
    monkeypatch.setenv("BURNISH_UNCONFINED", "all")
    finding = confinement(cpu)
    assert (finding.found, finding.required) == ("none is in force", False)
    assert "BURNISH_UNCONFINED is set" in finding.fix


@pytest.mark.gpu
def test_a_confined_worker_can_use_the_gpu(cuda):
    finding = confinement(cuda)
    assert "the network" in finding.found and not finding.required, finding
