"""Programs with planted faults, what tools printed for them on an H100, and stand-ins for those tools."""

import shlex
from pathlib import Path

from burnish.core.problem import Problem
from burnish.core.program import Program
from burnish.core.verdict import Judged, Verdict
from burnish.feedback.listing import Listing
from tests.api.scripted import burnish

RECORDED = Path(__file__).with_name("recorded")


def planted(name):
    return (Path(__file__).with_name("planted") / f"{name}.txt").read_text()


def recorded(name):
    return (RECORDED / f"{name}.log").read_text()


PROBLEM = Problem("flip", planted("problem"))


def listing(source):
    return Listing(PROBLEM, source)


def judged(source, status="wrong", reason="", log=""):
    return Judged(Program(source, "agent"), Verdict(status, reason, log))


def quoted(source, part):
    """As a report quotes the one line that holds `part`."""
    ((number, line),) = [(n, line) for n, line in enumerate(source.split("\n"), 1) if part in line]
    return f"line {number}: {line.strip()}"


def search_from(folder, problem, start, replies, *flags):
    """Runs PIKE-B from a broken Program. Returns the prompts by role, the last of each."""
    language = "cuda" if start.suffix == ".cu" else "python"
    for role, source in replies.items():
        (folder / f"{role}.md").write_text(f"```{language}\n{source}```\n")
    llm = f"command:cd {shlex.quote(str(folder))}; cat > $BURNISH_ROLE.prompt; cat $BURNISH_ROLE.md"
    search = (
        "--no-rules --baselines eager --strategy pike-b --set pike.candidates=1 --set pike.brainstorm=false"
    )
    done = burnish(
        *("optimize", problem, "-o", folder / "run", "--start-from", start, "--llm", llm),
        *("--max-queries", len(replies), *search.split(), *flags),
    )
    assert done.returncode == 0, done.stderr
    return {role: (folder / f"{role}.prompt").read_text() for role in replies}
