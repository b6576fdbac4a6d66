"""How a Run gets each Region's choice. The judge and the rules are scripted."""

import asyncio
import types

import pytest

from burnish.api.lab import RunLab
from burnish.core.plain import to_plain
from burnish.core.problem import Environment, Problem
from burnish.core.region import Region, Trial
from burnish.core.settings import SearchSettings, Settings
from burnish.runs.run import Run

TIMED, BROKEN = Region("matmul", "{}", ("a", "b")), Region("mean", "{}", ("a", "b"))
ONLY = Region("elementwise", "{}", ("a",))


@pytest.mark.parametrize("cache", [True, False])
def test_a_region_is_measured_once_a_run_and_with_the_cache_once_for_all(cache, tmp_path, monkeypatch):
    measured, given = [], []

    def workshop(_, method, steps, choices=None):
        given.append(choices)
        return to_plain([TIMED, BROKEN, ONLY]) if method == "regions" else "# source"

    def try_regions(regions):
        measured.append([region.family for region in regions])
        return [[Trial(2.0), Trial(1.0)] if r == TIMED else [Trial(reason="it crashed")] * 2 for r in regions]

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(RunLab, "call_workshop", workshop)
    monkeypatch.setattr(RunLab, "open_judge", lambda _: types.SimpleNamespace(try_regions=try_regions))
    crew = types.SimpleNamespace(machine=types.SimpleNamespace(environment=Environment("cuda", "A GPU", "2")))
    asker, settings = (
        types.SimpleNamespace(queries=0, cost_usd=0),
        Settings(search=SearchSettings(cache=cache)),
    )
    for name in ("first", "second"):
        with Run.create(tmp_path / name, Problem("case", ""), settings) as run:
            lab = RunLab(run, crew, asker, lambda _: None)
            for steps in (["kernels"], ["kernels", "parallel_streams"]):
                asyncio.run(lab.emit(steps))
                assert given[-1] == {TIMED.fingerprint: 1, BROKEN.fingerprint: 0, ONLY.fingerprint: 0}
            assert list(lab.remarks) == ["A mean Region could not be measured: it crashed"]
    assert measured == [["matmul", "mean"], ["mean"] if cache else ["matmul", "mean"]]
