import asyncio
import dataclasses
import re
import signal
import subprocess
import sys
import zlib
from collections import Counter
from pathlib import Path

import pytest

from burnish.core.errors import BudgetSpent, Stopped, Waiting
from burnish.core.problem import Problem
from burnish.core.program import Program
from burnish.core.settings import (
    Budget,
    FeedbackPolicy,
    FeedbackSettings,
    LlmSettings,
    PikeSettings,
    Settings,
    Use,
)
from burnish.core.verdict import Judged, Ratio, Verdict
from burnish.llm.endpoint import roles_used
from burnish.runs.run import Run
from burnish.search.pike_b import PikeB
from tests.search.fake_lab import FakeLab, program

PROBLEM = Problem("tiny", "class Model: ...\n")


def settings(max_queries, spec="openai:scripted", **pike):
    return Settings(budget=Budget(max_queries), llm=LlmSettings(spec), pike=PikeSettings(**pike))


@pytest.fixture
def run(tmp_path):
    with Run.create(tmp_path / "run", PROBLEM, Settings()) as run:
        yield run


def by_id(replies):
    return lambda query: replies.get(query.id.removeprefix("pikeb-"), "Sorry.")


def seed_speeds(lab, round_):
    prompts = [query.prompt for name, query in sorted(lab.asked.items()) if f"-r{round_:02}-" in name]
    return [int(speed) for prompt in prompts for speed in re.findall(r"speed = (\d+)", prompt)]


def moody(query):
    """Depends on the whole prompt, so any change in the search's course shows in what follows."""
    luck = zlib.crc32((query.id + query.prompt).encode())
    return [program(luck % 7 + 1, luck % 3), program(None, luck), "1. Try.\n2. Again."][luck % 3]


def test_a_broken_program_is_repaired_and_then_improved(run):
    replies = {
        "ideas": "1. Fuse it.\n2. Fold it.",
        "r01-c01": program(None, "first"),
        "r01-c01-fix1": "I give up.",
        "r01-c01-fix2": program(3),
        "r01-c02": program(2),
        "r02-c01": program(5),
    }
    lab = FakeLab(run, settings(7, candidates=2), by_id(replies))
    assert isinstance(lab.search(), BudgetSpent)
    assert "Fuse it." in lab.asked["pikeb-r01-c01"].prompt
    assert "Fold it." in lab.asked["pikeb-r01-c02"].prompt
    for part in ("'first'", "It has no speed.", "Traceback: the log"):
        assert part in lab.asked["pikeb-r01-c01-fix2"].prompt

    programs = {one.program.id: one.program for one in lab.judged}
    lineage = [max(lab.judged, key=lambda one: one.speed).program]
    while lineage[-1].parent:
        lineage.append(programs[lineage[-1].parent])
    assert [one.query for one in lineage] == ["pikeb-r02-c01", "pikeb-r01-c01-fix2", "pikeb-r01-c01"]
    assert {one.origin for one in lineage} == {"agent"}
    assert lab.stages[:3] == ["PIKE-B: ideas", "PIKE-B: round 1", "PIKE-B: round 2"]


def test_the_four_fastest_get_3_3_2_and_2_children(run):
    lab = FakeLab(run, settings(21), by_id({f"r01-c{n:02}": program(min(n, 9)) for n in range(1, 11)}))
    lab.search()
    assert Counter(seed_speeds(lab, 2)) == {9: 3, 8: 3, 7: 2, 6: 2}
    assert len(lab.judged) == 9


@pytest.mark.parametrize(("rank", "third"), [("round", 2), ("history", 9)])
def test_seeds_come_from_the_round_or_the_history(run, rank, third):
    replies = {"r01-c01": program(9), "r02-c01": program(2)}
    lab = FakeLab(run, settings(4, candidates=1, rank=rank, brainstorm=False), by_id(replies))
    lab.search()
    assert [seed_speeds(lab, round_) for round_ in (2, 3, 4)] == [[9], [third], [9]]


@pytest.mark.parametrize("reply", ["", "Sorry.", program(None), "```python\nimport"])
def test_useless_replies_spend_the_budget_and_no_more(run, reply):
    lab = FakeLab(run, settings(30, candidates=3), lambda query: reply)
    assert isinstance(lab.search(), BudgetSpent)
    assert len(lab.asked) == 30


