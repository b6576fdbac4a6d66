"""Writes a Graph as two functions: `prepare`, run when weights load, and `compute`, run in each call."""

import inspect
import itertools
import keyword
import re
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_leaves

from burnish.graph.graph import Graph, aten, is_constant, value
from burnish.graph.spelling import literal, spell

_PREPARE = '''def prepare(model, device):
    """Everything that depends on the weights alone."""

    def weight(path):
        return operator.attrgetter(path)(model).detach()

    w = types.SimpleNamespace(device=device)'''


def emit(graph: Graph) -> str:
    graph = graph.copy()
    _restore_outputs(graph)
    graph.prune()
    nodes = [node for node in graph.fx.nodes if node.users]
    shared = _shared_names([n for n in nodes if is_constant(n) and not all(map(is_constant, n.users))])
    prepare, _ = _statements([n for n in nodes if is_constant(n)], shared, "device")
    compute, names = _statements([n for n in nodes if not is_constant(n)], shared, "w.device")
    results: Any = graph.fx.output_node().args[0]
    result = graph.structure.format(*(literal(item, names.__getitem__) for item in results))
    helpers = dict.fromkeys(n.target for n in nodes if inspect.isfunction(n.target))
    return "\n\n\n".join(
        [
            *(inspect.getsource(helper).rstrip() for helper in helpers),
            "\n    ".join([_PREPARE, *prepare, "return w"]),
            "\n    ".join(
                [f"def compute({', '.join(['w', *graph.parameters])}):", *compute, f"return {result}"]
            ),
        ]
    )


def _restore_outputs(graph: Graph) -> None:
    """Gives each output the reference's dtype and contiguity, and memory that no one else holds."""
    for _ in graph.walk():
        pass
    output = graph.fx.output_node()
    held = [value(n) for n in graph.fx.nodes if n.op == "placeholder" or is_constant(n)]
    taken = {x.untyped_storage()._cdata for x in tree_leaves(held) if isinstance(x, torch.Tensor)}
    results: list[Any] = list(output.args[0])  # type: ignore[arg-type]
    for index, (node, wanted) in enumerate(zip(results, graph.outputs, strict=True)):
        if not isinstance(wanted, torch.Tensor):
            continue
        form = {"memory_format": torch.contiguous_format} if wanted.is_contiguous() else {}
        storage = value(node).untyped_storage()._cdata
        if value(node).dtype != wanted.dtype:
            results[index] = graph.add(output, aten._to_copy.default, node, dtype=wanted.dtype, **form)
        elif storage in taken:
            results[index] = graph.add(output, aten.clone.default, node, **form)
        elif form and (wanted.dim() > 1 or not value(node).is_contiguous()):
            results[index] = graph.add(output, aten.contiguous.default, node)
        results[index].meta["constant"] = False
        taken.add(storage)
    output.args = (tuple(results),)


def _shared_names(nodes: list[fx.Node]) -> dict[fx.Node, str]:
    """Each constant that `compute` reads is named after the weight that it comes from."""
    names: dict[fx.Node, str] = {}
    used = {"device"}
    for node in nodes:
        origin = node
        while "name" not in origin.meta and origin.all_input_nodes:
            origin = origin.all_input_nodes[0]
        stem = re.sub(r"\W", "_", origin.meta.get("name", "constant"), flags=re.ASCII)
        stem = f"_{stem}" if stem[0].isdigit() or keyword.iskeyword(stem) else stem
        name = next(
            n for n in itertools.chain([stem], (f"{stem}_{i}" for i in itertools.count(2))) if n not in used
        )
        used.add(name)
        names[node] = f"w.{name}"
    return names


def _statements(
    nodes: list[fx.Node], shared: dict[fx.Node, str], device: str
) -> tuple[list[str], dict[fx.Node, str]]:
    """A value takes over the variable of one that has died, which frees the dead one's memory."""
    names = {**{n: n.meta["source"] for n in nodes if n.op == "placeholder"}, **shared}
    readers = {node: set(node.users) for node in nodes}
    live: dict[fx.Node, int] = {}
    lines = []
    for node in nodes:
        if node.op == "placeholder":
            if node in shared:
                lines.append(f"{shared[node]} = {node.meta['source']}")
            continue
        expression = spell(node, names.__getitem__, device)
        freed = []
        for source in node.all_input_nodes:
            if source in live:
                readers[source].discard(node)
                if not readers[source]:
                    freed.append(live.pop(source))
        if node not in shared:
            busy = set(live.values())
            live[node] = min(freed, default=next(i for i in itertools.count() if i not in busy))
            names[node] = f"t{live[node]}"
        lines.append(f"{names[node]} = {expression}{'' if is_constant(node) else _comment(node)}")
        if dead := [f"t{index}" for index in freed if index != live.get(node)]:
            lines += [] if is_constant(node) else [f"del {', '.join(dead)}"]
    return lines, names


def _comment(node: fx.Node) -> str:
    shape = str(list(value(node).shape)) if isinstance(value(node), torch.Tensor) else ""
    text = " ".join(f"{shape} {node.meta.get('module') or ''}".split())
    return f"  # {text}" if text else ""
