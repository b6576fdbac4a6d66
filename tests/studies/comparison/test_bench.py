"""A comparison's own logic: who runs, with what, and what is kept or refused."""

import json
import shutil
from pathlib import Path

import pytest

from burnish.core.errors import SetupError, UsageError
from burnish.core.plain import to_plain
from burnish.core.result import FORMAT
from burnish.studies.comparison import tables
from burnish.studies.comparison.folder import read_comparison
from burnish.studies.report import write_bench_report
from tests.studies.scripted import Script

STORED = Path(__file__).parents[1] / "stored" / "comparison"


@pytest.fixture
def script(tmp_path, monkeypatch):
    return Script(tmp_path, monkeypatch)


def test_a_planted_difference_is_found_and_an_absent_one_is_not(script):
    found = script.compare("auto", "pike-b", "pike-o", repeats=4)
    assert [(pair.variant, pair.over, pair.finding) for pair in found.pairs] == [
        ("pike-b", "auto", "indistinguishable"),
        ("pike-o", "auto", "faster"),
        ("pike-o", "pike-b", "faster"),
    ]
    assert found.pairs[1].ratio.low < 1.5 < found.pairs[1].ratio.high
    assert to_plain(found) == json.loads((script.out / "comparison.json").read_text())
    assert "not distinguishable from noise" in (script.out / "comparison.md").read_text()
    suite = json.loads((script.out / "pike-o" / "seed-3" / "results.json").read_text())
    assert suite["scores"]["eager"]["geomean"] == pytest.approx(found.variants[2].by_seed["3"])


def test_runs_go_seed_by_seed_with_their_seed_and_without_the_cache(script):
    script.compare("auto", "pike-b", repeats=2, only=["1"], overrides={"search": {"seed": 7}})
    assert script.calls == ["auto/seed-7/1_a", "pike-b/seed-7/1_a", "pike-b/seed-8/1_a", "auto/seed-8/1_a"]
    searches = [script.settings[name].search for name in script.calls]
    assert [(x.seed, x.cache) for x in searches] == [(7, False), (7, False), (8, False), (8, False)]


def test_more_repeats_another_variant_and_more_problems_add_only_their_runs(script):
    first = script.compare(only=["1"])
    assert script.compare(only=["1"]) == first and script.calls == []
    script.compare(repeats=2, only=["1"])
    assert script.calls == ["auto/seed-1/1_a"]
    script.compare("stitch", "auto", repeats=2, only=["1"])
    assert script.calls == ["stitch/seed-0/1_a", "stitch/seed-1/1_a"]
    found = script.compare("stitch", "auto", repeats=2, only=["2"])
    assert len(script.calls) == 4
    assert (found.status, found.counted_problems) == ("done", ("1_a", "2_b"))


def test_ctrl_c_leaves_whole_seeds_and_the_same_command_goes_on(script):
    script.endings["auto/seed-1/1_a"] = "ctrl-c"
    found = script.compare("auto", "pike-o", repeats=2)
    assert (found.status, found.counted_seeds) == ("stopped", (0,))
    assert "2 of 2 problems at 1 of 2 seeds" in (script.out / "report.html").read_text()
    script.endings.clear()
    assert script.compare("auto", "pike-o", repeats=2).is_complete
    assert script.calls == ["auto/seed-1/1_a", "auto/seed-1/2_b", "pike-o/seed-1/2_b"]


@pytest.mark.parametrize("more", [{"max_queries": 3}, {"hints": ["Fuse."]}])
def test_a_run_that_has_yet_to_get_what_others_got_does_not_count(script, more):
    script.compare("auto", "pike-b")
    script.endings["pike-b/seed-0/2_b"] = "ctrl-c"
    found = script.compare("auto", "pike-b", **more)
    assert found.counted_problems == ("1_a",)
    behind = next(run for run in found.runs if (run.variant, run.problem) == ("auto", "2_b"))
    assert behind.status == "stopped" and "smaller budget" in behind.reason


def test_a_broken_problem_counts_as_one_but_an_error_of_one_variant_does_not_count(script):
    script.write(**{"3_c": "It has no Model."})
    script.endings["pike-b/seed-0/1_a"] = SetupError("The card fell off the bus.")
    found = script.compare("auto", "pike-b")
    assert found.counted_problems == ("2_b", "3_c")
    assert [variant.failures for variant in found.variants] == [{"eager": 1}] * 2
    assert next(tables.caveats(found)).endswith("Runs not finished: 1 of pike-b.")