@pytest.mark.parametrize("repairs", [0, 2])
def test_repairs_are_limited(run, repairs):
    lab = FakeLab(run, settings(12, candidates=1, repairs=repairs), lambda query: program(None, query.id))
    lab.search()
    assert sum("-r01-" in name for name in lab.asked) == 1 + repairs


def test_a_small_budget_still_reaches_the_fixer(run):
    lab = FakeLab(run, settings(6), lambda query: program(2 if query.role == "fixer" else None))
    lab.search()
    assert max(one.speed for one in lab.judged) == 2


def test_the_first_round_is_shown_the_start(run):
    start = Judged(
        Program("by_rules = 1", "rules"), Verdict("correct", "", speedup={"eager": Ratio(4, 4, 4)})
    )
    lab = FakeLab(run, settings(2), lambda query: program(5))
    lab.search(start)
    assert "by_rules = 1" in lab.asked["pikeb-r01-c01"].prompt
    assert lab.judged[0].program.parent == start.program.id


def test_neither_the_order_of_completion_nor_resuming_changes_the_search(tmp_path):
    def prompts(name, budgets):
        asked = []
        with Run.create(tmp_path / name, PROBLEM, Settings()) as run:
            for budget in budgets:
                lab = FakeLab(run, settings(budget, candidates=4), moody, shuffle=f"{name}{budget}")
                lab.search()
                asked += lab.asked.values()
        assert len(asked) == len({query.id for query in asked}) == budgets[-1]
        return set(asked)

    assert prompts("resumed", [1, 4, 9, 9, 23, 40]) < prompts("straight", [70])


def test_files_get_every_pending_prompt_in_each_sitting(run):
    exchange = run.folder / "exchange"

    def sitting(**replies):
        for name, text in replies.items():
            (exchange / f"pikeb-{name.replace('_', '-')}.reply.md").write_text(text)
        halt = FakeLab(run, settings(6, "files", candidates=3)).search()
        names = {path.name.split(".")[0].removeprefix("pikeb-"): path for path in exchange.iterdir()}
        return type(halt), sorted(n for n in names if not (exchange / f"pikeb-{n}.reply.md").exists())

    assert sitting() == (Waiting, ["ideas"])
    assert sitting(ideas="1. Fuse.") == (Waiting, ["r01-c01", "r01-c02", "r01-c03"])
    assert sitting(r01_c01=program(2), r01_c03=program(None)) == (Waiting, ["r01-c02", "r01-c03-fix1"])
    assert sitting(r01_c02="", r01_c03_fix1=program(3)) == (Waiting, ["r02-c01"])
    assert sitting(r02_c01=program(4)) == (BudgetSpent, [])
    assert [one.speed for one in run.journal.all_judged() if one.speed] == [2, 3, 4]


@pytest.mark.parametrize(
    ("errors", "raised"),
    [
        ([BudgetSpent, Waiting], Waiting),
        ([Waiting, Stopped, BudgetSpent], Stopped),
        ([Stopped, KeyError], KeyError),
    ],
)
def test_siblings_finish_before_the_most_urgent_error_is_raised(run, errors, raised):
    class Halting(FakeLab):
        async def judge(self, key, programs):
            if (index := int(programs[0].query[-2:]) - 1) < len(errors):
                raise errors[index]("halt")
            return await super().judge(key, programs)

    lab = Halting(run, settings(50, candidates=5), lambda query: program(2, query.id))
    with pytest.raises(raised):
        asyncio.run(PikeB(lab.settings.pike).search(lab, None))
    assert len(lab.judged) == 5 - len(errors)


def test_cancelling_ends_every_candidate(run):
    class Stuck(FakeLab):
        async def judge(self, key, programs):
            self.judged.append(key)
            await asyncio.Event().wait()

    async def main():
        lab = Stuck(run, settings(50), lambda query: program(2, query.id))
        search = asyncio.create_task(PikeB(lab.settings.pike).search(lab, None))
        while len(lab.judged) < 10 and not search.done():
            await asyncio.sleep(0)
        search.cancel()
        await asyncio.wait([search])
        return search.cancelled(), len(asyncio.all_tasks())

    assert asyncio.run(main()) == (True, 1)


