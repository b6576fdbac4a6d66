"""A Run's report, as a reader meets it in a browser with no network."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from burnish.api.report import write_report
from burnish.core.program import Program
from burnish.core.settings import Settings
from burnish.core.verdict import Judged, Verdict
from burnish.problems.cuda import program_from_text
from burnish.report import units
from burnish.runs.run import Run, read_model, read_result
from tests.browser import DESKTOP, PHONE, on_demand
from tests.problems.cuda import kernels
from tests.report.made_up import correct, searched, source

STORED = sorted(path.parent for path in (Path(__file__).parents[1] / "runs/stored").glob("*/journal.db"))
MARKUP = "</script></title><!--<img src=x onerror=alert(1)>\"'>&amp;{{7*7}}$\\x{$"
VISIT_ALL = """() => [...document.querySelectorAll(".row")].flatMap((row) => {
    row.click();
    return [...document.querySelectorAll("[role=tab]:not([hidden])")].map((tab) => {
        tab.click();
        const root = document.documentElement;
        return {
            tab: tab.textContent,
            text: document.getElementById("panel").textContent,
            foreign: document.querySelectorAll("img, #panel script").length,
            overflow: root.scrollWidth - root.clientWidth,
        };
    });
})"""


@pytest.fixture(scope="module")
def chromium():
    with on_demand() as open_tab:
        yield open_tab


def unfold(tab):
    tab.page.evaluate("document.querySelectorAll('details').forEach((x) => { x.open = true; })")


def choose(tab, label, view):
    tab.page.locator(".row .name > span:first-child").get_by_text(label, exact=True).click()
    tab.page.get_by_role("tab", name=view).click()


def test_each_section_shows_the_runs_figures(tmp_path, browse):
    tab = browse(write_report(searched(tmp_path / "run")))
    unfold(tab)
    expected = {
        "speed": (1, ["5.00x", "4.50 to 5.50", "2.50x", "8.00 ms", "4 ms"]),
        "steps": (1, ["rewrites", "1.40 to 1.60", "agents", "1.90 to 2.10"]),
        "kernels": (
            4,
            ["0.100 ms, set by operations", "reference takes 80.00x", "model.py takes 16.00x"],
        ),
        "accuracy": (1, ["25% of its limit", "4.0e-06", "input_blind", "caught", "passes"]),
        "search": (2, ["US dollars", "$1.25", "3, of which 3 ended correct", "600"]),
        "programs": (0, ["4 Programs: 3 correct, 1 failed", "Queries that gave no new Program"]),
    }
    for name, (charts, texts) in expected.items():
        assert tab.count(f"#{name} svg") == charts
        assert [text for text in texts if text not in tab.text(f"#{name}")] == []
    tab.page.get_by_role("link", name="Accuracy").click()
    assert tab.page.locator("#accuracy").bounding_box()["y"] < 2


def test_a_program_has_its_verdict_diff_source_prompt_and_reply(tmp_path, browse):
    tab = browse(write_report(searched(tmp_path / "run")))
    assert tab.text("#chosen") == "plain 4" and "5.00x (4.50 to 5.50)" in tab.text("#panel")
    choose(tab, "plain 2", "Diff")
    changed = (tab.page.locator(f"#panel .{kind}").all_text_contents() for kind in ("removed", "added"))
    assert tuple(changed) == (["    version = 1"], ["    version = 2"])
    assert tab.page.locator("#panel .skipped").all_text_contents() == ["9 unchanged", "7 unchanged"]
    choose(tab, "plain 2", "Source")
    assert tab.page.locator("#panel .code > div").all_text_contents() == source(2, "plain").splitlines()
    choose(tab, "plain 2", "Prompt")
    assert tab.page.text_content("#panel") == f"plain\nImprove this:\n{source(1, 'plain')}"
    choose(tab, "plain 2", "Reply")
    assert tab.page.text_content("#panel") == f"plain\n```python\n{source(2, 'plain')}```"
    choose(tab, "plain 3", "Verdict")
    assert "Its output ended with" in tab.text("#panel")
    tab.page.click("#panel a")
    assert tab.text("#chosen") == "plain 2"


def test_a_diff_is_the_shortest_that_leads_from_the_parent_to_the_child(tmp_path, browse):
    tab = browse(write_report(searched(tmp_path / "run")))
    cases = [("abcabba", "cbabac", 5), ("", "ab", 2), ("ab", "", 2), ("aa", "aaa", 1), ("xay", "xay", 0)]
    for before, after, edits in cases:
        lines = tab.page.evaluate("([a, b]) => compare(a, b)", [list(before), list(after)])
        assert "".join(text for text, _, kind in lines if kind != "added") == before
        assert "".join(text for text, _, kind in lines if kind != "removed") == after
        assert sum(bool(kind) for *_, kind in lines) == edits
        assert all(after[number - 1] == text for text, number, kind in lines if not kind)


def test_the_keyboard_reaches_everything_in_the_tree(tmp_path, browse):
    tab = browse(write_report(searched(tmp_path / "run")))
    press = tab.page.keyboard.press
    tab.page.focus("#filter")
    for key in ("Tab", "ArrowUp", "ArrowUp", "Tab", "ArrowRight"):
        press(key)
    assert (tab.text("#chosen"), tab.text("[role=tab][aria-selected=true]")) == ("plain 2", "Diff")
    press("Tab")
    assert tab.page.evaluate("document.activeElement.id") == "panel"
    tab.page.select_option("#filter", label="Programs that are not correct")
    assert (tab.count(".row:visible"), tab.text("#chosen")) == (1, "plain 3")


def test_an_address_can_name_a_program(tmp_path, browse):
    assert browse(write_report(searched(tmp_path / "run")), anchor="#program-1").text("#chosen") == "plain 1"


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_markup_in_a_reply_a_source_or_a_name_stays_text(tmp_path, browse, width):
    tab = browse(write_report(searched(tmp_path / "run", text=MARKUP)), width)
    unfold(tab)
    assert tab.page.title().startswith(MARKUP) and tab.text("h1").startswith(MARKUP)
    assert all(MARKUP in tab.text(f"#{name}") for name in ("speed", "steps", "kernels", "accuracy", "setup"))
    assert (tab.count("script"), tab.count("img"), tab.overflow()) == (2, 0, 0)
    assert tab.smallest_chart_text() >= 10
    visits = tab.page.evaluate(VISIT_ALL)
    assert {visit["tab"] for visit in visits if MARKUP in visit["text"]} >= {
        "Source",
        "Prompt",
        "Reply",
        "Verdict",
    }
    assert not any(visit["foreign"] or visit["overflow"] for visit in visits)


def test_300_programs_make_a_small_file_and_only_the_chosen_one_is_laid_out(tmp_path, browse):
    path = write_report(searched(tmp_path / "run", count=300, lines=600))
    assert path.stat().st_size < 500_000 < 300 * len(source(1, lines=600))
    tab = browse(path, PHONE)
    assert (tab.count(".row"), tab.text("#chosen"), tab.overflow()) == (302, "plain 300", 0)
    assert tab.count("*") < 6000 and "compute(" not in tab.text()
    assert tab.page.locator(".winner .name").bounding_box()["width"] > 200
    choose(tab, "plain 150", "Source")
    assert tab.page.locator(".code > div").all_text_contents() == source(150, "plain", 600).splitlines()


@pytest.mark.parametrize("stored", STORED, ids=lambda folder: folder.name)
def test_a_run_of_any_format_has_a_report_and_is_left_as_it_was(stored, tmp_path, browse):
    folder = shutil.copytree(stored, tmp_path / "run")
    tab, result = browse(write_report(folder), PHONE), read_result(folder)
    assert all(
        path.read_bytes() == (folder / path.name).read_bytes() for path in stored.iterdir() if path.is_file()
    )
    unfold(tab)
    assert result.problem in tab.text("h1") and result.status in tab.text("h1")
    if result.status == "improved":
        assert units.times(result.speedup["eager"].ratio) in tab.text(".tiles")
        assert units.times(result.speedup["eager"].ratio) in tab.text(".winner")
    assert all(bucket.label in tab.text("#speed") for bucket in result.buckets)
    assert all(visit["text"] and not visit["overflow"] for visit in tab.page.evaluate(VISIT_ALL))


def test_a_regions_programs_stand_apart_below_its_own_reference(tmp_path, browse):
    folder = shutil.copytree(STORED[0].with_name("format-4-auto"), tmp_path / "run")
    tab = browse(write_report(folder))
    region = tab.page.get_by_role("group", name="The Region blocks.0")
    assert region.locator(".row").count() == 3
    region.locator(".row").first.click()
    assert "class Model" in tab.text("#panel")


def test_a_cuda_kernel_is_shown_without_the_python_that_launches_it(tmp_path, browse):
    problem = kernels.problem(tmp_path)
    faster = Program(program_from_text(problem, f"// Faster.\n{kernels.CUDA}"), "agent", "faster")
    with Run.create(tmp_path / "run", problem, Settings()) as run:
        broken = Program("def (", "agent", "broken")
        run.journal.record_judged(
            "agent/a", [Judged(faster, correct(2)), Judged(broken, Verdict("failed", "No."))]
        )
    tab = browse(write_report(tmp_path / "run"))
    assert "no result yet" in tab.text("header")
    choose(tab, "faster", "Source")
    assert "__global__" in tab.text("#panel") and "import torch" not in tab.text("#panel")
    choose(tab, "faster", "Diff")
    assert "// Faster." in tab.page.locator(".added").all_text_contents()
    choose(tab, "broken", "Source")
    assert tab.text("#panel").strip() == "def ("


def test_no_speedup_over_eager_is_claimed_for_the_reference(tmp_path):
    page = write_report(searched(tmp_path / "run", status="unchanged", origin="reference")).read_text()
    assert "<dt>over tuned" in page and "<dt>over eager" not in page


def test_a_looser_check_is_named_at_the_top(tmp_path):
    page = write_report(searched(tmp_path / "run", settings={"judge": {"protocol": "pike"}})).read_text()
    assert "Checked only by PIKE" in page.partition("</header>")[0]


def test_a_command_and_a_servers_address_stay_out(tmp_path, browse):
    settings = {"llm": {"spec": "command:ask --key SECRET"}, "roles": {"fixer": {"url": "http://SECRET/v1"}}}
    folder = searched(
        tmp_path / "run", settings=settings, status="stopped", reason="It failed: ask --key SECRET"
    )
    tab = browse(write_report(folder))
    assert "has not finished" in tab.text("header")
    assert "SECRET" not in tab.page.content() + tab.page.evaluate("JSON.stringify(data)")


def test_text_that_is_not_unicode_and_errors_that_are_not_finite_are_shown(tmp_path):
    folder = searched(tmp_path / "run", text="caf\udce9")
    result = read_result(folder)
    errors = (replace(result.verdict.errors[0], error=float("inf"), limit=0.0),)
    with Run.open(folder) as run:
        run.save(replace(result, verdict=replace(result.verdict, errors=errors)), read_model(folder))
    page = write_report(folder).read_text()
    assert "<h1>caf?" in page and "past its limit" in page
