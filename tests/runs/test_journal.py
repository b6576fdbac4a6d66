import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from burnish.core.problem import Problem
from burnish.core.program import Program
from burnish.core.query import Query, Reply
from burnish.core.settings import Budget, Settings
from burnish.core.verdict import Baseline, Judged, Ratio, Verdict
from burnish.runs.journal import Journal

FAST = Judged(
    Program("fast = 1\n", "rules", "folded", steps=("fold",), parent="ab"),
    Verdict("correct", "", speedup={"eager": Ratio(2, 1.5, 3)}, baselines={"eager": Baseline("eager", 1.0)}),
)
BROKEN = Judged(Program("nul = '\0'", "agent", query="q"), Verdict("failed", "SyntaxError", log="\udc80"))


@pytest.fixture
def path(tmp_path):
    Journal.create(tmp_path / "journal.db", Problem("tiny", ""), Settings())
    return tmp_path / "journal.db"


@pytest.fixture
def journal(path):
    with closing(Journal(path)) as journal:
        yield journal


def test_settings_and_notes_outlive_the_connection(path):
    larger = Settings(budget=Budget(max_queries=900))
    with closing(Journal(path)) as journal:
        journal.set_settings(larger)
        journal.set_note("settings", 1)
        journal.set_note("settings", {"a": [1.5, None]})
        assert journal.settings == larger
    with closing(Journal(path)) as journal:
        assert journal.settings == larger
        assert (journal.note("settings"), journal.note("absent")) == ({"a": [1.5, None]}, None)


def test_verdicts_keep_their_order_and_share_sources(journal, path):
    journal.record_judged("z", [BROKEN])
    journal.record_judged("z", [FAST, BROKEN])
    journal.record_judged("a", [FAST])
    assert (journal.judged("z"), journal.judged("absent")) == ([FAST, BROKEN], None)
    assert journal.all_judged() == [FAST, BROKEN, FAST]
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("SELECT count(*) FROM sources").fetchone() == (2,)


def test_a_batch_is_stored_whole_or_not_at_all(journal):
    with pytest.raises(TypeError):
        journal.record_judged("key", [FAST, Judged(BROKEN.program, object())])
    assert journal.all_judged() == []


def test_a_source_with_a_lone_surrogate_keeps_its_id(journal):
    program = Program("x = '\ud800'")
    journal.record_judged("key", [Judged(program, BROKEN.verdict)])
    assert journal.judged("key")[0].program.id == program.id


def test_calls_are_answered_lost_or_forgotten(journal):
    query = Query("q", "fixer", "Mend this.")
    lost, refused, answered = (journal.record_call(query, "openai", 0.5) for _ in range(3))
    journal.forget_call(refused)
    journal.record_reply(answered.seq, Reply("Done.", cost_usd=0.1))
    assert [(call.seq, call.reply) for call in journal.calls()] == [
        (lost.seq, None),
        (answered.seq, Reply("Done.", cost_usd=0.1)),
    ]
    assert journal.queries() == [query]


def test_threads_write_at_once(journal):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda key: journal.record_judged(str(key), [FAST, BROKEN]), range(32)))
    assert journal.all_judged() == [FAST, BROKEN] * 32
