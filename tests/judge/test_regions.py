import dataclasses
import json

import pytest
import torch

from burnish.core.problem import Problem
from burnish.core.settings import JudgeSettings
from burnish.judge.judge import Judge
from burnish.workers.machine import Crew
from tests.graph.bench import problem
from tests.rules.regions.lowered import Lowered

SOURCE = problem("torch.relu(self.fc(x))", "self.fc = nn.Linear(24, 9)", "torch.randn(20, 24)")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_only_candidates_that_agree_with_the_twin_get_a_time(device, request, tmp_path, monkeypatch):
    if device == "cpu" and torch.cuda.is_available():
        pytest.skip("Triton's interpreter is off where there is a GPU")
    monkeypatch.chdir(tmp_path)
    (region,) = Lowered(SOURCE, "fp16", device=device).regions
    library, ours = region.candidates[:2]
    skips_relu = json.dumps(json.loads(library) | {"fused": 1, "direct": True})
    cannot_run = json.dumps(json.loads(ours) | {"tile": [3, 16, 16, 4, 2, 1, 0]})
    region = dataclasses.replace(region, candidates=(library, skips_relu, cannot_run, ours))
    broken = dataclasses.replace(region, family="unknown")
    with (
        Crew(request.getfixturevalue(device)) as crew,
        Judge(crew, Problem("p", SOURCE), JudgeSettings()) as judge,
    ):
        lost, trials = judge.try_regions([broken, region])
    assert [trial.time_ms is not None for trial in trials] == [True, False, False, True]
    assert "error" in trials[1].reason and "Error" in trials[2].reason
    assert all(trial.time_ms is None and "unknown" in trial.reason for trial in lost)
