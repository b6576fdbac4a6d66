from pathlib import Path

from burnish.core.audit import Audit, AuditReport, Catches, Defect
from burnish.core.result import Result
from burnish.report.audit import audit_view
from burnish.report.summary import summary
from burnish.report.terminal import console, draw

DEFECT = Defect("narrow_inputs", "It stays positive.")


def test_the_view_has_the_defects_and_a_column_for_each_planted_answer(capsys):
    rows = Catches("drawn", ("zeros",), ("pass_through",)), Catches("negated", ("pass_through",))
    draw(audit_view(AuditReport("relu", "defective", "Why.", (DEFECT,), rows)), console())
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[0] == "defective: relu: Why."
    assert "Defect narrow_inputs: It stays positive." in lines
    assert lines[-2:] == ["drawn caught passes", "negated - caught"]


def test_a_runs_summary_names_the_defects(capsys):
    draw(summary(Result("relu", "unchanged", "Why.", audit=Audit((DEFECT,))), Path("run")), console())
    assert "narrow_inputs: It stays positive." in capsys.readouterr().out
