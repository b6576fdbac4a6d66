"""Trained-like weights. Fresh ones hide mistakes: a new norm is the identity, a new deep net is blind."""

import math
from typing import Any

import torch
from torch import nn

from burnish.calls.keywords import invoke
from burnish.judge.inputs import KINDS, Inputs

_TRACKING_NORMS = (nn.modules.batchnorm._BatchNorm, nn.modules.instancenorm._InstanceNorm)
_LEAST_SAMPLES = 2


def snapshot(model: nn.Module) -> dict[str, torch.Tensor]:
    state = model.state_dict()
    return {k: v.detach().to("cpu", copy=True).contiguous() for k, v in state.items() if torch.is_tensor(v)}


def make_trained_like(model: nn.Module, inputs: Inputs, free: list[bool]) -> None:
    """Changes every parameter in place, then takes BatchNorm statistics from data."""
    for name, parameter in model.named_parameters():
        if parameter.is_floating_point() and parameter.numel():
            parameter.copy_(_varied(parameter, model.get_submodule(name.rpartition(".")[0])))
    norms = [m for m in model.modules() if isinstance(m, _TRACKING_NORMS) and m.running_mean is not None]
    for layer in model.modules() if norms else ():
        # Default weights shrink the signal until rounding drowns it; the norms absorb the larger scale.
        if isinstance(layer, nn.modules.conv._ConvNd):
            layer.weight.mul_(2)
    hooks = [norm.register_forward_pre_hook(_adopt_statistics) for norm in norms]
    if hooks:
        try:
            invoke(model, _mixed_batch(inputs, free))
        except Exception:  # Whatever the model raises, the first dimension is not a free batch.
            invoke(model, inputs.arguments(inputs.copies()))
    for hook in hooks:
        hook.remove()


def _varied(parameter: torch.Tensor, owner: nn.Module) -> torch.Tensor:
    if not parameter.any():
        # Positive shifts keep most ReLUs on; a deep random net is otherwise chaotic, and no check has power.
        after_norm = isinstance(owner, _TRACKING_NORMS)
        return torch.randn_like(parameter) * (0.3 if after_norm else 0.05) + (1.0 if after_norm else 0.0)
    spread = 0.5 if bool((parameter == 1).all()) else 0.2
    return parameter * torch.empty_like(parameter).uniform_(1 - spread, 1 + spread)


def _mixed_batch(inputs: Inputs, free: list[bool]) -> list[Any]:
    """Samples of every probe kind, so that pooled features vary and no kind is out of range."""
    drawn = inputs.source()
    batch = len(drawn[0])
    share = max(_LEAST_SAMPLES, math.ceil(batch / len(KINDS)))
    mixed = [
        torch.cat([x[:share] * scale if may else x[:share] for scale in KINDS.values()])
        if x.dim() and len(x) == batch
        else x.clone()
        for x, may in zip(drawn, free, strict=True)
    ]
    return inputs.arguments(mixed)


def _adopt_statistics(norm: Any, arguments: tuple[torch.Tensor, ...]) -> None:
    x = arguments[0]
    variance, mean = torch.var_mean(x.float(), [dim for dim in range(x.dim()) if dim != 1], correction=0)
    norm.running_mean.copy_(mean)
    # Normalised by its own variance alone, a channel that barely varies would amplify rounding noise.
    norm.running_var.copy_(0.25 * variance + 0.75 * variance.mean() + 1e-3 * mean.square())
