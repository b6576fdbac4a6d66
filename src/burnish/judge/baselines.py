"""The opponents: what stock PyTorch reaches, as Programs that are judged like any other."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import jinja2

from burnish.core.problem import Facts, Problem
from burnish.core.program import Program
from burnish.core.settings import JudgeSettings
from burnish.graph.linking import avoid_clashes
from burnish.graph.pasting import paste_named
from burnish.graph.sections import giving_way
from burnish.judge.entrant import Entrant

_DTYPES = {"native": None, "fp16": "float16", "bf16": "bfloat16"}


class Baselines:
    def __init__(
        self, problem: Problem, facts: Facts, settings: JudgeSettings, enter: Callable[[Program], Entrant]
    ) -> None:
        """`enter` builds and checks a Program, once however often it is asked."""
        self._problem, self._facts, self._settings, self._enter = problem, facts, settings, enter
        self._on_gpu = facts.environment.on_gpu

    def members(self, name: str) -> list[Entrant]:
        """The Programs that were tried for a baseline. The fastest correct one stands for it."""
        if name == "eager":
            return [self._member("eager")]
        if name == "compile":
            return [self._member("torch.compile", compiler="default")]
        dtype, autotune = _DTYPES[self._settings.precision], name == "autotune"
        frozen = self._frozen(dtype, autotune)
        if dtype and not _any_correct(frozen):
            frozen += self._frozen(dtype, autotune, native_weights=True)
        if dtype and not (self._on_gpu and _any_correct(frozen)):
            frozen += self._frozen(None, autotune)
        members = self.members("eager") + frozen
        if self._on_gpu:
            members.append(self._graphed())
        if "compile" in self._settings.baselines or not _any_correct(frozen):
            members += self.members("compile")
        return members

    def _frozen(self, dtype: str | None, autotune: bool, native_weights: bool = False) -> list[Entrant]:
        label = f"{dtype or 'native'}{' autocast' * native_weights} frozen Inductor"
        label += " max-autotune" * autotune
        member = functools.partial(
            self._member, compiler="frozen", dtype=dtype, autotune=autotune, native_weights=native_weights
        )
        if not self._on_gpu:
            return [member(label)]
        graphed = member(f"{label} in a CUDA graph", graph=True)
        if graphed.failure is None and not self._facts.copies_cost:
            return [graphed]
        if _is_wrong(graphed) and not _is_wrong(self._graphed()):
            return [graphed]  # The graph is not to blame, so it would be as wrong without.
        return [graphed, member(label)]

    def _graphed(self) -> Entrant:
        return self._member("CUDA graph", graph=True)

    def _member(
        self,
        label: str,
        compiler: Literal["default", "frozen"] | None = None,
        dtype: str | None = None,
        autotune: bool = False,
        native_weights: bool = False,
        graph: bool = False,
    ) -> Entrant:
        text = Path(__file__).with_name("baseline.py.jinja").read_text()
        template = jinja2.Template(text, undefined=jinja2.StrictUndefined, trim_blocks=True)
        own = template.render(
            packing="\n\n\n".join(paste_named([("burnish.calls.packing", "map_tensors")])),
            device="cuda" if self._on_gpu else "cpu",
            compiler=compiler,
            dtype=dtype,
            autotune=autotune,
            native_weights=native_weights,
            graph=graph,
        )
        reference = giving_way(self._problem.source)
        source = f"{reference}\n\n\n{avoid_clashes(own, reference)}"
        return self._enter(Program(source, "baseline", label))


def _any_correct(members: list[Entrant]) -> bool:
    return any(member.failure is None for member in members)


def _is_wrong(member: Entrant) -> bool:
    return member.failure is not None and member.failure.status == "wrong"
