import collections
import dataclasses
import functools
import importlib
import linecache
import sys
import textwrap
from typing import NamedTuple

import pytest
import torch
import torch.utils.checkpoint
from torch import nn

from burnish.core.errors import UsageError
from burnish.core.problem import CONSTANTS
from burnish.problems.live import stage
from burnish.problems.reference import Reference
from tests.problems.live.written import agree, rebuilt, staged

X = torch.randn(3, 4)
OFFSET = torch.randn(4)
TRAINING_SET = torch.randn(5000)
UNRELATED = "never copied"
Pair = collections.namedtuple("Pair", "left right", defaults=[None])


class Inputs(NamedTuple):
    x: torch.Tensor
    gain: float


@dataclasses.dataclass
class Outputs:
    value: torch.Tensor
    notes: list = dataclasses.field(default_factory=list)


def negated(function):
    @functools.wraps(function)
    def wrapper(*args):
        return -function(*args)

    return wrapper


@negated
@torch.no_grad()
def shifted(x):
    return x + OFFSET  # A comment is kept.


class Rounded(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.round()


class Model(nn.Module):
    gain = 1

    def forward(self, inputs):
        x = torch.utils.checkpoint.checkpoint(shifted, inputs.x, use_reentrant=False)
        return Outputs(Rounded.apply(x) * inputs.gain * self.gain, [Pair(isinstance(self, ModelNew))])

    def fit(self):
        return TRAINING_SET


class ModelNew(Model):
    def forward(self, inputs):
        return super(ModelNew, self).forward(inputs)  # noqa: UP008


def test_only_what_is_needed_is_copied(tmp_path, monkeypatch):
    monkeypatch.setattr(Model, "gain", 3)
    found = staged(ModelNew(), tmp_path, Inputs(X, 2.0))
    source = found.problem.source
    assert "# A comment is kept." in source and "class ModelNew_(Model_)" in source
    assert "UNRELATED" not in source and "pytest" not in source and "class Inputs" in found.problem.harness
    assert (tmp_path / CONSTANTS).stat().st_size < 1000 and "TRAINING_SET is left out" in found.notes[0]
    result = rebuilt(found, bound=True)(Inputs(X, 2.0))
    assert type(result) is Outputs and result.notes == [Pair(True)]


def test_local_classes_take_their_closures_along(tmp_path):
    def make(gain, base):
        size: int = 4

        class Local(base):
            width = size

            def forward(self, x: "Missing", shift=gain) -> base:  # noqa: F821
                text = """a
                b"""
                return super().forward(x) * gain + shift + self.width + len(text)

        return Local(4, 4)

    def power(x, n):
        return x * power(x, n - 1) if n else 1

    model = nn.Sequential(make(2, nn.Linear), make(3, nn.Linear))
    model.register_forward_hook(lambda _, args, out: power(out, 2))
    one, two = lambda x: x + 1, lambda x: (lambda y: y * 2)(x)
    model[0].register_forward_hook(lambda _, args, out: two(one(out)))
    agree(rebuilt(staged(model, tmp_path, X)), model, X)


def test_modules_of_a_project_share_one_file(tmp_path, monkeypatch):
    files = {
        "live_project/__init__.py": "",
        "live_project/maths.py": "SCALE = 2\ndef helper(x):\n    return x * SCALE",
        "live_project/net.py": """
            from __future__ import annotations
            import dataclasses, logging, typing
            import live_project.maths
            from torch import nn
            from . import maths
            if typing.TYPE_CHECKING:
                from nowhere import Tensor
            SCALE, log, calls = 5, logging.getLogger("net"), 0
            T = typing.TypeVar("T")

            @dataclasses.dataclass(frozen=True, slots=True)
            class Config(typing.Generic[T]):
                limit: typing.ClassVar[int] = 2
                child: Config | None = None

            def helper(x):
                global calls
                calls += 1
                return x + SCALE

            class Net(nn.Module):
                class Inner(nn.Module):
                    def forward(self, x): return helper(x)

                def __init__(self):
                    super().__init__()
                    self.inner, self.config = Net.Inner(), Config(Config())

                def forward(self, x: Tensor) -> Tensor:
                    log.debug("called")
                    helper = maths.helper(self.inner(x))
                    return live_project.maths.helper(helper) * maths.SCALE * self.config.child.limit
            """,
    }
    (tmp_path / "live_project").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(textwrap.dedent(text))
    monkeypatch.syspath_prepend(tmp_path)
    model = importlib.import_module("live_project.net").Net()
    found = staged(model, tmp_path, X)
    for name in [name for name in sys.modules if name.startswith("live_project")]:
        del sys.modules[name]
    assert "live_project" not in found.problem.source
    agree(rebuilt(found), model, X)


def test_cells_of_a_notebook(tmp_path, monkeypatch):
    names = {"__name__": "__main__"}

    def run(cell):
        name, cell = f"<cell-{len(linecache.cache)}>", textwrap.dedent(cell)
        monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(True), name))
        exec(compile(cell, name, "exec"), names)

    run("import torch, dataclasses\n@dataclasses.dataclass\nclass Config:\n    gain: int = 2\n")
    for sign in "+-":
        run(f"""
            class Net(torch.nn.Module):
                def forward(self, x):
                    return self.act(x) {sign} self.config.gain
            """)
        run("model = globals().get('model') or Net()\nmodel.config = Config(5)")
        run("def act(self, x):\n    return x.sin()\nNet.act = act")
    found = staged(names["model"], tmp_path, X)
    assert "+ self.config.gain" in found.problem.source


@torch.library.custom_op("live_tests::tripled", mutates_args=())
def tripled(x: torch.Tensor) -> torch.Tensor:
    return x * 3


@tripled.register_fake
def _(x):
    return torch.empty_like(x)


def test_custom_ops_are_defined_once_in_each_process(tmp_path):
    class Uses(nn.Module):
        def forward(self, x):
            return torch.ops.live_tests.tripled(x)

    found = staged(Uses(), tmp_path, X)
    assert "register_fake" in found.problem.source
    assert found.bindings.keys() == {"Uses", "tripled", "tripled_registered", "function"}


def test_triton_kernels(tmp_path):
    triton = pytest.importorskip("triton")
    import triton.language as tl

    @triton.heuristics({})
    @triton.jit
    def twice(x):
        return x * 2

    class Uses(nn.Module):
        def forward(self, x):
            return x

        def launch(self):
            return twice, tl.float32

    assert "@triton.heuristics({})\n@triton.jit\ndef twice(x):" in staged(Uses(), tmp_path, X).problem.source


def close(expected, actual):
    return bool(((expected - actual).abs() <= OFFSET.abs().max()).all())


def test_compare_is_in_the_harness_only(tmp_path, monkeypatch):
    problem = stage(nn.ReLU(), [((X,), {})], tmp_path, compare=lambda a, b: close(a, b)).problem
    assert "close" not in problem.source
    monkeypatch.chdir(tmp_path.parent)
    compare = Reference(problem, "cpu").compare
    assert compare(X, X) and not compare(X, X + 100)
    with pytest.raises(UsageError, match="compare must run in another process"):
        stage(nn.ReLU(), [((X,), {})], tmp_path, compare=eval("lambda a, b: True"))
