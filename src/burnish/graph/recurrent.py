"""A recurrent layer stays one op. Export and Inductor would each trace every step of its sequence."""

from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.overrides import TorchFunctionMode

KINDS = ("rnn_relu", "rnn_tanh", "lstm", "gru")
"""In the order of cuDNN's modes."""


@torch.compiler.disable
def recurrent(
    x: torch.Tensor, states: list[torch.Tensor], weights: list[torch.Tensor], kind: str, settings: list[int]
) -> Any:
    """`settings` is whether it has biases, its layers, whether it runs both ways, and `batch_first`."""
    biased, layers, both_ways, batch_first = settings
    flags = bool(biased), layers, 0.0, False, bool(both_ways), bool(batch_first)
    return getattr(torch, kind)(x, states if kind == "lstm" else states[0], weights, *flags)


def results_like(
    x: torch.Tensor, states: list[torch.Tensor], weights: Any, kind: str, settings: list[int]
) -> Any:
    """Shapes, with the strides that the libraries give."""
    *_, both_ways, batch_first = settings
    steps, batch = x.shape[1::-1] if batch_first else x.shape[:2]
    output = x.new_empty(steps, batch, states[0].shape[-1] * (1 + both_ways))
    return [
        output.transpose(0, 1) if batch_first else output,
        *(x.new_empty(state.shape) for state in states),
    ]


torch.library.define(
    "burnish::recurrent",
    "(Tensor x, Tensor[] states, Tensor[] weights, str kind, int[] settings) -> Tensor[]",
)
torch.library.register_fake("burnish::recurrent", results_like)
STAND_IN = torch.ops.burnish.recurrent.default


class KeepWhole(TorchFunctionMode):
    """While a model is exported, puts the stand-in in the place of each recurrent layer."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kind = next((kind for kind in KINDS if func is getattr(torch, kind)), None)
        # A packed sequence has its weights one place later.
        if kind and len(args) == 9 and isinstance(args[3], bool) and not args[6] and is_fake(args[0]):
            x, states, weights, biased, layers, _, _, both_ways, batch_first = args
            settings = [int(biased), layers, int(both_ways), int(batch_first)]
            return tuple(STAND_IN(x, list(states) if kind == "lstm" else [states], weights, kind, settings))
        return func(*args, **(kwargs or {}))
