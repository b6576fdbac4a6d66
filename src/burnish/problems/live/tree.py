"""Writes the class `Model`, whose constructor rebuilds a live module's tree."""

import textwrap
from typing import Any

import torch
from torch import nn
from torch.nn.utils.parametrize import is_parametrized

from burnish.problems.live import pasted, pretrained
from burnish.problems.live.copying import Copier
from burnish.problems.live.page import Unwritable
from burnish.problems.live.pretrained import Twin
from burnish.problems.live.values import Speller, call, is_literal, kind_of, own_attributes

_MODEL = '''\
class Model({base}):
    """The module as it was given, but for its weights: `load_state_dict` brings those."""

    def __init__(self):
{body}'''
_FORWARD = """

    def forward(self, *args, **kwargs):
        return self._given_forward(*args, **kwargs)"""
_APPLY = """

    def _apply(self, fn, *args, **kwargs):
{body}
        return super()._apply(fn, *args, **kwargs)"""


class TreeWriter:
    def __init__(self, copier: Copier, model: nn.Module, constructors: bool) -> None:
        """`constructors` lets models of transformers be made by their own."""
        self.copier, self.book, self.model, self.constructors = copier, copier.book, model, constructors
        self.lines: list[str] = []
        self.spell = Speller(self.book, self._define, self.lines)
        self._later: list[tuple[str, nn.Module, dict[str, Any]]] = []
        self._twin_paths: dict[int, str] = {}
        self._seen: set[int] = set()
        # Left on the instance, it would hide the `forward` of a Program.
        self._has_own_forward = "forward" in vars(model) and not self.book.standing_in
        for path, module in model.named_modules():
            self.book.paths[id(module)] = path
            for name, x in (*module._parameters.items(), *module._buffers.items()):
                if x is not None:
                    self.book.paths.setdefault(id(x), _joined(path, name))

    def write(self, base: str) -> None:
        self.lines.append(f"tree = {self.spell(pasted.Tree)}(self)")
        self._module("", self.model, None)
        # These may refer to any module or weight, so all of those exist by now.
        for path, module, attributes in self._later:
            self._set(path, {name: self._attribute(path, name, x) for name, x in attributes.items()})
            if is_parametrized(module):
                self.lines.append(call(self.spell(pasted.parametrized), [self.spell(module)]))
        readers = [self.copier.spell.reader] if self.copier.spell.reader else []
        if self.spell.reader:
            self._set("", {"_stored_constants": self.spell.reader})
            readers.append("self._stored_constants")
        text = _MODEL.format(base=base, body=textwrap.indent("\n".join(self.lines), " " * 8))
        if self._has_own_forward:
            text += _FORWARD
        if readers:
            text += _APPLY.format(body="\n".join(f"        {reader}.follow(fn)" for reader in readers))
        self.book.page.add("Model", text)

    def _define(self, value: Any, spell: Speller) -> str | None:
        return pretrained.spell_config(value, spell) or self.copier.define(value, spell)

    def _module(self, path: str, module: Any, twin: Twin | None) -> None:
        if module is None or id(module) in self._seen:
            self.lines.append(call("tree.add", [self.spell(path), self.spell(module)]))
            return
        self._seen.add(id(module))
        is_made = twin is not None and _has_same_parts(twin.model, module)
        twin = twin if is_made else self._construct(path, module)
        attributes = pretrained.without_traces(own_attributes(module))
        if not path and self._has_own_forward:
            attributes["_given_forward"] = attributes.pop("forward")
        if twin is not None:
            attributes = twin.lacking(attributes)
        simple = {k for k, x in attributes.items() if is_literal(x) and id(x) not in self.book.shared}
        now = {name: self.spell(x, name) for name, x in attributes.items() if name in simple}
        now |= self._slots(path, module, twin)
        self._later.append((path, module, {k: x for k, x in attributes.items() if k not in simple}))
        if twin is None and path:
            self.lines.append(call("tree.add", [self.spell(path), self.spell(kind_of(module))], now))
        else:
            self._set(path, now)
        needs_announcing = (twin is None or not path) and not self.book.standing_in
        if needs_announcing and pretrained.is_of(module, "PreTrainedModel"):
            self.lines.append(call(self.spell(pasted.announce), [f"type({self.spell(module)})"]))
        for name, child in module._modules.items():
            made_child = twin.model._modules[name] if twin else None
            if twin is None or child is not None or made_child is not None:
                inner = Twin(made_child, twin.dtype, twin.frozen) if twin and made_child is not None else None
                self._module(_joined(path, name), child, inner)

    def _construct(self, path: str, module: Any) -> Twin | None:
        twin = pretrained.twin_of(module) if self.constructors else None
        if twin is None or not _has_same_parts(twin.model, module):
            return None
        self.book.alive.append(twin)
        for name, x in (*twin.model.named_parameters(), *twin.model.named_buffers()):
            self._twin_paths[id(x)] = _joined(path, name)
        config = self.spell(module.config, "config")
        config = config if config.isidentifier() else self.spell.variable("config", config)
        parts = [self.spell(type(module)), config, self.spell(twin.dtype)]
        made = call(self.spell(pasted.constructed), parts, {"frozen": "True"} if twin.frozen else {})
        self.lines.append(
            f"tree.add({self.spell(path)}, {made})" if path else f"vars(self).update(vars({made}))"
        )
        return twin

    def _slots(self, path: str, module: nn.Module, twin: Twin | None) -> dict[str, str]:
        slots = {}
        for table, maker in (("_parameters", pasted.parameter), ("_buffers", pasted.buffer)):
            for name, x in vars(module)[table].items():
                here, stored = _joined(path, name), name not in module._non_persistent_buffers_set
                if twin and stored and self._will_do(vars(twin.model)[table][name], x, twin):
                    continue
                options = {} if stored else {"persistent": "False"}
                if x is None or self.book.paths[id(x)] != here:
                    content = self.spell(None if x is None else self.book.paths[id(x)])
                elif not stored:
                    content = self.spell(x.detach(), here)
                else:
                    content, options = str(list(x.shape)), self._options(x, maker is pasted.parameter)
                slots[name] = call(self.spell(maker), [content], options)
        return slots

    def _options(self, x: torch.Tensor, is_parameter: bool) -> dict[str, str]:
        options = {} if x.dtype == torch.float32 else {"dtype": self.spell(x.dtype)}
        if not x.is_contiguous():
            options["stride"] = str(torch.empty_like(x, device="meta").stride())
        return options | ({"frozen": "True"} if is_parameter and not x.requires_grad else {})

    def _will_do(self, made: torch.Tensor | None, x: torch.Tensor | None, twin: Twin) -> bool:
        if made is None or x is None:
            return made is x
        dtype = twin.dtype if made.is_floating_point() else made.dtype
        wanted = x.shape, x.dtype, x.requires_grad, self.book.paths[id(x)]
        got = made.shape, dtype, made.requires_grad and not twin.frozen, self._twin_paths[id(made)]
        return got == wanted and x.is_contiguous()

    def _attribute(self, path: str, name: str, value: Any) -> str:
        standing_in = self.book.standing_in
        # The model's own hooks run around its `forward`, so no graph holds them.
        self.book.standing_in = standing_in and not (name.startswith("_forward_") and not path)
        try:
            return self.spell(value, _joined(path, name))
        except Unwritable:
            if not self.book.standing_in:
                raise
            return self.copier.stand_in(value, name)
        finally:
            self.book.standing_in = standing_in

    def _set(self, path: str, attributes: dict[str, str]) -> None:
        if attributes:
            self.lines.append(call("tree.set", [self.spell(path)], attributes))


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _has_same_parts(made: nn.Module, live: nn.Module) -> bool:
    tables = ("_modules", "_parameters", "_buffers")
    same = all(list(vars(made)[table]) == list(vars(live)[table]) for table in tables)
    stored_alike = made._non_persistent_buffers_set == live._non_persistent_buffers_set
    return type(made) is type(live) and same and stored_alike
