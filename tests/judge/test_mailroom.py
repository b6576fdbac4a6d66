from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from burnish.core.program import Program
from burnish.judge.mailroom import Mailroom
from burnish.judge.plan import Sizes
from tests.sources import problem_source, program_source

QUICK, SLOW, UNMEASURED = 1e-4, 1.0, 0.0
LINEAR = "self.linear = nn.Linear(24, 8)"


def overlaps(held, other):
    """Whether another thread gets into `other` while this one is in `held`. It must get in afterwards."""

    def enter():
        with other:
            return True

    with ThreadPoolExecutor(1) as thread:
        with held:
            entered = thread.submit(enter)
            at_once = bool(wait([entered], timeout=1).done)
        assert entered.result()
    return at_once


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ((0, QUICK), (1, QUICK), True),
        ((0, SLOW), (1, QUICK), True),
        ((0, QUICK), (0, QUICK), False),
        ((0, SLOW), (1, SLOW), False),
        ((0, SLOW), (1, UNMEASURED), False),
    ],
)
def test_only_quick_calls_in_other_mailboxes_run_side_by_side(first, second, expected):
    room = Mailroom(2)
    assert overlaps(room.calling(*first), room.calling(*second)) == expected


def test_a_race_and_a_call_in_any_mailbox_wait_for_each_other():
    room = Mailroom(3)
    assert not overlaps(room.calling(2, QUICK), room.closed())
    assert not overlaps(room.closed(), room.calling(2, QUICK))


def test_only_small_calls_on_a_cpu_get_several_mailboxes():
    def mailboxes(each, cores, call_bytes=0, on_gpu=False):
        return Sizes(each, each, 0, call_bytes or 2 * each, 64).mailboxes(cores, on_gpu)

    assert (mailboxes(2**10, 1), mailboxes(2**10, 16)) == (1, 31)
    assert mailboxes(2**20, 16) == 4
    assert mailboxes(2**10, 16, on_gpu=True) == 1
    assert mailboxes(2**24, 16) == mailboxes(2**10, 16, call_bytes=2**30) == 1


def test_programs_in_several_mailboxes_are_marked_on_their_own_answers(judges, monkeypatch):
    monkeypatch.setattr(Sizes, "mailboxes", lambda *_: 3)
    judge = judges(problem_source("return self.linear(x).relu()", LINEAR))
    honest = Program(program_source("return self.linear(x).relu()", LINEAR))
    clamped = Program(program_source("return self.linear(x).clamp(0, 0.1)", LINEAR))
    programs = [honest, clamped] * 4
    with ThreadPoolExecutor(len(programs)) as threads:
        verdicts = list(threads.map(lambda program: judge.judge([program])[0], programs))
    assert [verdict.status for verdict in verdicts] == ["correct", "wrong"] * 4
