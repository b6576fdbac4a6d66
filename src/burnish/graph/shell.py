"""Assembles a shippable Program: the reference, a fast path, and the guards that choose between them."""

import functools
import inspect
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from burnish.core.problem import Problem
from burnish.graph import guards
from burnish.graph.linking import avoid_clashes, imports_first, rename, split_future, unused_name
from burnish.graph.pasting import paste
from burnish.graph.redirect import Redirected
from burnish.graph.spelling import literal

_HEADER = """\
# Written by Burnish. `ModelNew` takes the arguments and the weights of `Model`, and is faster on the
# inputs that `is_checked` accepts. This file does not need Burnish.
"""


@dataclass(frozen=True)
class Wrappers:
    """What goes around the rules' `compute`."""

    autocast: str | None = None
    inductor: bool = False
    keep_layout: bool = False
    """Turns Inductor's own choice of layout off."""
    cudnn_search: bool = False
    graph: bool = False
    kernels: bool = False
    redirected: tuple[int, ...] = ()
    """The arguments that a CUDA graph of kernels may read where they lie."""


@dataclass(frozen=True)
class Shell:
    problem: Problem
    device: str
    init: str
    """`guards.describe_init` of the Problem's constructor arguments."""
    dtypes: tuple[str, ...]
    """Those of the reference's weights. With integer inputs, nothing else shows that `.to()` changed them."""
    conditions: tuple[str, ...]
    """`guards.conditions` on a call's `args`."""
    strided_conditions: tuple[str, ...]
    """The same with strides. The rules' Programs take any, but a hand-written kernel seldom does."""
    state: tuple[str, ...] = ()

    def around_rules(self, compute: str | None, wrappers: Wrappers) -> str:
        """With no `compute`, the wrappers go around the reference's own `forward`."""
        redirects = wrappers.graph and bool(wrappers.redirected or "def allocate(w)" in (compute or ""))
        pasted = "\n\n\n".join(paste([Redirected])) if redirects else None
        fast = imports_first(self._render(wrappers, compute=compute, redirector=pasted))
        return self._join("", {"The fast path": avoid_clashes(fast, self._reference)})

    def around_candidate(self, source: str) -> str:
        """Gives any Program the guards, the thread safety and the reloading that a shipped one promises."""
        name = unused_name("Candidate", source + self._reference)
        fast = avoid_clashes(self._render(Wrappers(), candidate=name), self._reference)
        future, source = split_future(rename(source, {"ModelNew": name}))
        source = avoid_clashes(source, f"{self._reference}\n{fast}")
        return self._join(future, {"The faster model": source, "The guards around it": fast})

    @property
    def _reference(self) -> str:
        """A Problem's file may hold an earlier `ModelNew`, which gives way to ours."""
        return rename(self.problem.source, {"ModelNew": unused_name("EarlierModel", self.problem.source)})

    def _render(self, wrappers: Wrappers, **parts: Any) -> str:
        absent = dict.fromkeys(["compute", "candidate", "redirector"])
        return _template().render(
            absent | vars(wrappers) | parts,
            device=self.device,
            state=self.state,
            init=literal(self.init),
            dtypes=self.dtypes,
            conditions=self.strided_conditions if "candidate" in parts else self.conditions,
            describe_init=inspect.getsource(guards.describe_init).rstrip(),
        )

    def _join(self, future: str, sections: dict[str, str]) -> str:
        own_future, reference = split_future(self._reference)
        parts = [f"# {f' {title} ':-^78}\n\n{text.strip()}\n" for title, text in sections.items()]
        top = f"{_HEADER}{own_future}{future}\n# {' The reference ':-^78}\n\n{reference.strip()}\n"
        return "\n\n".join([top, *parts])


@functools.cache
def _template() -> jinja2.Template:
    text = Path(__file__).with_name("shell.py.jinja").read_text()
    return jinja2.Template(text, undefined=jinja2.StrictUndefined, trim_blocks=True)
