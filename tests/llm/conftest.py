import os

import pytest

from burnish.core.problem import Problem
from burnish.core.settings import Settings
from burnish.runs.run import Run


@pytest.fixture(autouse=True)
def no_real_account(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def run(tmp_path):
    with Run.create(tmp_path / "run", Problem("tiny", ""), Settings()) as run:
        yield run
