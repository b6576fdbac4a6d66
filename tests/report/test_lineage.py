import random

from burnish.core.program import Program
from burnish.core.verdict import Judged, Verdict
from burnish.report.html.lineage import family
from burnish.report.html.texts import Texts

CORRECT, WRONG = Verdict("correct", ""), Verdict("wrong", "")


def written(name, parent=None, verdict=CORRECT):
    return Judged(Program(name, "agent", name, parent=parent and Program(parent).id), verdict)


def planned(*steps):
    return Judged(Program("+".join(steps), "rules", "+".join(steps), steps), CORRECT)


def outline(judged):
    return [(node.label, node.indent) for node in family(judged)]


def test_children_follow_their_parent_and_an_orphan_goes_below_the_reference():
    judged = [written("a"), written("b", "unknown"), written("c", "a")]
    assert outline(judged) == [("reference", 0), ("a", 1), ("c", 2), ("b", 1)]


def test_a_plan_goes_below_the_one_with_most_of_its_steps():
    judged = [planned("a", "b", "c"), planned("a"), planned("a", "b"), planned("d")]
    assert outline(judged) == [("reference", 0), ("a", 1), ("+ b", 2), ("+ c", 3), ("d", 1)]


def test_a_program_that_comes_again_stands_once_and_its_failure_stands():
    judged = [written("a", "b"), written("b", "a"), written("a", "b", WRONG), written("a", "a")]
    _, a, b = family(judged)
    assert (a.verdicts, a.judged.verdict, b.parent) == (3, WRONG, a)


def test_a_long_line_is_not_indented_off_the_screen():
    judged = [written(f"p{n}", f"p{n - 1}") for n in range(3000)] + [written("side", "p5")]
    nodes = family(judged)
    assert max(node.indent for node in nodes) == 1
    assert [node.label for node in nodes[6:9]] == ["p5", "side", "p6"]


def test_texts_come_back_exactly_and_share_their_lines():
    dice, pool, texts = (
        random.Random(0),
        ["", "x", "\r", *(f"a rather long line {n}" for n in range(9))],
        Texts(),
    )
    for text in ["\n".join(dice.choices(pool, k=dice.randrange(30))) for _ in range(200)]:
        runs = texts.runs[texts.add(text)]
        pairs = zip(runs[::2], runs[1::2], strict=True)
        assert "\n".join(line for start, size in pairs for line in texts.lines[start : start + size]) == text
    assert texts.lines.count(pool[-1]) == 1
