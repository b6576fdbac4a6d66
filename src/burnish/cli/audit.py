"""`burnish audit`."""

from typing import TYPE_CHECKING, Any

from burnish.cli.exits import Exit
from burnish.cli.flags import Json, ProblemSpec, given_flags, judge_flags, judge_overrides, taking

if TYPE_CHECKING:
    from burnish.api.opening import Given


@taking(given_flags, judge_flags)
def audit(overrides: dict[str, Any], given: "Given", problem: ProblemSpec, as_json: Json = False) -> Exit:
    """Say whether a Problem can tell right from wrong.

    Names its defects, shows which planted wrong answers each probe catches, and checks the reference itself.
    """
    from burnish.api.audit import audit_given
    from burnish.report.audit import audit_view
    from burnish.report.progress import spinner
    from burnish.report.terminal import show

    judge = judge_overrides(overrides)
    with spinner(f"auditing {problem}"):
        report = audit_given(problem, given, **judge)
    show(report, audit_view(report), as_json=as_json)
    return Exit.NOT_CORRECT if report.status == "unverifiable" else Exit.DONE
