"""What the sections of a Run's report read."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path

from burnish.core.plain import from_plain
from burnish.core.problem import Facts
from burnish.core.profile import Survey
from burnish.core.program import Program
from burnish.core.query import Query
from burnish.core.result import Result
from burnish.core.verdict import Judged
from burnish.report.html.lineage import Node, family
from burnish.runs.journal import Call, Journal

WHOLE, TOGETHER = "", "together/"
"""Scopes, which are how keys start in the journal. The others are `bucketN/` and `region/FINGERPRINT/`."""
_SCOPE = re.compile(r"(?:bucket\d+/)?(together/)|bucket\d+/|region/[^/]+/|")


@dataclass
class Record:
    folder: Path
    journal: Journal
    """Only for reading."""
    result: Result
    model: str
    """The text of `model.py`, or empty."""

    @property
    def is_finished(self) -> bool:
        return self.result.status not in ("waiting", "stopped")

    @functools.cached_property
    def facts(self) -> Facts | None:
        return from_plain(Facts, noted) if (noted := self.journal.note("facts")) else None

    @functools.cached_property
    def calls(self) -> list[Call]:
        return self.journal.calls()

    @functools.cached_property
    def queries(self) -> list[Query]:
        return self.journal.queries()

    @functools.cached_property
    def judged(self) -> dict[str, list[Judged]]:
        """By scope, in the order of judging. Only within a scope are speedups over the same reference."""
        found: dict[str, list[Judged]] = {}
        # The file for all buckets is judged at each. The last Verdict is shown, so that is the first's.
        for key in sorted(self.journal.verdict_keys(), key=lambda key: key.startswith(TOGETHER)):
            scope = _SCOPE.match(key)
            assert scope is not None
            found.setdefault(scope[1] or scope[0], []).extend(self.journal.judged(key) or ())
        return found

    @functools.cached_property
    def trees(self) -> dict[str, list[Node]]:
        """By scope: its reference, then each Program after its parent."""
        buckets = [f"bucket{index}/" for index in range(1, len(self.journal.problem.buckets))]
        first = [WHOLE, *(scope for scope in (*buckets, TOGETHER) if scope in self.judged)]
        scopes = dict.fromkeys([*first, *self.judged])
        return {scope: family(self.judged.get(scope, ())) for scope in scopes}

    @functools.cached_property
    def winner(self) -> Program | None:
        """The judged Program that `model.py` holds, below its header."""
        programs = (item.program for items in self.judged.values() for item in items)
        held = (program for program in programs if f"\n\n{self.model}".endswith(f"\n\n{program.source}"))
        return max(held, key=lambda program: len(program.source), default=None)

    @functools.cached_property
    def survey(self) -> Survey | None:
        noted = self.journal.note(Survey.key(self.winner.id)) if self.winner else None
        return from_plain(Survey, noted) if noted else None

    @functools.cached_property
    def winning_node(self) -> Node | None:
        nodes = (node for scope in (TOGETHER, WHOLE) for node in self.trees.get(scope, ()))
        return next(
            (x for x in nodes if x.judged and self.winner and x.judged.program.id == self.winner.id), None
        )
