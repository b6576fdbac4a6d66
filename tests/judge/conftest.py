import contextlib

import pytest

from burnish.core.problem import Problem
from burnish.core.settings import JudgeSettings
from burnish.judge.judge import Judge
from burnish.workers.machine import Crew


@pytest.fixture(scope="module")
def judges(request):
    """Opens a Judge, or gives the last one again if it is for the same Problem and settings."""
    opened = {}
    with contextlib.ExitStack() as stack:

        def judge_for(source, device="cpu", baselines=("eager",), **settings):
            key = source, device, JudgeSettings(baselines=baselines, **settings)
            if key not in opened:
                opened.clear()
                stack.close()
                crew = stack.enter_context(Crew(request.getfixturevalue(device)))
                opened[key] = stack.enter_context(Judge(crew, Problem("test", source), key[2]))
            return opened[key]

        yield judge_for
