"""Runs in a worker: builds the model of a checkpoint's folder, with its libraries kept off the network."""

import contextlib
import difflib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torch import nn

from burnish.core.errors import BurnishError, ProblemError, UsageError
from burnish.problems.hub.fetching import CONFIG
from burnish.problems.hub.naming import HubName

_TRAINING_ONLY = ("num_batches_tracked", "masked_spec_embed")


def timm_repository(name: str) -> str:
    """Only timm's registry knows a model's default weights, and where they are kept."""
    with _blame(name):  # A torchvision that does not match torch fails here.
        import timm  # type: ignore[import-not-found, unused-ignore]

    try:
        config = timm.models.get_pretrained_cfg(name)
    except RuntimeError:
        config = None
    if config is None or not config.hf_hub_id:
        near = difflib.get_close_matches(name, timm.list_pretrained(), n=1, cutoff=0.4)
        advice = f"Did you mean {near[0]}?" if near else "timm.list_pretrained() has the names."
        raise UsageError(f"timm has no pretrained model {name}, and there is no such folder. {advice}")
    return str(config.hf_hub_id)


def load(name: HubName, folder: Path) -> nn.Module:
    os.environ["HF_HUB_OFFLINE"] = "1"
    with _blame(name.name):
        config = json.loads((folder / CONFIG).read_bytes())
        keys = {"hf": "model_type", "timm": "architecture"}
        if keys[name.hub] not in config:
            other = next((hub for hub, key in keys.items() if key in config), None)
            advice = f"Name it as {other}:{name.name}." if other else "Wrap it in a problem file."
            raise UsageError(f"The {CONFIG} of {name.name} is not that of a {name.hub}: model. {advice}")
        return (_from_transformers(name, folder, config) if name.hub == "hf" else _from_timm(folder)).eval()


def submodule(model: nn.Module, name: HubName) -> nn.Module:
    parts = name.submodule.split(".") if name.submodule else []
    for index, part in enumerate(parts):
        if not isinstance(child := getattr(model, part, None), nn.Module):
            known = [".".join([*parts[:index], own]) for own, _ in model.named_children()]
            raise UsageError(
                f"The model {name.name} has no submodule {name.submodule}. "
                f"Name one such as {', '.join(known[:12]) or '.'.join(parts[:index])}."
            )
        model = child
    return model


def _from_transformers(name: HubName, folder: Path, config: dict[str, Any]) -> nn.Module:
    import transformers

    head = (config.get("architectures") or ["AutoModel"])[0]
    if config["model_type"] not in transformers.CONFIG_MAPPING or not hasattr(transformers, head):
        raise ProblemError(
            f"transformers {transformers.__version__} does not have {head} ({config['model_type']}), "
            "and Burnish runs no code from a checkpoint. "
            "Upgrade transformers, or load the model in a problem file."
        )
    model, found = getattr(transformers, head).from_pretrained(
        folder, dtype="auto", output_loading_info=True, trust_remote_code=False
    )
    wanted = f"{name.submodule}." if name.submodule else ""
    missing = sorted(
        k for k in found["missing_keys"] if k.startswith(wanted) and not k.endswith(_TRAINING_ONLY)
    )
    if missing:
        body = model.base_model_prefix
        has_body = hasattr(model, body) and not any(key.startswith(f"{body}.") for key in missing)
        advice = f", or only its body, as hf:{name.name}#{body}" if has_body else ""
        raise ProblemError(
            f"The checkpoint {name.name} lacks {len(missing)} weights of {head}, such as {missing[0]}, "
            f"so they would be random. Name a checkpoint that was trained with this head{advice}."
        )
    return model


def _from_timm(folder: Path) -> nn.Module:
    import timm

    model: Any = timm.create_model(f"local-dir:{folder}", pretrained=True)
    for config in (model.pretrained_cfg, model.default_cfg):
        config.pop("file", None)  # This machine's path.
    return model


@contextlib.contextmanager
def _blame(name: str) -> Iterator[None]:
    try:
        yield
    except (BurnishError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:400].rstrip(".")
        raise ProblemError(f"The model {name} cannot be loaded. {type(error).__name__}: {cause}.") from error
