"""Assembles a shippable Program: the reference, fast paths, and the guards that choose between them."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from burnish.core.papers import PaperCheck
from burnish.core.problem import WEIGHTS, Environment, Problem
from burnish.graph import guards
from burnish.graph.guards import Guard
from burnish.graph.linking import avoid_clashes, imports_first, rename, split_future, unused_name
from burnish.graph.pasting import paste
from burnish.graph.sections import FAST_PATH, GUARDS, SUPPORT, giving_way, joining, title
from burnish.graph.shipped import first_call, graphs, parts, routes, storing, turns
from burnish.graph.spelling import literal

_HEADER = """\
# `ModelNew` takes the arguments and the weights of `Model`, and is faster on the calls that `unpack`
# accepts. This file does not need Burnish.
"""
_ALWAYS = (routes.Routes, guards.describe_init)
_IF_CALLED: tuple[Any, ...] = (
    *(first_call.packed, first_call.widened, first_call.search_cudnn, storing.storing),
    *(graphs.in_cuda_graph, graphs.without_copies, parts.with_fast_parts, turns.in_turns),
)


@dataclass(frozen=True)
class FastPath:
    """What the rules give one module for one kind of call."""

    guard: Guard
    path: str = ""
    """Of a submodule. Empty for the whole model."""
    compute: str | None = None
    """Without it, the wrappers go around the module's own `forward`."""
    packed: bool = False
    autocast: str | None = None
    inductor: bool = False
    keep_layout: bool = False
    """Turns Inductor's own choice of layout off."""
    cudnn_search: bool = False
    graph: bool = False
    redirected: tuple[int, ...] = ()
    """The tensors that a CUDA graph of kernels may read where they lie."""
    stores: tuple[tuple[str, str], ...] = ()
    """As in `Graph`."""


@dataclass(frozen=True)
class Shell:
    problem: Problem
    environment: Environment
    init: str
    """`guards.describe_init` of the Problem's constructor arguments."""
    dtypes: tuple[str, ...]
    """Those of the reference's weights. With integer inputs, nothing else shows that `.to()` changed them."""
    state: tuple[str, ...] = ()
    check: PaperCheck | None = None

    @property
    def training(self) -> bool:
        """The mode that was checked, which is the one that fast paths serve."""
        return bool(self.check and self.check.training)

    def around_rules(self, whole: FastPath, submodules: Sequence[FastPath] = ()) -> str:
        fast = self._fast_path(whole, parts=bool(submodules))
        for part in submodules:
            suffix = re.sub(r"\W", "_", part.path, flags=re.ASCII)
            fast += f"\n\n\n{title(part.path)}\n\n{joining(self._fast_path(part), fast, suffix)}"
        return self._file("", self._own_part(fast, repeatable=bool(whole.compute or not self.state)))

    def around_candidate(self, source: str, guard: Guard) -> str:
        """Gives any Program the guards, the thread safety and the reloading that a shipped one promises."""
        name = unused_name("Candidate", source + self._reference)
        own = self._own_part(self._fast_path(FastPath(guard), candidate=name), not self.state, candidate=True)
        future, source = split_future(rename(source, {"ModelNew": name}))
        source = avoid_clashes(source, f"{self._reference}\n{own}")
        return self._file(future, f"{title('The faster model')}\n\n{source.strip()}\n\n\n{own}")

    @property
    def _reference(self) -> str:
        return giving_way(self.problem.source)

    @property
    def _device(self) -> str:
        return self.environment.device.partition(":")[0]

    def _fast_path(self, fast: FastPath, parts: bool = False, candidate: str | None = None) -> str:
        redirects = fast.graph and bool(fast.redirected or "def allocate(w)" in (fast.compute or ""))
        given = {"parts": parts, "candidate": candidate, "redirects": redirects}
        given |= {"training": self.training, "seeded": bool(self.check) and WEIGHTS not in self.problem.files}
        return _template("fast_path").render(vars(fast) | given, device=self._device, state=self.state)

    def _own_part(self, fast: str, repeatable: bool, candidate: bool = False) -> str:
        """`repeatable` says that one more call changes nothing."""
        gpu = [self.environment.device_name] * self.environment.on_gpu
        model = _template("shell").render(
            made_for=repr((*gpu, f"torch {self.environment.torch.partition('+')[0]}")),
            init=literal(self.init),
            dtypes=self.dtypes,
            device=self._device,
            candidate=candidate,
            repeatable=repeatable,
            training=self.training,
        )
        needed = [*_ALWAYS, *(x for x in _IF_CALLED if re.search(rf"(?<![\w.]){x.__name__}\(", fast))]
        support = ["import functools", *["import copy"] * candidate, *paste(needed)]
        support += ["COUNTING = threading.Lock()\nBUCKETS = []" + "\nPARTS = []" * ("PARTS" in fast)]
        text = "\n\n\n".join([*support, f"{FAST_PATH}\n\n{fast}", f"{GUARDS}\n\n{model}"])
        return f"{SUPPORT}\n\n{avoid_clashes(imports_first(text), self._reference)}"

    def _file(self, future: str, own: str) -> str:
        own_future, reference = split_future(self._reference)
        return f"{_HEADER}{own_future}{future}\n{title('The reference')}\n\n{reference.strip()}\n\n\n{own}\n"


@functools.cache
def _template(name: str) -> jinja2.Template:
    text = Path(__file__).with_name(f"{name}.py.jinja").read_text()
    return jinja2.Template(text, undefined=jinja2.StrictUndefined, trim_blocks=True)
