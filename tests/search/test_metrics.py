import dataclasses

import pytest

from burnish.core.metrics import Milestone, StepMetrics
from burnish.core.plain import from_plain, to_plain
from burnish.core.program import Program
from burnish.core.query import Reply
from burnish.core.verdict import Judged, Ratio, Verdict
from burnish.runs.journal import Call
from burnish.search.metrics import step_metrics


def judged(source, speed, query=None, parent=None, origin="agent", steps=()):
    program = Program(source, origin, steps=steps, parent=parent and parent.program.id, query=query)
    speedup = speed and {"eager": Ratio(speed, speed, speed)}
    return Judged(program, Verdict("correct" if speed else "failed", "", speedup=speedup))


def calls(*queries, cost=0.5):
    return [Call(seq, query, "files", None, Reply("", cost_usd=cost)) for seq, query in enumerate(queries)]


RULES = judged("rules", 1.5, origin="rules", steps=("fold-norms",))
SEED = judged("a = b\n\nc = d\n", 2, "c1", RULES)
DRAFT = judged("oops", None, "c2", SEED)
CHILD = judged("a = b\nc = e\nf = g\n", 3, "c2-fix2", DRAFT)
LOST = judged("hopeless", None, "c3", SEED)
JUDGED, CALLS = [RULES, SEED, DRAFT, CHILD, LOST], calls("c1", "c2", "c2-fix1", "c3", "c2-fix2", "c3-fix1")
EXPECTED = StepMetrics(
    candidates=3,
    correct=2,
    source_lines=2.5,
    lines_changed=3,
    cosine_similarity=pytest.approx(3 / 24**0.5),
    repairs_per_candidate=1,
    share_repaired=0.5,
    curve=(Milestone(0, 0, 1.5), Milestone(1, 0.5, 2), Milestone(5, 2.5, 3)),
)


def test_a_small_search_gives_the_figures_worked_out_on_paper():
    metrics = step_metrics(JUDGED, CALLS)
    assert metrics == EXPECTED
    assert from_plain(StepMetrics, to_plain(metrics)) == metrics


def test_without_agents_there_are_none():
    assert step_metrics([RULES], calls("ideas")) is None


def test_the_final_judgement_adds_nothing():
    shipped = judged("guards\n" + CHILD.program.source, 3.1, "c2-fix2", CHILD)
    assert step_metrics([*JUDGED, shipped, judged("rules", 1.6, origin="rules")], CALLS) == EXPECTED


def test_a_stitched_program_counts_for_the_curve_alone():
    stitched = judged("whole\n" * 999, 4, "c2-fix2", RULES, steps=("kernels",))
    metrics = step_metrics([*JUDGED, stitched], CALLS, whole=[RULES, stitched])
    assert metrics == dataclasses.replace(EXPECTED, curve=(Milestone(0, 0, 1.5), Milestone(5, 2.5, 4)))
    assert step_metrics([*JUDGED, stitched], CALLS).curve[-1].speedup == 4


def test_a_child_of_a_broken_program_is_a_repair_whatever_its_query_is_called():
    metrics = step_metrics([DRAFT, judged("fine", 2, "coder-2", DRAFT)], calls("c2", "coder-2", cost=None))
    assert (metrics.candidates, metrics.repairs_per_candidate, metrics.share_repaired) == (1, 1, 1)
    assert (metrics.lines_changed, metrics.curve[-1]) == (None, Milestone(2, None, 2))


def test_the_pasted_reference_is_not_counted():
    reference = "class Model:\n    pass\n"
    assert step_metrics([judged(reference + "own = 1\n", 2, "c1")], [], reference).source_lines == 1
