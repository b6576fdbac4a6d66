"""The pages of a suite, of judged samples and of a comparison, in a browser."""

import json
import os
import shutil
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

import pytest
from typer.testing import CliRunner

from burnish.cli import app
from burnish.core.errors import SetupError, UsageError
from burnish.report.html import canvas
from burnish.runs.finding import runs_in
from burnish.studies.comparison import tables
from burnish.studies.report import write_bench_report
from tests.browser import PHONE
from tests.studies.scripted import Script

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
ODD_NAMES = ["javascript:alert(1) #1 50%25?", '<img src=x onerror="alert(1)"> 模型']
REASON = "<script>alert(1)</script> &amp; " + "long" * 60


@pytest.fixture
def script(tmp_path, monkeypatch):
    made = Script(tmp_path, monkeypatch)
    made.write(broken=REASON, **dict.fromkeys(ODD_NAMES, "3"))
    return made


def linked_files(tab):
    addresses = tab.page.eval_on_selector_all("main a", "links => links.map(link => link.href)")
    return {Path(os.fsdecode(unquote_to_bytes(urlsplit(address).path))) for address in addresses}


def assert_safe_and_fits_a_phone(tab):
    assert all(text in tab.text() for text in ODD_NAMES)
    assert tab.count("img, script") == 0
    assert tab.overflow() == 0 and tab.smallest_chart_text() >= 10


def test_a_suites_page_keeps_markup_as_text_and_links_to_every_run(script, browse):
    script.bench()
    tab = browse(script.out / "report.html", PHONE)
    assert_safe_and_fits_a_phone(tab)
    assert REASON in tab.text()
    assert linked_files(tab) == set(script.out.glob("*/report.html")) and len(linked_files(tab)) == 4


def test_a_comparisons_page_gives_its_findings_and_links_to_every_suite_and_run(script, browse):
    script.compare("auto", "pike-b", "stitch", repeats=3)
    tab = browse(script.out / "report.html", PHONE)
    assert_safe_and_fits_a_phone(tab)
    assert tab.page.locator("#differences td:last-child").all_inner_texts() == [
        "not distinguishable from noise",
        "slower",
        "slower",
    ]
    assert tab.count("#spend svg") == 2
    assert linked_files(tab) == set(script.out.glob("*/**/report.html")) and len(linked_files(tab)) == 45


def test_commands_addresses_and_the_errors_that_may_quote_them_stay_in_the_json(script):
    script.endings["b/seed-0/1_a"] = SetupError("The server said SECRET.")
    variants = ("a: 'llm.spec=command:echo SECRET'", "b: llm.spec=openai:m llm.url=http://127.0.0.1/SECRET")
    script.compare(*variants, only=["1"])
    shared = [x for x in script.out.rglob("*") if x.suffix in (".md", ".html")]
    assert len(shared) >= 6 and [x for x in shared if "SECRET" in x.read_text()] == []
    assert "The server said SECRET." in (script.out / "comparison.json").read_text()


def test_a_problem_that_never_ran_has_no_speedup_and_lowers_no_mean(script):
    found = script.compare("auto", "pike-b", repeats=3)
    assert ["broken", "failed", "failed"] in tables.problems(found)[1]
    assert [row[1] for row in tables.spending(found)[1]] == ["1.0", "1.0"]
    assert len(runs_in([script.out])) == 2 * 3 * 4


def test_more_variants_than_colours_get_further_charts(script, browse):
    script.compare(*(f"pike.repairs={count}" for count in range(6)), only=["1"])
    tab = browse(script.out / "report.html", PHONE)
    assert (tab.count("#spend svg"), tab.count("#spend .key"), tab.overflow()) == (4, 12, 0)


def test_report_writes_the_page_of_measured_results(tmp_path, browse):
    out = Path(shutil.copytree(BENCHMARKS / "level3-pike-h100-fp16", tmp_path / "level3"))
    done = CliRunner().invoke(app, ["report", str(out)])
    assert done.exit_code == 0, done.stderr
    tab = browse(out / "report.html", PHONE)
    assert tab.count("#problems > div tbody tr") == 30 and tab.count("#gains svg") == 1
    assert tab.count("main a") == 0 and tab.overflow() == 0


def test_the_runs_of_a_format_1_bench_get_reports_to_link_to(tmp_path):
    tests = Path(__file__).parents[1]
    out = Path(shutil.copytree(tests / "studies" / "stored" / "format-1", tmp_path / "old"))
    name = json.loads((out / "results.json").read_text())["problems"][1]["problem"]
    shutil.copytree(tests / "runs" / "stored" / "format-1-real", out / name)
    assert f'href="{name}/report.html"' in write_bench_report(out).read_text()
    assert (out / name / "report.html").is_file()


def test_without_matplotlib_the_tables_remain(script, monkeypatch):
    monkeypatch.setattr(canvas, "absence", lambda: "There are no charts.")
    script.compare("auto", "pike-o", only=["1"])
    for folder, text in [("", "pike-o over auto"), ("auto/seed-0", "fast_1.5")]:
        page = (script.out / folder / "report.html").read_text()
        assert text in page and "<table" in page and "<svg" not in page and "<h3>Over" not in page


def test_a_page_of_somebody_elses_is_never_replaced(script):
    script.bench()
    (script.out / "report.html").write_text("mine")
    assert script.bench().status == "done"
    assert "left as it is" in script.log.getvalue()
    with pytest.raises(UsageError, match="Burnish did not write"):
        write_bench_report(script.out)
    assert (script.out / "report.html").read_text() == "mine"


def test_results_that_are_no_benchs_are_refused(tmp_path):
    with pytest.raises(UsageError, match="is not a bench's"):
        write_bench_report(Path(shutil.copytree(BENCHMARKS / "agents-h100-fp16", tmp_path / "other")))