def test_the_total_cost_is_split_over_all_runs_that_can_spend(script):
    llm = "llm.spec=files llm.input_price=1 llm.output_price=1"
    variants = ("rules:", f"b: pike-b {llm}", f"o: pike-o {llm}")
    found = script.compare(*variants, repeats=3, max_total_cost=24, overrides={"llm": {}})
    assert {settings.budget.max_cost for settings in script.settings.values()} == {2}
    assert (found.budget.max_cost, found.max_total_cost) == (2, 24)


def test_a_share_may_shrink_only_as_far_as_no_earlier_run_would_have_noticed(script):
    script.compare("auto", max_total_cost=2)
    script.compare("auto", "pike-b", max_total_cost=2)
    assert [script.settings[name].budget.max_cost for name in script.calls] == [0.5, 0.5]
    before = script.contents()
    with pytest.raises(UsageError, match=r"would not be equal\. Give --max-total-cost 4\.00 or more"):
        script.compare("auto", "pike-b", repeats=2, max_total_cost=2)
    assert script.contents() == before
    script.compare("auto", "pike-b", repeats=2, max_total_cost=4)
    assert len(script.calls) == 4


@pytest.mark.parametrize(
    ("variants", "options", "message"),
    [
        (["a: auto"], {}, "holds the variant pike-b, which this command does not name"),
        (["a: stitch", "pike-b"], {}, "search.strategy was auto and is now stitch"),
        (["a: auto", "pike-b"], {"repeats": 1}, "Give --seed 0 --repeats 2"),
        (["new: stitch", "a: auto", "pike-b"], {"max_queries": 1}, "max_queries was 2 and is now 1"),
        (["a: auto", "pike-b"], {"hints": []}, "has had the hint 'Fuse.'"),
        (["a: auto", "pike-b"], {"overrides": {"judge": {"precision": "fp16"}}}, "precision was native"),
    ],
)
def test_a_command_that_would_make_runs_unequal_is_refused(script, variants, options, message):
    first = {"repeats": 2, "only": ["1"], "hints": ["Fuse."]}
    script.compare("a: auto", "pike-b", **first)
    before = script.contents()
    with pytest.raises(UsageError, match=message):
        script.compare(*variants, **first | options)
    assert script.contents() == before


@pytest.mark.parametrize(
    ("variant", "options", "message"),
    [
        ("x: llm.spec=openai:gpt-5", {}, "In the variant x: .*OPENAI_API_KEY"),
        ("x: llm.spec=command:cat", {"max_total_cost": 5}, "In the variant x: .*needs a price"),
        ("report.html: pike-b", {}, "cannot be called report.html"),
        ("pike-b", {"repeats": 0}, "--repeats must be from 1"),
        ("pike-b", {"repeats": 2, "overrides": {"search": {"seed": 2**63 - 1}}}, "63 bits"),
    ],
)
def test_a_bad_variant_is_refused_before_any_folder(script, variant, options, message):
    with pytest.raises((UsageError, SetupError), match=message):
        script.compare("auto", variant, **options)
    assert not script.out.exists()


def test_a_comparison_and_a_plain_bench_keep_out_of_each_others_folder(script):
    script.compare()
    with pytest.raises(UsageError, match="occupied by a comparison"):
        script.bench()
    shutil.rmtree(script.out)
    script.bench()
    with pytest.raises(UsageError, match="occupied by a bench without --compare"):
        script.compare()


def test_a_damaged_summary_is_made_again_from_the_runs(script):
    first = script.compare("auto", "pike-b")
    (script.out / "comparison.json").write_text("{")
    with pytest.raises(UsageError, match="Move it away"):
        script.compare("auto", "pike-b")
    (script.out / "comparison.json").unlink()
    assert script.compare("auto", "pike-b") == first and script.calls == []


def test_a_stored_comparison_opens_and_a_newer_one_is_refused(tmp_path):
    out = Path(shutil.copytree(STORED, tmp_path / "stored"))
    assert [pair.finding for pair in read_comparison(out).pairs] == ["faster"]
    assert "fixer over no-fixer" in write_bench_report(out).read_text()
    (out / "comparison.json").write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(UsageError, match="Upgrade Burnish"):
        write_bench_report(out)
