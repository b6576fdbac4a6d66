import pytest

from burnish.agents import coder, fixer, optimizer, verifier
from burnish.core.errors import BudgetSpent, SetupError
from burnish.core.problem import Problem
from burnish.core.settings import Budget, LlmSettings, Settings
from burnish.runs.run import Run
from burnish.search.pike_b import PikeB
from burnish.search.pike_o import PikeO
from burnish.search.stitch import Stitch
from tests.search.fake_lab import FakeLab, program

SETTINGS = Settings(llm=LlmSettings("command:unused"), budget=Budget(max_queries=30))
STRATEGIES = [PikeB(SETTINGS.pike), PikeO(SETTINGS), Stitch(SETTINGS.stitch)]


@pytest.fixture
def run(tmp_path):
    with Run.create(tmp_path / "run", Problem("tiny", ""), SETTINGS) as run:
        yield run


def script(query):
    return program(None if query.id[-1] in "13" else 0.5, query.id)


@pytest.mark.parametrize("strategy", STRATEGIES, ids=lambda strategy: type(strategy).__name__)
def test_a_resume_writes_no_prompt_whose_reply_has_been_read(run, strategy, monkeypatch):
    (first := FakeLab(run, SETTINGS, script)).search(strategy=strategy)
    written = []
    for role in (coder, fixer, optimizer, verifier):

        def spy(query_id, *arguments, query=role.query, **more):
            written.append(query_id)
            return query(query_id, *arguments, **more)

        monkeypatch.setattr(role, "query", spy)
    again = FakeLab(run, SETTINGS, script)
    assert isinstance(again.search(strategy=strategy), BudgetSpent)
    assert (again.asked, again.judged, again.stages) == ({}, [], first.stages)
    assert len(set(written) & set(first.asked)) <= 2  # The Verifier may have been between two tries.


@pytest.mark.parametrize("strategy", STRATEGIES[:2], ids=lambda strategy: type(strategy).__name__)
def test_a_fault_of_the_machine_waits_for_the_replies_in_flight(run, strategy):
    class Broken(FakeLab):
        async def judge(self, key, programs):
            raise SetupError("The device has gone.")

        async def complete(self, query):
            for _ in range(0 if query.id.endswith("01") else 20):
                await self.dawdle()
            return await super().complete(query)

    with pytest.raises(SetupError):
        Broken(run, SETTINGS, script).search(strategy=strategy)
    calls = run.journal.calls()
    assert len(calls) >= 10 and all(call.reply for call in calls)
