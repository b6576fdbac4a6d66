import json

import pytest

from burnish.agents import planner, verifier
from burnish.agents.state import Review, Subtask
from burnish.agents.structured import Malformed
from burnish.core.query import Reply

FIELDS = {
    "status": "slow",
    "bottleneck": "memory",
    "evidence": "{a,}",
    "change": "Tile.",
    "route": "optimize",
}
GOOD = json.dumps(FIELDS)
DRAFT = json.dumps(FIELDS | {"change": "A draft."})
A, B = {"name": "a", "purpose": "First."}, {"name": "b", "purpose": "Second."}


@pytest.mark.parametrize(
    "text",
    [
        GOOD,
        f'\ufeffSo, for {{n}} rows:\r\n```json\r\n{GOOD}\r\n```\r\nThat is all {{"really": 1}}.',
        f"<think>\n{DRAFT}\n</think>\n{GOOD}",
        f"{DRAFT}\nOn second thought:\n{GOOD}",
        f'{{"review": {GOOD}}}',
        f"[{GOOD}]",
        GOOD[:-1] + ",\n}",
        GOOD[:-1] + ', "extra": {"status": "inner"}}',
        GOOD.replace("Tile.", "Tile.\n"),
        GOOD.replace('"status": "slow"', '"Status": " SLOW"').replace("memory", "Memory-bound"),
        json.dumps(FIELDS | {"change": ["Tile.\0"]}),
    ],
)
def test_a_review_is_read_wherever_it_stands(text):
    assert verifier.review(Reply(text)) == Review(**FIELDS)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", 'no JSON object with the key "status"'),
        (f"<think>\n{GOOD}", "no JSON object"),
        (GOOD[:-5], "does not parse"),
        (str(FIELDS), "double quotes"),
        ('{"status": ' + "[" * 100_000, "does not parse"),
        (json.dumps(FIELDS | {"route": "replan"}), '"route" must be one of retry, optimize, next'),
        (json.dumps(FIELDS | {"status": True}), '"status" must be text, not true'),
        (json.dumps(FIELDS | {"change": ["One.", "Two."]}), "exactly one change"),
        (json.dumps(FIELDS | {"change": None}), '"change" is missing'),
    ],
    ids=range(9),
)
def test_a_malformed_review_is_refused_with_its_cause(text, cause):
    with pytest.raises(Malformed, match=cause):
        verifier.review(Reply(text))


def test_a_reply_that_was_cut_off_is_told_so():
    with pytest.raises(Malformed, match="ran out of tokens"):
        verifier.review(Reply(GOOD[:-5], finish_reason="length"))


@pytest.mark.parametrize(
    ("order", "names"), [(None, "ab"), (["b", "a"], "ba"), (["b", "b"], "ba"), ([], "ab")]
)
def test_every_subtask_is_done_once_in_the_order_given(order, names):
    agenda = planner.agenda(Reply(json.dumps({"subtasks": [A, B], "order": order})))
    assert "".join(subtask.name for subtask in agenda.subtasks) == names


def test_lists_objects_and_stray_escapes_become_storable_text():
    subtask = A | {"inputs": ["x", "w"], "outputs": {"y": [4]}, "library": None, "notes": "\ud800"}
    agenda = planner.agenda(Reply(json.dumps({"subtasks": [subtask], "analysis": {"shapes": "small"}})))
    assert agenda.subtasks == (Subtask("a", "First.", "x; w", '{"y": [4]}', "", "?"),)
    assert agenda.analysis == '{"shapes": "small"}'


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"subtasks": []}, "one or more"),
        ({"subtasks": ["a"]}, "subtask 1 must be an object"),
        ({"subtasks": [A, {"name": "b"}]}, '"purpose" of subtask 2 is missing'),
        ({"subtasks": [A, A]}, "same name"),
        ({"subtasks": [A], "order": [0]}, "list of the subtasks' names"),
        ({"subtasks": [A], "order": ["z"]}, "'z', which is no subtask"),
    ],
)
def test_a_malformed_agenda_is_refused_with_its_cause(data, cause):
    with pytest.raises(Malformed, match=cause):
        planner.agenda(Reply(json.dumps(data)))
