import os

import pytest

from burnish.core.errors import BudgetSpent, UsageError, Waiting
from burnish.core.limits import REPLY_BYTES
from burnish.core.query import Reply
from burnish.llm.asker import Asker
from tests.llm.asking import ask_all, query, settings


def sitting(run, *names, spec="files"):
    asker = Asker(run, settings(spec, max_queries=2))
    return [type(outcome) for outcome in ask_all(asker, *map(query, names))], asker.queries


def test_waiting_prompts_hold_their_place_in_the_budget(run):
    exchange = run.folder / "exchange"
    assert sitting(run, "a", "b", "c") == ([Waiting, Waiting, BudgetSpent], 2)
    assert {path.name: path.read_text() for path in exchange.iterdir()} == {
        "a.prompt.md": query().prompt,
        "b.prompt.md": query().prompt,
    }
    (exchange / "b.reply.md").write_text("done")
    assert sitting(run, "c", "b", "a") == ([BudgetSpent, Reply, Waiting], 2)
    (exchange / "b.reply.md").unlink()
    assert sitting(run, "b") == ([Reply], 2)


def test_another_provider_takes_over_a_waiting_prompt(run):
    sitting(run, "a", "b")
    assert sitting(run, "a", "b", spec="command:cat") == ([Reply, Reply], 2)


def test_a_reply_file_that_is_too_large_or_endless_counts_as_empty(run):
    sitting(run, "a", "b")
    (run.folder / "exchange" / "a.reply.md").write_text("x" * (REPLY_BYTES + 1))
    (run.folder / "exchange" / "b.reply.md").symlink_to("/dev/zero")
    replies = ask_all(Asker(run, settings("files")), query("a"), query("b"))
    assert [(reply.text, reply.finish_reason) for reply in replies] == [("", "too_large")] * 2


def test_a_pipe_in_place_of_a_reply_is_refused(run):
    sitting(run, "a")
    os.mkfifo(run.folder / "exchange" / "a.reply.md")
    assert sitting(run, "a")[0] == [UsageError]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_reply_from_windows_is_read(run, encoding):
    sitting(run, "a")
    (run.folder / "exchange" / "a.reply.md").write_bytes("caf\u00e9\r\nok\r\n".encode(encoding))
    assert ask_all(Asker(run, settings("files")), query("a"))[0].text == "caf\u00e9\nok\n"
