"""Writes a Cutting as a Problem: plain PyTorch, one line for each launch."""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch.fx import Node

from burnish.graph.graph import is_call, value
from burnish.graph.linking import imports_first
from burnish.graph.pasting import paste
from burnish.graph.spelling import spell
from burnish.rules.regions.calls import is_region, settle, written
from burnish.rules.stitching.cutting import Cutting, is_blank, strides

_NARROW = re.compile(r"torch\.(float16|bfloat16|float32)\b")


def argument_names(cut: Cutting) -> dict[Node, str]:
    kinds: dict[str, list[Node]] = {"x": [], "shared": [], "out": []}
    for root in cut.arguments:
        kinds["x" if root not in cut.outputs else "shared" if root in cut.inputs else "out"].append(root)
    names = {root: f"{kind}{i}" for kind, roots in kinds.items() for i, root in enumerate(roots)}
    return {root: names[root] for root in cut.arguments}


def source(cut: Cutting) -> str:
    """It names no module, so that repeated Regions read alike."""
    arguments, weights = argument_names(cut), {node: f"w{i}" for i, node in enumerate(cut.weights)}
    helpers: list[Any] = []
    lines = [f"# {name}: {_kind(root)}, strides {strides(root)}" for root, name in arguments.items()]
    lines.append("wide = torch.get_default_dtype()")
    names = {root: f"{name}_" for root, name in arguments.items()} | weights
    for node, name in (arguments | {x: f"self.{name}" for x, name in weights.items()}).items():
        lines.append(f"{names[node]} = {name}" + ".to(wide)" * value(node).is_floating_point())
    # An op makes its result itself, so until that op has run the buffer's name stands for nothing.
    names = {node: name for node, name in names.items() if node not in cut.outputs or is_blank(node)}
    lines += _statements(cut, names, helpers)
    lines.append("return " + ", ".join(f"{arguments[root]}.copy_({names[root]})" for root in cut.outputs))
    parts = [
        "import torch\nimport torch.nn.functional as F\nfrom torch import nn",
        *paste(helpers),
        "\n".join(
            [
                "class Model(nn.Module):",
                "    def __init__(self):",
                "        super().__init__()",
                *(f"        {_weight(node, name)}" for node, name in weights.items()),
                "",
                f"    def forward(self, {', '.join(arguments.values())}):",
                *(f"        {line}" for line in lines),
            ]
        ),
    ]
    return imports_first("\n\n\n".join(parts)) + "\n"


def harness(cut: Cutting) -> str:
    """Gives the captured values their strides again. The judge fills what is only written with noise."""
    tensors = []
    for root, name in argument_names(cut).items():
        blank = f"torch.empty_strided({list(value(root).shape)}, {strides(root)}, dtype={value(root).dtype})"
        tensors.append(blank + (f".copy_(tensors[{name!r}])" if root in cut.inputs else ".zero_()"))
    return f"def get_examples(tensors):\n    return [([{', '.join(tensors)}], {{}})]\n"


def _statements(cut: Cutting, names: dict[Node, str], helpers: list[Any]) -> list[str]:
    lines: list[str] = []
    device = f"{next(iter(argument_names(cut).values()))}.device"
    scratch = fx.Graph()

    def name(node: Node) -> str:
        if node not in names:
            if is_call(node, written):
                names[node] = name(node.all_input_nodes[0])
            elif is_region(node):
                names[node] = name(node.kwargs["out"])  # type: ignore[arg-type]
            elif is_blank(node):
                define(
                    node,
                    f"torch.empty({list(value(node).shape)}, dtype={value(node).dtype}, device={device})",
                )
            else:
                define(node, spell(node, name, device))
        return names[node]

    def define(node: Node, expression: str, note: str = "") -> None:
        names[node] = f"t{sum(text.startswith('t') for text in set(names.values()))}"
        lines.append(f"{names[node]} = {_NARROW.sub('wide', expression)}{note}")

    for number, launch in enumerate(cut.launches, 1):
        note = f"  # launch {number}: {_kind(launch)}"
        if is_region(launch):
            lines.append(_twin_call(launch, scratch, name, helpers, device) + note)
        else:
            helpers += [launch.target] * (getattr(launch.target, "__module__", "") or "").startswith(
                "burnish."
            )
            define(launch, spell(launch, name, device), note)
    for root in cut.outputs:
        name(root)
    return lines


def _twin_call(
    launch: Node, scratch: fx.Graph, name: Callable[[Node], str], helpers: list[Any], device: str
) -> str:
    from burnish.kernels.table import TWIN  # Imports Triton, which a CPU's torch lacks.

    helpers.append(twin := TWIN[launch.meta["family"]])
    originals = {scratch.placeholder("x"): node for node in launch.all_input_nodes}
    stand_ins = {node: stand_in for stand_in, node in originals.items()}
    call = scratch.call_function(twin, (), dict(fx.node.map_arg(launch.kwargs, stand_ins.__getitem__)))
    settle(call, twin, {})
    return spell(call, lambda x: name(originals[x]), device)


def _weight(node: Node, name: str) -> str:
    x = value(node)
    zeros = f"torch.zeros({list(x.shape)}, dtype={x.dtype})"
    return f"self.{name} = {'nn.Parameter' if x.is_floating_point() else 'nn.Buffer'}({zeros})"


def _kind(node: Node) -> str:
    x = value(node)
    if not isinstance(x, torch.Tensor):
        return "several results"
    return f"{str(x.dtype).removeprefix('torch.')}{list(x.shape)}"
