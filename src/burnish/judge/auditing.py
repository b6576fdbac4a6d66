"""Audits a Problem: what the examiner finds, and whether the judge accepts the reference itself."""

import dataclasses

from burnish.core.audit import Audit, AuditReport, AuditStatus
from burnish.core.problem import Facts, Problem
from burnish.core.program import Program
from burnish.core.settings import JudgeSettings
from burnish.core.verdict import Verdict
from burnish.graph.sections import unchanged
from burnish.judge.entrant import Entrant
from burnish.judge.exam import Exam
from burnish.workers.machine import Crew


def take_audit(crew: Crew, problem: Problem, settings: JudgeSettings) -> AuditReport:
    """Of the first bucket. Nothing is timed, so it pauses no other work."""
    exam = Exam(crew, problem, dataclasses.replace(settings, baselines=()), programs=0)
    if exam.facts.unverifiable:
        return report_of(problem, exam.facts, None)
    (entrant := Entrant(exam, as_program(problem))).qualify()
    if entrant.out_of_memory:
        exam.blame_the_crowd()
    return report_of(
        problem, exam.facts, entrant.failure or Verdict("correct", "", notes=tuple(exam.paper.notes))
    )


def as_program(problem: Problem) -> Program:
    return Program(unchanged(problem.source), "reference", "reference")


def report_of(problem: Problem, facts: Facts, reference: Verdict | None) -> AuditReport:
    """`reference` is the Verdict on the reference as a Program, if any can be judged."""
    audit = facts.audit or Audit()
    status: AuditStatus = "unverifiable"
    if reference is None:
        reason = facts.unverifiable or ""
    elif not reference.correct:
        reason = f"The judge refuses the reference itself. {reference.reason}"
    elif audit.defects:
        status, reason = (
            "defective",
            "It can be judged, and the judge accepts its reference, but it has defects.",
        )
    else:
        status, reason = "sound", "No defect was found, and the judge accepts its reference."
    accepted, notes = (reference.correct, reference.notes) if reference else (None, ())
    return AuditReport(problem.name, status, reason, audit.defects, audit.probes, accepted, notes)
