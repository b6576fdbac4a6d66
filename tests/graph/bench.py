"""A Workshop run in this process, and the Programs that it writes, imported beside their reference."""

import itertools
import textwrap

import torch
from torch.utils._pytree import tree_flatten

from burnish.calls.packing import map_tensors
from burnish.core.plain import to_plain
from burnish.core.problem import Bucket, Environment, Facts, Problem
from burnish.problems.reference import import_source
from burnish.rules.rewrites import rewrites
from burnish.rules.workshop import Workshop

_HEAD = "import torch\nimport torch.nn as nn\nimport torch.nn.functional as F\n"
_NUMBERS = itertools.count()


def problem(forward, init="", inputs="torch.randn(4, 8)", args="x", top=""):
    """A Problem's source. The last line of `forward` is what it returns."""
    *body, result = textwrap.dedent(forward).strip().split("\n")
    init = textwrap.indent(textwrap.dedent(init).strip(), " " * 8)
    body = textwrap.indent("\n".join([*body, f"return {result}"]), " " * 8)
    return (
        f"{_HEAD}{textwrap.dedent(top)}\n\nclass Model(nn.Module):\n"
        f"    def __init__(self, option=1):\n        super().__init__()\n{init}\n\n"
        f"    def forward(self, {args}):\n{body}\n\n\ndef get_inputs():\n    return [{inputs}]\n"
    )


def vary(model, seed):
    """Fresh weights hide mistakes: a new norm is the identity."""
    torch.manual_seed(seed)
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if name.endswith("running_var"):
                tensor.uniform_(0.5, 2)
            elif tensor.is_floating_point() and "mask" not in name:
                tensor.add_(torch.randn_like(tensor) * 0.2)
    return model


def assert_same(got, wanted, tolerance=1e-4):
    (got, got_structure), (wanted, structure) = tree_flatten(got), tree_flatten(wanted)
    assert got_structure == structure
    for one, other in zip(got, wanted, strict=True):
        if isinstance(other, torch.Tensor):
            size = float(other.detach().abs().max()) if other.is_floating_point() and other.numel() else 0
            torch.testing.assert_close(one, other, rtol=0, atol=tolerance * size)
            assert one.is_contiguous() or not other.is_contiguous()
        else:
            assert one == other


class Bench:
    def __init__(self, source, precision="native", state=(), device="cpu", dims=None):
        self.device, self.workshop = device, Workshop()
        name = torch.cuda.get_device_name() if device == "cuda" else "A processor"
        facts = Facts(Environment(device, name, str(torch.__version__)), (), (), state=state)
        with torch.no_grad():
            self.workshop.load(
                to_plain(Problem("case", source, buckets=(Bucket(dims=dims or {}),))),
                to_plain(facts),
                precision,
            )
            offered = self.workshop.steps()
        self.steps, self.notes = offered["steps"], offered["notes"]
        self.parts = {part["module"]: part["uncaptured"] for part in offered.get("parts", ())}
        self.rewrites = [step for step in self.steps if step in rewrites(precision)]
        self.module = self.load(source)

    def emit(self, *steps):
        with torch.no_grad():
            return self.workshop.emit(list(steps))

    def compute(self, *steps):
        """The text of what runs in each call."""
        return self.emit(*steps).partition("def compute(")[2].partition("\n\n")[0]

    def load(self, source):
        return import_source(source, f"program_{next(_NUMBERS)}")

    def inputs(self, seed=1):
        torch.manual_seed(seed)
        return map_tensors(lambda x: x.to(self.device), self.module.get_inputs())

    def construct(self, kind, *args, **kwargs):
        torch.manual_seed(7)  # Not the Problem's seed, so a value that was baked in shows.
        return kind(*args, **kwargs).eval().to(self.device)

    def reference(self, seed=1):
        return vary(self.construct(self.module.Model), seed)

    def pair(self, source):
        """The Program's model and the reference, with the same varied weights."""
        reference, model = self.reference(), self.construct(self.load(source).ModelNew)
        model.load_state_dict(reference.state_dict())
        return model, reference

    def check(self, source, tolerance=1e-4):
        """The Program is right on its fast path, which it takes."""
        model, reference = self.pair(source)
        for seed in (1, 2):
            with torch.no_grad():
                assert_same(model(*self.inputs(seed)), reference(*self.inputs(seed)), tolerance)
        assert is_fast(model)
        return model, reference


def is_fast(model):
    return fast_path(model) is not None


def fast_path(model):
    return next(iter(model._routes.runs.values()), None) if model._routes else None
