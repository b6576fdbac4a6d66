import pytest

from burnish.judge import layout, marking
from burnish.judge.examiner import Examiner
from burnish.judge.mailbox import Mailbox
from burnish.judge.probe import Probe
from tests.judge.examining import examined
from tests.sources import problem_source


@pytest.fixture
def answer(tmp_path):
    """Answers probes of `x.tanh()` as a Program would, after `spoil(input, output)` on each."""
    examiner = Examiner()
    with examined(examiner, problem_source("return x.tanh()"), tmp_path) as paper:
        mailbox = Mailbox.open(paper["mailboxes"][0])

        def answer(probes, spoil=lambda *_: None):
            shapes = []
            for slot, shape in enumerate(examiner.stage(0, 0, probes)):
                (x,) = layout.views(shape, mailbox.inputs[slot])
                spoil(x, y := x.tanh())
                shapes.append(layout.describe(y, result=True)[0])
                layout.write(shapes[-1], [y], mailbox.outputs[slot])
            found = examiner.check(0, 0, probes, shapes)
            assert not any(outputs.any() for outputs in mailbox.outputs)
            return found

        yield answer


@pytest.fixture
def measured(monkeypatch):
    names, figures = [], Probe.figures
    monkeypatch.setattr(Probe, "figures", lambda probe, x: names.append(probe.name) or figures(probe, x))
    return names


def passes(found):
    return [all(error["error"] <= error["limit"] for error in slot) for slot in found["errors"]]


def test_known_bytes_get_the_marks_that_measuring_gives(answer, measured, monkeypatch):
    first = answer([0, 1, 0])
    assert answer([0, 1, 0]) == first and len(measured) == 2
    monkeypatch.setattr(marking, "_TINY_BYTES", 0)
    assert answer([0, 1, 0]) == first and len(measured) == 5


def test_one_other_element_is_measured_anew(answer):
    assert passes(answer([0, 1])) == [True, True]
    assert passes(answer([0, 1], lambda _, y: y[-1, -1].add_(0.01))) == [False, False]
    assert answer([0, 1], lambda x, _: x[-1, -1].add_(0.01))["fault"][0] == "changed_input"
    assert passes(answer([0, 1])) == [True, True]


def test_the_bytes_of_one_probe_are_no_answer_to_another(answer):
    seen = []
    assert passes(answer([0], lambda x, y: seen.extend([x.clone(), y.clone()]))) == [True]
    assert answer([1], lambda x, y: layout.copy(seen, [x, y]))["fault"][0] == "changed_input"


def test_only_the_latest_answers_are_remembered(answer, measured, monkeypatch):
    monkeypatch.setattr(marking, "_MOST_KNOWN", 2)
    assert passes(answer([0, 1, 2])) == [True] * 3
    assert passes(answer([2, 0])) == [True] * 2 and len(measured) == 4
