"""A study's findings, on its own page and in a Run's report."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from burnish.api.report import write_report
from burnish.report.html.sections.attribution import study_page
from burnish.runs.attribution import read_attribution
from tests.browser import DESKTOP, PHONE, on_demand
from tests.report.test_run_page import MARKUP, unfold

STUDIED = Path(__file__).parents[1] / "runs/stored/format-6-studied"


@pytest.fixture(scope="module")
def chromium():
    with on_demand() as open_tab:
        yield open_tab


def test_a_studied_runs_report_has_the_values_the_controls_and_the_policy(tmp_path, browse):
    tab = browse(write_report(shutil.copytree(STUDIED, tmp_path / "run")))
    unfold(tab)
    expected = [
        "The best child passes",
        "With no report",
        "3 of 3 Programs",
        "Banzhaf profiler",
        "Shapley profiler",
        "+1.00",
        "Controls",
        "Policy",
    ]
    assert [text for text in expected if text not in tab.text("#feedback")] == []
    assert tab.count("#feedback svg") > 0


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_the_studys_page_fits_and_keeps_markup_as_text(tmp_path, browse, width):
    study = replace(read_attribution(STUDIED), models={"coder": MARKUP}, notes=(MARKUP,))
    (path := tmp_path / "report.html").write_text(study_page(study))
    tab = browse(path, width)
    unfold(tab)
    assert (tab.text().count(MARKUP), tab.count("img"), tab.overflow()) == (2, 0, 0)
    assert tab.smallest_chart_text() >= 10


@pytest.mark.parametrize(("text", "cause"), [("{", "attribution.json"), ('{"format": 99}', "Upgrade it")])
def test_an_unreadable_study_costs_the_report_only_its_section(tmp_path, browse, text, cause):
    run = shutil.copytree(STUDIED, tmp_path / "run")
    (run / "attribution.json").write_text(text)
    tab = browse(write_report(run))
    assert cause in tab.text("#feedback") and tab.count("#speed svg") == 1
    assert str(tmp_path) not in tab.text()
