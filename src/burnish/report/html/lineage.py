"""Programs as a tree, each below the one that it was made from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from burnish.core.verdict import Judged

_SHALLOW = 6


@dataclass(eq=False)
class Node:
    judged: Judged | None
    """Its last Verdict, but a failure stands, as it does when the winner is chosen. None is the reference."""
    parent: "Node | None" = None
    indent: int = 0
    verdicts: int = 0
    children: list["Node"] = field(default_factory=list)

    @property
    def is_guarded_copy(self) -> bool:
        """Whether it is its parent inside the guards that `model.py` promises."""
        if not (self.judged and self.parent and self.parent.judged):
            return False
        ours, theirs = self.judged.program, self.parent.judged.program
        return bool(ours.parent) and (ours.label, ours.query) == (theirs.label, theirs.query)

    @property
    def label(self) -> str:
        if self.judged is None:
            return "reference"
        program = self.judged.program
        if program.origin == "reference":
            return "the reference, as a Program"
        name = program.label or program.id
        if program.origin == "rules" and program.steps:
            before = self.parent.judged.program.steps if self.parent and self.parent.judged else ()
            added = [step for step in program.steps if step not in before]
            name = "+ " * bool(before) + ", ".join(added) if added else name
        return name + ", with guards" * self.is_guarded_copy

    def ancestry(self) -> list["Node"]:
        """From the reference down to itself."""
        path = [self]
        while parent := path[-1].parent:
            path.append(parent)
        return path[::-1]


def family(judged: Iterable[Judged]) -> list[Node]:
    """The reference, then each distinct Program once, depth first."""
    root = Node(None)
    nodes: dict[str, Node] = {}
    for item in judged:
        node = nodes.setdefault(item.program.id, Node(item))
        if node.judged and node.judged.verdict.correct:
            node.judged = Judged(node.judged.program, item.verdict)
        node.verdicts += 1
    plans = [node for node in nodes.values() if node.judged and node.judged.program.origin == "rules"]
    placed: dict[str | None, Node] = {}
    for name, node in nodes.items():
        assert node.judged is not None
        program = node.judged.program
        # Only an earlier Program can be a parent, so one that repeats its own ancestor makes no cycle.
        found = (
            _nearest_plan(program.steps, plans) if program.origin == "rules" else placed.get(program.parent)
        )
        node.parent, placed[name] = found or root, node
        node.parent.children.append(node)
    return _laid_out(root)


def _laid_out(root: Node) -> list[Node]:
    """In a deep tree, the child with the most descendants comes last and keeps its parent's indentation."""
    ordered = _depth_first(root)
    sizes: dict[Node, int] = {}
    heights: dict[Node, int] = {}
    for node in reversed(ordered):
        sizes[node] = 1 + sum(sizes[child] for child in node.children)
        heights[node] = max((1 + heights[child] for child in node.children), default=0)
    for node in ordered:
        for child in node.children:
            child.indent = node.indent + 1
        if heights[root] > _SHALLOW and heights[node] > 1:
            node.children.sort(key=sizes.__getitem__)
            node.children[-1].indent = node.indent
    return _depth_first(root)


def _depth_first(root: Node) -> list[Node]:
    ordered, pending = [], [root]
    while pending:
        ordered.append(node := pending.pop())
        pending += reversed(node.children)
    return ordered


def _nearest_plan(steps: Sequence[str], plans: Sequence[Node]) -> Node | None:
    """The rules emit each Program anew, so it goes below the correct one with the most of its steps."""
    within = {
        node: len(node.judged.program.steps)
        for node in plans
        if node.judged and node.judged.verdict.correct and set(node.judged.program.steps) < set(steps)
    }
    return max(within, key=within.__getitem__, default=None)
