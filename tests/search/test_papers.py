"""The papers' set-ups in configs/, and PIKE's ablations."""

from pathlib import Path

import pytest

from burnish.api.config import read_overrides, settings_from
from burnish.core.errors import BudgetSpent
from burnish.core.problem import Problem
from burnish.core.settings import PikeOSettings, PikeSettings
from burnish.llm.asker import preflight
from burnish.llm.endpoint import endpoint_for
from burnish.runs.run import Run
from burnish.search.pike_o import PikeO
from tests.search.fake_lab import FakeLab, program

CONFIGS = Path(__file__).parents[2] / "configs"
SIMPLIFICATIONS = [
    "pike_o.crossover=false",
    "pike_o.in_flight=1",
    "pike_o.islands=1",
    "pike_o.explore=0 pike_o.exploit=1",
    "pike_o.archive=4",
]


def configured(name, assignments=""):
    overrides = read_overrides(CONFIGS / f"{name}.toml", assignments.split(), {"llm.spec": "files"})
    return settings_from(overrides)


def searched(tmp_path, settings, script):
    with Run.create(tmp_path / "run", Problem("tiny", "class Model: ...\n"), settings) as run:
        lab = FakeLab(run, settings, script)
        strategy = PikeO(settings) if settings.search.strategy == "pike-o" else None
        assert isinstance(lab.search(None, strategy), BudgetSpent)
    return lab


@pytest.mark.parametrize(
    ("name", "strategy", "protocol"),
    [
        ("pike-b", "pike-b", "pike"),
        ("pike-o", "pike-o", "pike"),
        ("stitch", "stitch", "kernelbench"),
        ("single-shot", "pike-b", "kernelbench"),
    ],
)
def test_each_config_loads_with_no_rules_and_its_papers_check(name, strategy, protocol):
    preflight(settings := configured(name))
    assert (settings.search.strategy, settings.judge.protocol) == (strategy, protocol)
    assert not settings.search.rules


@pytest.mark.parametrize("name", ["pike-b", "pike-o"])
def test_pike_has_its_papers_figures_and_no_tools(tmp_path, name):
    settings = configured(name)
    assert (settings.budget.max_queries, settings.llm.temperature) == (300, 0.8)
    assert (settings.pike, settings.pike_o) == (
        PikeSettings(10, 5, 4),
        PikeOSettings(25, 12, 3, 10, 0.2, 0.7),
    )
    lab = searched(tmp_path, configured(name, "budget.max_queries=30"), lambda query: program(None))
    assert {channel for channel, _ in lab.reported} == {"notes"}


@pytest.mark.parametrize("reply", [program(2), program(None), "Sorry."])
def test_single_shot_asks_exactly_once(tmp_path, reply):
    lab = searched(tmp_path, configured("single-shot"), lambda query: reply)
    assert [query.role for query in lab.asked.values()] == ["optimizer"]


@pytest.mark.parametrize(
    ("name", "assignment", "roles"),
    [
        ("pike-b", "pike.repairs=0", {"brainstormer", "optimizer"}),
        ("pike-b", "pike.brainstorm=false", {"optimizer", "fixer"}),
        ("pike-o", "", {"optimizer", "fixer"}),
        ("pike-o", "pike.repairs=0", {"optimizer"}),
    ],
)
def test_a_role_can_be_left_out(tmp_path, name, assignment, roles):
    lab = searched(tmp_path, configured(name, f"budget.max_queries=15 {assignment}"), lambda _: program(None))
    assert {query.role for query in lab.asked.values()} == roles


def test_the_fixer_can_have_a_cheaper_model():
    settings = configured("pike-b", "llm.spec=openai:dear roles.fixer.spec=openai:cheap")
    assert [endpoint_for(settings, role).model for role in ("optimizer", "fixer")] == ["dear", "cheap"]


def test_each_simplification_of_pike_o_changes_the_search(tmp_path):
    courses = set()
    for count in range(len(SIMPLIFICATIONS) + 1):
        settings = configured("pike-o", " ".join(["budget.max_queries=20", *SIMPLIFICATIONS[:count]]))
        (tmp_path / str(count)).mkdir()
        lab = searched(tmp_path / str(count), settings, lambda query: program(int(query.id[-3:])))
        courses.add(frozenset(lab.asked.values()))
    assert len(courses) == 6
