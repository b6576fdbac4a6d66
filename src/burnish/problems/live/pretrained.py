"""Models of transformers, which their own constructors rebuild from a config."""

import collections
import copy
import sys
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any

import torch
from torch import nn

from burnish.calls.packing import contents
from burnish.problems.live.values import Speller, call, is_literal

_OF_THIS_MACHINE = ("name_or_path", "_name_or_path", "transformers_version", "_commit_hash", "hf_device_map")
_OF_LOADING = ("name_or_path", "_use_kernels", "_kernels_mode", "_kernel_funcs")


@dataclass(frozen=True)
class Twin:
    """What the constructor makes, on the meta device. Only the model's differences from it are written."""

    model: nn.Module
    dtype: torch.dtype
    frozen: bool

    def lacking(self, attributes: dict[str, Any]) -> dict[str, Any]:
        made = vars(self.model)
        kept = {name: x for name, x in attributes.items() if name not in _OF_LOADING}
        return {name: x for name, x in kept.items() if name not in made or not alike(made[name], x)}


def is_of(value: Any, name: str) -> bool:
    """Whether it is an instance of a class of transformers, which is not imported to find out."""
    return any(x.__name__ == name and x.__module__.startswith("transformers.") for x in type(value).__mro__)


def twin_of(module: Any) -> Twin | None:
    """None for a class of the user's, whose constructor may do anything."""
    if not is_of(module, "PreTrainedModel") or not type(module).__module__.startswith("transformers."):
        return None
    weights = [x for x in module.parameters() if x.is_floating_point()]
    dtypes = collections.Counter(x.dtype for x in weights).most_common(1) or [(torch.float32, 0)]
    try:
        with torch.device("meta"):
            model = type(module)(copy.deepcopy(module.config))
    except Exception:  # Whatever the reason, the module can still be written layer by layer.
        return None
    return Twin(model, dtypes[0][0], sum(not x.requires_grad for x in weights) > len(weights) / 2)


def spell_config(value: Any, spell: Speller) -> str | None:
    """A call of a config's constructor, if that gives the same config."""
    if not is_of(value, "PreTrainedConfig") and not is_of(value, "GenerationConfig"):
        return None
    try:
        settings = _portable(value.to_diff_dict())
        settings.pop("model_type", None)
        for name in ("attn_implementation", "experts_implementation"):
            if chosen := _implementation(value, f"_{name}"):
                settings[name] = chosen
        faithful = alike(type(value)(**copy.deepcopy(settings)), value)
    except Exception:  # Its attributes are then written one by one.
        return None
    if not faithful or not type(value).__module__.startswith("transformers."):
        return None
    return call(spell(type(value)), keywords={name: spell(x, name) for name, x in settings.items()})


def without_traces(attributes: dict[str, Any]) -> dict[str, Any]:
    """Leaves out what loading and earlier calls left behind. transformers adds its hooks again on demand."""
    if "transformers" not in sys.modules:
        return attributes
    kept: dict[str, Any] = {x: "" if x == "name_or_path" else value for x, value in attributes.items()}
    hooks = kept.pop("_forward_hooks", {}).items()
    if own := [(key, x) for key, x in hooks if not str(getattr(x, "__module__", "")).endswith("_capturing")]:
        kept["_forward_hooks"] = collections.OrderedDict(own)
    for name in (
        "_output_capturing_hooks_installed",
        "_is_hf_initialized",
        "_weight_conversions",
        "hf_device_map",
    ):
        kept.pop(name, None)
    return kept


def alike(made: Any, live: Any, depth: int = 6) -> bool:
    """Whether the constructor's value will do for the model's."""
    if made is live or type(made) is not type(live) or not depth:
        return made is live
    if is_literal(made) and is_literal(live):
        return bool(made == live)
    if isinstance(live, MethodType):
        return made.__func__ is live.__func__
    if isinstance(live, FunctionType):
        return made.__code__ is live.__code__
    if is_of(live, "PreTrainedConfig") or is_of(live, "GenerationConfig"):
        same = _implementation(made, "_attn_implementation") == _implementation(live, "_attn_implementation")
        return same and _portable(made.to_dict()) == _portable(live.to_dict())
    ours, theirs = contents(made), contents(live)
    return bool(ours and theirs) and all(
        a.keys() == b.keys() and all(alike(a[key], b[key], depth - 1) for key in a)
        for a, b in zip(ours or (), theirs or (), strict=True)
    )


def _portable(settings: dict[str, Any]) -> dict[str, Any]:
    kept = {name: x for name, x in settings.items() if name not in _OF_THIS_MACHINE}
    return {name: _portable(x) if type(x) is dict else x for name, x in kept.items()}


def _implementation(config: Any, name: str) -> Any:
    own = getattr(config, name, None)
    parts = {x: getattr(config, x) for x in getattr(config, "sub_configs", ()) if getattr(config, x, None)}
    inner = {key: _implementation(part, name) for key, part in parts.items()}
    return own if all(x == own for x in inner.values()) else {"": own, **inner}
