"""What `burnish doctor` finds, and its view."""

from dataclasses import dataclass

from burnish.report.terminal import View, literal, table


@dataclass(frozen=True)
class Finding:
    found: str
    fix: str | None = None
    """How to get it, if it is missing."""
    required: bool = False


@dataclass(frozen=True)
class Checkup:
    ready: bool
    """Whether nothing required is missing."""
    findings: dict[str, Finding]


def checkup_view(checkup: Checkup) -> View:
    rows = []
    for name, finding in checkup.findings.items():
        if finding.fix is None:
            mark = literal("ok", "green")
        else:
            mark = literal("missing", "bold red") if finding.required else literal("optional", "yellow")
        rows.append((mark, literal(name), literal("\n".join(filter(None, (finding.found, finding.fix))))))
    closing = "Ready to optimize." if checkup.ready else "Not ready: fix what is marked missing."
    return [table(("", "", ""), rows), literal(f"\n{closing}")]
