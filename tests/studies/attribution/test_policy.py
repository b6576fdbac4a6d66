import itertools

import pytest

from burnish.api.config import read_overrides, settings_from
from burnish.core.errors import UsageError
from burnish.core.settings import FeedbackPolicy, Use
from burnish.studies.attribution.policy import policy_from, policy_text
from tests.studies.attribution.families import FORMS, family


def helped_by(channel, form=None):
    return lambda cell: "fast" if channel in cell.channels and form in (None, cell.form) else "fails"


def test_each_kind_of_verdict_gets_the_channel_that_helped_it_in_the_form_that_did():
    correct = [family(helped_by("profiler", "summary"))] * 4
    wrong = [family(helped_by("analyzer"), ("debugger", "analyzer"), status="wrong")] * 4
    assert policy_from([*correct, *wrong], FORMS) == FeedbackPolicy(
        correct=(Use("profiler", "summary", 1.0),), wrong=(Use("analyzer", "raw", 1.0),)
    )


def test_the_more_reliable_channel_comes_first_though_the_other_gains_more_now_and_then():
    def steady(cell):
        return "builds" if "profiler" in cell.channels else "fails"

    def lucky(cell):
        return "faster" if "analyzer" in cell.channels else steady(cell)

    uses = policy_from([*[family(steady)] * 4, *[family(lucky)] * 2], FORMS).correct
    assert [use.channel for use in uses] == ["profiler", "analyzer"]
    assert 1.0 == uses[0].weight > uses[1].weight > 0.5


def test_a_channel_that_hurts_is_dropped_and_the_others_stay():
    hurt = family(lambda cell: "fails" if "analyzer" in cell.channels else "fast", ("analyzer", "notes"))
    assert [use.channel for use in policy_from([hurt] * 4, FORMS).correct] == ["notes", "profiler"]


def test_a_channel_that_hurts_only_raw_is_summarised():
    hurt = family(lambda cell: "fails" if "profiler" in cell.channels and cell.form == "raw" else "fast")
    assert Use("profiler", "summary", 0.5) in policy_from([hurt] * 4, FORMS).correct


def test_without_evidence_the_search_keeps_its_own_choice():
    outcomes = itertools.cycle(["fails", "fast", "fast", "passes", "fails"])
    assert policy_from([family(lambda _: next(outcomes)) for _ in range(10)], FORMS) == FeedbackPolicy()
    assert policy_from([family(helped_by("profiler"))] * 2, FORMS) == FeedbackPolicy()


@pytest.mark.parametrize(
    "policy", [FeedbackPolicy(), FeedbackPolicy((Use("profiler", "summary", 0.97), Use("notes")), wrong=())]
)
def test_the_file_is_a_config_file(policy, tmp_path):
    (path := tmp_path / "policy.toml").write_text(policy_text(policy))
    assert settings_from(read_overrides(path, (), {})).feedback.policy == policy


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('correct = [{ channel = "profiler" }, { channel = "profiler" }]', "names a channel twice"),
        ('wrong = [{ channel = "debugger", weight = 2 }]', "between 0 and 1"),
        ('wrong = [{ channel = "ncu" }]', "must be one of debugger"),
        ('wrong = [{ form = "raw" }]', "feedback.policy.wrong.channel is missing"),
        ('wrong = ["debugger"]', "must be a table"),
        ("corect = []", "did you mean correct"),
    ],
)
def test_a_bad_policy_is_refused_with_its_cause(text, cause, tmp_path):
    (path := tmp_path / "policy.toml").write_text(f"[feedback.policy]\n{text}\n")
    with pytest.raises(UsageError, match=cause):
        read_overrides(path, (), {})
