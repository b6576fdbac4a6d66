"""The tree of Programs. Only its rows are markup: `programs.js` fills in one Program's texts on demand."""

import contextlib
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from burnish.core.query import Query
from burnish.problems.cuda import shipped_files
from burnish.report import units
from burnish.report.html import blocks
from burnish.report.html.lineage import Node
from burnish.report.html.page import Section
from burnish.report.html.record import TOGETHER, WHOLE, Record
from burnish.report.html.texts import Texts
from burnish.report.verdict import Fact, measured_facts

_DEEPEST = 10
"""Deeper rows are indented no further, and name their parent instead."""


@dataclass(frozen=True)
class _Row:
    number: int
    label: str
    status: str
    figure: str = ""
    depth: int = 0
    parent: int | None = None
    """Given where the indentation does not show it."""
    on_the_way: bool = False
    """Whether it is the winner, or one of its ancestors."""
    is_winner: bool = False


@dataclass
class _Tree:
    record: Record
    groups: list[tuple[str, list[_Row]]] = field(default_factory=list)
    details: list[dict[str, Any]] = field(default_factory=list)
    """By the number of a row. A text is given by its number in `texts`."""
    texts: Texts = field(default_factory=Texts)

    def __post_init__(self) -> None:
        record = self.record
        self._queries = {query.id: query for query in record.queries}
        self._replies = {call.query: call.reply for call in record.calls if call.reply}
        self._way = set(record.winning_node.ancestry()) if record.winning_node else set()
        self._hotspots = {
            f"region/{hotspot['fingerprint']}/": hotspot
            for key in record.journal.note_keys("hotspots/")
            for hotspot in (record.journal.note(key) or {}).get("hotspots", ())
        }

    def add_programs(self, scope: str, nodes: list[Node]) -> None:
        numbers = {node: number for number, node in enumerate(nodes, len(self.details))}
        rows = []
        for node, number in numbers.items():
            parent = numbers[node.parent] if node.parent else None
            self.details.append(self._details(scope, node) | {"parent": parent})
            rows.append(
                _Row(
                    number,
                    node.label,
                    node.judged.verdict.status if node.judged else "",
                    units.times(node.judged.speed) if node.judged and node.judged.speed else "",
                    min(node.indent, _DEEPEST),
                    None if node.parent and node.parent.indent < node.indent <= _DEEPEST else parent,
                    node in self._way,
                    node is self.record.winning_node,
                )
            )
        self.groups.append((self._title(scope), rows))

    def add_other_queries(self) -> None:
        used = {item.program.query for items in self.record.judged.values() for item in items}
        rows = []
        for query in self._queries.values():
            if query.id not in used:
                rows.append(_Row(len(self.details), query.id, "", query.role))
                self.details.append(self._exchange(query))
        if rows:
            self.groups.append(("Queries that gave no new Program", rows))

    def _title(self, scope: str) -> str:
        buckets = self.record.journal.problem.buckets
        if scope == TOGETHER:
            return "All buckets in one file"
        if scope.startswith("region/"):
            name = self._hotspots[scope]["modules"][0] if scope in self._hotspots else scope.split("/")[1]
            return f"The Region {name}, timed alone against its own reference"
        index = int(scope.removeprefix("bucket").rstrip("/")) if scope != WHOLE else 0
        return f"At {buckets[index].label}" if len(buckets) > 1 else "The whole model"

    def _details(self, scope: str, node: Node) -> dict[str, Any]:
        if node.judged is None:
            is_region = scope.startswith("region/")
            source = self._hotspots.get(scope, {}).get("source", "") if is_region else None
            return {"source": self._source(self.record.journal.problem.source if source is None else source)}
        program, verdict = node.judged.program, node.judged.verdict
        found = self._exchange(self._queries[program.query]) if program.query in self._queries else {}
        facts: list[Fact] = [("Fault", verdict.fault)] if verdict.fault else []
        facts += [(f"Over {name}", units.with_interval(x)) for name, x in (verdict.speedup or {}).items()]
        facts += measured_facts(verdict)
        facts += [("Steps", ", ".join(program.steps))] * bool(program.steps)
        judged = f", judged {node.verdicts} times" * (node.verdicts > 1)
        facts += [("Program", f"{program.id} ({program.origin}){judged}"), *found.get("facts", ())]
        log = {"log": self.texts.add(verdict.log)} if verdict.log.strip() else {}
        return (
            found | log | {"reason": verdict.reason, "facts": facts, "source": self._source(program.source)}
        )

    def _exchange(self, query: Query) -> dict[str, Any]:
        found: dict[str, Any] = {"prompt": self.texts.add(query.prompt)}
        about = [f"{query.id}, to the {query.role}"]
        if reply := self._replies.get(query.id):
            found["reply"] = self.texts.add(reply.text)
            about += [reply.model] * bool(reply.model)
            about += [] if reply.cost_usd is None else [units.dollars(reply.cost_usd)]
        return found | {"facts": [("Query", "; ".join(about if reply else [*about, "no reply"]))]}

    def _source(self, source: str) -> int:
        """Of a CUDA kernel, the files that agents write, and not the Python that launches them."""
        if self.record.journal.problem.kind == "cuda":
            with contextlib.suppress(SyntaxError, ValueError):
                files = shipped_files(source).items()
                source = "\n".join(f"// {name}\n{text}" for name, text in files) or source
        return self.texts.add(source)


def section(record: Record) -> Section:
    tree = _Tree(record)
    for scope, nodes in record.trees.items():
        tree.add_programs(scope, nodes)
    tree.add_other_queries()
    statuses = Counter(row.status for _, rows in tree.groups for row in rows if row.status)
    tally = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
    how = f"{units.counted(statuses.total(), 'Program')}: {tally}. "
    how += "Each stands below the one that it was made from, with its speedup over eager."
    return Section(
        "programs",
        "Programs",
        [
            blocks.note(how if statuses else "No Program has been judged."),
            blocks.fragment(
                "report/html/sections/programs.html.jinja",
                groups=tree.groups,
                has_winner=record.winning_node is not None,
                language="cuda" if record.journal.problem.kind == "cuda" else "python",
            ),
            blocks.packed(
                "program-data", {"rows": tree.details, "lines": tree.texts.lines, "runs": tree.texts.runs}
            ),
        ],
    )
