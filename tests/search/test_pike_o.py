import asyncio
import re
import zlib

import pytest

from burnish.api.config import settings_from
from burnish.core.errors import BudgetSpent, Waiting
from burnish.core.problem import Problem
from burnish.core.program import Program
from burnish.core.settings import Settings
from burnish.core.verdict import Judged, Ratio, Verdict
from burnish.runs.run import Run
from burnish.search.pike_o import PikeO
from tests.search.fake_lab import FakeLab, program

PROBLEM = Problem("tiny", "class Model: ...\n")


def settings(max_queries, spec="openai:scripted", seed=0, **pike_o):
    sections = {"budget": {"max_queries": max_queries}, "llm": {"spec": spec}, "search": {"seed": seed}}
    return settings_from({**sections, "pike_o": pike_o})


@pytest.fixture
def run(tmp_path):
    with Run.create(tmp_path / "run", PROBLEM, Settings()) as run:
        yield run


def evolve(lab, start=None):
    return lab.search(start, PikeO(lab.settings))


def numbered(query):
    """Iteration i writes a Program of speed i."""
    return program(int(query.id[7:10]))


def shown(lab, number):
    """The speeds of the Programs in a prompt. The parent's is first."""
    return [int(speed) for speed in re.findall(r"speed = (\d+)", lab.asked[f"pikeo-i{number:03}"].prompt)]


def moody(query):
    luck = zlib.crc32((query.id + query.prompt).encode())
    return [program(luck % 50 + 1, "x" * (luck % 7)), program(None, luck), "Sorry."][luck % 5 % 3]


def test_an_iteration_sees_those_that_are_in_flight_iterations_older(run):
    lab = FakeLab(run, settings(30, in_flight=4, archive=1, explore=0, exploit=1, crossover=False), numbered)
    assert isinstance(evolve(lab), BudgetSpent)
    assert [shown(lab, i) for i in range(1, 28)] == [[]] * 4 + [[i - 4] for i in range(5, 28)]
    assert {query.role for query in lab.asked.values()} == {"optimizer"}


def test_islands_take_turns_and_keep_their_own_lines(run):
    lab = FakeLab(run, settings(24, in_flight=1, explore=1, exploit=0, crossover=False), numbered)
    evolve(lab)
    assert [shown(lab, i) for i in (1, 2, 3)] == [[], [], []]
    assert all(shown(lab, i)[0] % 3 == i % 3 for i in range(4, 25))


def test_a_child_joins_its_parents_island_and_a_prompt_holds_its_top_three_and_more(run):
    lab = FakeLab(run, settings(20, in_flight=1, archive=1, explore=0, exploit=1), numbered)
    evolve(lab)
    assert shown(lab, 20)[:3] == [19, 18, 17]
    assert 6 <= len(shown(lab, 20)) == len(set(shown(lab, 20))) <= 8
    assert lab.judged[-1].program.parent == lab.judged[-2].program.id


def test_the_start_is_the_one_to_beat_and_never_a_parent(run):
    verdict = Verdict("correct", "", speedup={"eager": Ratio(40, 40, 40)})
    lab = FakeLab(run, settings(2, in_flight=1, explore=0), numbered)
    evolve(lab, Judged(Program("by_rules = 1", "rules"), verdict))
    first, second = (query.prompt for query in lab.asked.values())
    assert "by_rules" in first and "by_rules" not in second
    assert "40.00 times" in second and shown(lab, 2) == [1]


def test_an_edit_is_the_next_parent_and_a_broken_one_is_repaired_first(run):
    edits = {"pikeo-i003": ["speed = 0.5", "broken = 1"]}
    lab = FakeLab(run, settings(5, in_flight=1, crossover=False), numbered, edits=edits.get)
    evolve(lab)
    assert "speed = 0.5" in lab.asked["pikeo-i003"].prompt
    assert "broken = 1" in lab.asked["pikeo-i004-fix1"].prompt
    assert shown(lab, 5) == [4]


def test_only_the_seed_changes_the_search_not_the_order_of_replies_or_resuming(tmp_path):
    def prompts(name, budgets, seed=0):
        asked = []
        with Run.create(tmp_path / name, PROBLEM, Settings()) as run:
            for budget in budgets:
                chosen = settings(budget, seed=seed, in_flight=4, migration_interval=3, population=8)
                lab = FakeLab(run, chosen, moody, shuffle=f"{name}{budget}")
                assert isinstance(evolve(lab), BudgetSpent)
                asked += lab.asked.values()
        assert len(asked) == len({query.id for query in asked}) == budgets[-1]
        return set(asked)

    straight = prompts("straight", [90])
    assert prompts("resumed", [1, 4, 9, 9, 23, 60]) < straight
    assert not prompts("other", [40], seed=1) < straight


def test_files_get_every_prompt_in_flight_in_one_sitting(run):
    exchange = run.folder / "exchange"

    def sitting(**replies):
        for name, text in replies.items():
            (exchange / f"pikeo-{name.replace('_', '-')}.reply.md").write_text(text)
        halt = evolve(FakeLab(run, settings(7, "files", in_flight=3)))
        names = {path.name.split(".")[0].removeprefix("pikeo-") for path in exchange.iterdir()}
        return type(halt), sorted(n for n in names if not (exchange / f"pikeo-{n}.reply.md").exists())

    assert sitting() == (Waiting, ["i001", "i002", "i003"])
    assert sitting(i001=program(2), i003=program(None)) == (Waiting, ["i002", "i003-fix1", "i004"])
    assert sitting(i002="", i003_fix1=program(3)) == (Waiting, ["i004", "i005", "i006"])
    assert sitting(i004=program(4), i005=program(5), i006=program(6)) == (BudgetSpent, [])
    assert sorted(one.speed for one in run.journal.all_judged()) == [0, 2, 3, 4, 5, 6]


def test_cancelling_ends_every_iteration(run):
    class Stuck(FakeLab):
        async def judge(self, key, programs):
            self.judged.append(key)
            await asyncio.Event().wait()

    async def main():
        lab = Stuck(run, settings(50), numbered)
        search = asyncio.create_task(PikeO(lab.settings).search(lab, None))
        while len(lab.judged) < 10 and not search.done():
            await asyncio.sleep(0)
        search.cancel()
        await asyncio.wait([search])
        return search.cancelled(), len(asyncio.all_tasks())

    assert asyncio.run(main()) == (True, 1)
