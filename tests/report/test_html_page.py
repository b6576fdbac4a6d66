from concurrent.futures import ThreadPoolExecutor

import matplotlib
import pytest

from burnish.report.html import blocks, charts
from burnish.report.html.charts import Bar, Estimate
from burnish.report.html.page import Section, render_page
from tests.browser import PHONE

MARKUP = "<img src=x>$\\a{$&lt;"
SPEEDUPS = [Estimate("eager", 4.2, 4.0, 4.5), Estimate("compile", 1.3, 0.9, 1.4)]


def every_block(text):
    return [
        blocks.paragraph(text),
        blocks.tiles([(text, text, text)]),
        blocks.facts([(text, text)]),
        blocks.folded(text, blocks.note(text)),
        blocks.beside(
            charts.intervals(text, [Estimate(text, 2, 1, 3, text), Estimate(text, 30, series="b")], text),
            blocks.table([text] * 9, [[blocks.code(text), blocks.badge(text), *[text] * 7]]),
        ),
        charts.intervals(text, SPEEDUPS, text),
        charts.bars(text, [Bar(text, 1, "1 ms"), Bar("b", 0.3, "0.3 ms")]),
        charts.staircases(text, {text: [(0, 1), (3, 2)], "b": [(0, 1), (4, 1)]}, text, text),
    ]


def written(folder, text):
    path = folder / "page.html"
    path.write_text(render_page(text, [], [Section("a", text, every_block(text)), None], kind="Test"))
    return path


def test_markup_stays_text_in_every_block_and_chart_and_all_fit_a_phone(tmp_path, browse):
    tab = browse(written(tmp_path, MARKUP), PHONE)
    assert tab.text("h1") == MARKUP
    assert tab.count("img") == 0
    assert tab.page.locator("svg text").all_text_contents().count(MARKUP) == 6
    assert tab.count("svg") == 4 and tab.count("svg [id]") == 0
    assert tab.overflow() == 0
    assert tab.smallest_chart_text() >= 10


def test_charts_follow_the_colour_scheme(tmp_path, browse):
    path = written(tmp_path, "plain")
    fill = "getComputedStyle(document.querySelector('svg text.fill-ink')).fill"
    light, dark = (browse(path, dark=dark).page.evaluate(fill) for dark in (False, True))
    assert (light, dark) == ("rgb(31, 35, 40)", "rgb(231, 229, 225)")


def test_the_policy_blocks_what_a_slip_in_escaping_would_let_in(tmp_path, browse):
    path = written(tmp_path, "plain")
    path.write_text(path.read_text().replace("<main>", "<main><script>document.title = 'ran'</script>"))
    tab = browse(path)
    assert tab.page.title() != "ran"
    assert "Content Security Policy" in tab.errors.pop()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("label", ["模型", "a\x00\x1b[0m\nb", "caf\udce9"])
def test_any_label_can_be_drawn(tmp_path, label):
    assert written(tmp_path, label).read_text().count("<svg") == 4


@pytest.mark.filterwarnings("error")
def test_values_that_no_axis_can_hold_are_left_out():
    odd = [Estimate("zero", 0), Estimate("endless", float("inf")), Estimate("open", 2, 0, float("inf"))]
    drawn = charts.intervals("t", odd, "x")
    assert ">open<" in drawn and "zero" not in drawn and "endless" not in drawn
    assert charts.intervals("t", odd[:2], "x") == ""


def test_threads_draw_alike_and_neither_use_nor_change_the_callers_settings():
    alone = charts.intervals("t", SPEEDUPS, "x")
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}), ThreadPoolExecutor(4) as threads:
        assert set(threads.map(lambda _: charts.intervals("t", SPEEDUPS, "x"), range(8))) == {alone}
        assert (matplotlib.rcParams["font.size"], matplotlib.rcParams["svg.fonttype"]) == (30, "path")
