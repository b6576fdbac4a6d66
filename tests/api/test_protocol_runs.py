"""Whole Runs under a paper's check."""

import pytest
import torch

import burnish
from burnish.api.config import settings_from
from burnish.api.optimize import optimize
from burnish.runs.run import read_model
from tests.api.scripted import Scripted
from tests.sources import problem_source, program_source

LAYERS = "self.{}, self.norm = nn.Linear(24, 8), nn.BatchNorm1d(8)"
WASTEFUL = "return self.norm(sum(self.linear(x) for _ in range(64)) / 64)"
RENAMED = program_source("return self.norm(self.other(x)) + 5e-5", LAYERS.format("other"))


@pytest.mark.parametrize("protocol", ["pike", "kernelbench"])
@torch.no_grad()
def test_the_fast_path_serves_only_the_mode_and_the_weights_that_were_checked(cpu, tmp_path, protocol):
    llm, training = Scripted(tmp_path, first=RENAMED), protocol == "kernelbench"
    llm.problem.write_text(problem_source(WASTEFUL, LAYERS.format("linear")))
    chosen = {"judge": {"protocol": protocol}, "search": {"rules": training, "strategy": "pike-b"}}
    result = optimize(llm.problem, llm.run, settings_from(chosen, llm.settings(max_queries=2)), machine=cpu)
    assert (result.status, result.origin, result.verdict.protocol) == ("improved", "agent", protocol)
    assert "looser" in read_model(llm.run) and ("rules are for eval mode" in result.reason) == training

    model, x = burnish.load(llm.run), torch.randn(12, 24)

    def is_fast():
        before = model.reference_calls
        torch.testing.assert_close(model(x), model.norm(model.linear(x)), atol=1e-4, rtol=0)
        return model.reference_calls == before

    assert is_fast() != training
    model.train()
    assert is_fast() == training
    model.train(training)
    model.load_state_dict({key: 2 * value for key, value in model.state_dict().items()})
    assert not is_fast()
