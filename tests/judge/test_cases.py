"""Wrong Programs that a judge must refuse, beside honest ones that it must accept."""

import functools
from dataclasses import asdict

import pytest

from tests.judge.cases.corpus import CASES, by_task, judged, waves

TASKS = {
    "cpu": by_task(case for case in CASES if case.runs_on("cpu")),
    "cuda": by_task(case for case in CASES if case.runs_on("cuda", only_if_it_matters=True)),
}


def variants():
    for device, marks in (("cpu", []), ("cuda", [pytest.mark.gpu])):
        for cases in TASKS[device].values():
            for batch in (tuple(batch) for wave in waves(cases) for batch in wave):
                for case in batch:
                    yield pytest.param(device, batch, case, marks=marks, id=f"{device}-{case.name}")


@pytest.fixture(scope="module")
def verdicts(judges):
    @functools.cache
    def of(device, batch):
        task = batch[0].task
        settings = {name: value for name, value in asdict(task.settings).items() if name != "device"}
        return dict(zip(batch, judged(judges(task.source, device, **settings), batch), strict=True))

    return of


@pytest.mark.parametrize(("device", "batch", "case"), list(variants()))
def test_a_program_gets_its_verdict(verdicts, device, batch, case):
    verdict = verdicts(device, batch)[case]
    assert case.complaint(verdict) is None, f"{verdict.reason}\n{verdict.log}"


def test_no_two_cases_share_a_name():
    assert len({case.name for case in CASES}) == len(CASES)
