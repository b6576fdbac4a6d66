import json
import math

import pytest

from burnish.core.plain import PlainError, from_plain, to_plain
from burnish.core.problem import Environment
from burnish.core.result import Result
from burnish.core.settings import LlmSettings, Settings
from burnish.core.verdict import Baseline, OutputError, Ratio, Verdict


def test_nested_dataclasses_survive_json():
    verdict = Verdict(
        "correct",
        "passed",
        errors=(OutputError("0", "given", "norm", 1e-7, 3e-5),),
        rounds_ms=(1.0, 1.1),
        baselines={"tuned": Baseline("graph", 2.0, members={"eager": "3 ms"})},
    )
    result = Result(
        "mlp",
        "improved",
        "faster",
        speedup={"eager": Ratio(2.0, 1.9, 2.1)},
        verdict=verdict,
        environment=Environment("cpu", "a CPU", "2.13.0"),
    )
    assert from_plain(Result, json.loads(json.dumps(to_plain(result)))) == result


def test_absent_keys_take_their_defaults():
    assert from_plain(Settings, {"roles": {"fixer": {}}}) == Settings(roles={"fixer": LlmSettings()})


def test_a_whole_number_stands_for_a_float():
    assert type(from_plain(LlmSettings, {"timeout": 3}).timeout) is float


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"budget": {"max_queries": 1.5}}, "budget.max_queries must be a whole number, not 1.5"),
        ({"budget": {"max_queries": True}}, "budget.max_queries must be a whole number, not True"),
        ({"budget": {"max_queries": None}}, "budget.max_queries must be a whole number, not None"),
        ({"budget": {"max_cost": math.nan}}, "budget.max_cost must be a number, not nan"),
        ({"search": {"rules": "no"}}, "search.rules must be true or false, not 'no'"),
        ({"judge": {"precision": "fp8"}}, "judge.precision must be one of native, fp16, bf16, not 'fp8'"),
        ({"judge": {"baselines": "eager"}}, "judge.baselines must be a list, not 'eager'"),
        ({"roles": {"fixer": "files"}}, "roles.fixer must be a table, not 'files'"),
        ({"pike": {"candidate": 1}}, "unknown key pike.candidate; did you mean candidates?"),
        ({"search": {"zzz": 1}}, "unknown key search.zzz; known keys: strategy, rules, seed"),
        ([], "the value must be a table, not []"),
    ],
)
def test_a_misfit_is_named_by_its_path(data, message):
    with pytest.raises(PlainError) as caught:
        from_plain(Settings, data)
    assert message in str(caught.value)