def test_after_a_kill_no_answered_query_is_sent_again_and_the_cap_holds(tmp_path):
    script = """
import os, pathlib, signal, sys
from burnish.llm.endpoint import roles_used
from burnish.runs.run import Run
from tests.search.test_pike_b import FakeLab, moody, settings

class Doomed(FakeLab):
    async def complete(self, query):
        print(query.id, flush=True)
        if len(self.asked) == 6:
            os.kill(os.getpid(), signal.SIGKILL)
        return await super().complete(query)

Doomed(Run.open(pathlib.Path(sys.argv[1])), settings(20, candidates=4), moody).search()
"""
    Run.create(tmp_path, PROBLEM, Settings()).close()
    root = Path(__file__).parents[2]
    killed = subprocess.run(
        [sys.executable, "-c", script, tmp_path], cwd=root, capture_output=True, text=True
    )
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    with Run.open(tmp_path) as run:
        answered = {call.query for call in run.journal.calls() if call.reply}
        lab = FakeLab(run, settings(20, candidates=4), moody)
        assert isinstance(lab.search(), BudgetSpent)
    assert answered
    assert not answered & lab.asked.keys()
    assert len(killed.stdout.split()) + len(lab.asked) == lab.asker.queries == 20


def telling(channel, judged):
    return f"<{channel} on {judged.speed if judged else 'the reference'}>"


@pytest.mark.parametrize("start", [None, 4])
def test_each_role_gets_its_channels_on_the_program_that_it_is_shown(run, start):
    replies = {"ideas": "1. Fuse.", "r01-c01": program(None), "r01-c01-fix1": program(3)}
    lab = FakeLab(run, settings(4, candidates=1), by_id(replies), reports=telling)
    verdict = Verdict("correct", "", speedup={"eager": Ratio(4, 4, 4)})
    lab.search(start and Judged(Program("by_rules = 1", "rules"), verdict))
    first = [f"<{channel} on {start or 'the reference'}>" for channel in ("profiler", "notes")]
    assert [re.findall(r"<\w+ on .*>", query.prompt) for query in lab.asked.values()] == [
        first,
        first,
        ["<debugger on 0.0>", "<notes on 0.0>"],
        ["<analyzer on 3.0>", "<profiler on 3.0>", "<notes on 3.0>"],
    ]


def test_a_policy_sets_channels_forms_and_order_by_verdict_but_yields_to_off_and_keeps_notes(run):
    policy = FeedbackPolicy(
        correct=(Use("analyzer", weight=0.6), Use("debugger"), Use("profiler", "summary", 0.9)),
        failed=(Use("analyzer"),),
    )
    given = settings(4, candidates=1, brainstorm=False)
    given = dataclasses.replace(given, feedback=FeedbackSettings(debugger="off", policy=policy))
    replies = by_id({"r01-c01": program(None), "r01-c01-fix1": program(3)})
    lab = FakeLab(
        run, given, lambda q: "<brief on it>" if q.role == "summariser" else replies(q), reports=telling
    )
    lab.search()
    assert [re.findall(r"<\w+ on .*>", query.prompt) for query in lab.asked.values()] == [
        ["<profiler on the reference>", "<notes on the reference>"],
        ["<analyzer on 0.0>", "<notes on 0.0>"],
        ["<profiler on 3.0>"],
        ["<brief on it>", "<analyzer on 3.0>", "<notes on 3.0>"],
    ]
    assert "summariser" in roles_used(given)


def test_edits_lead_the_seeds_of_the_next_round_and_a_broken_one_is_repaired(run):
    replies = {"r01-c01": program(9), "r01-c02": program(8), "r02-e02-fix1": program(2)}
    edits = {"pikeb-r02": ["speed = 1", "broken = 1"]}
    lab = FakeLab(run, settings(9, candidates=4, seeds=3, brainstorm=False), by_id(replies), edits=edits.get)
    lab.search()
    assert "broken = 1" in lab.asked["pikeb-r02-e02-fix1"].prompt
    assert seed_speeds(lab, 2) == [2, 1, 9, 2]


def test_in_the_first_round_each_idea_is_tried_on_the_edit(run):
    edits = {"pikeb-r01": ["speed = 2"]}
    lab = FakeLab(
        run, settings(3, candidates=2), by_id({"ideas": "1. Fuse it.\n2. Fold it."}), edits=edits.get
    )
    lab.search()
    assert seed_speeds(lab, 1) == [2, 2]
    assert "Fold it." in lab.asked["pikeb-r01-c02"].prompt
