"""Runs an agent's module in place of some of a fast path's launches."""

from collections.abc import Sequence
from typing import Any

import torch

from burnish.graph.shipped.first_call import Run
from burnish.graph.shipped.turns import in_turns


def load_region(
    kind: Any,
    device: torch.device,
    strides: Sequence[Sequence[int]],
    results: Sequence[int],
    compiled: bool,
    **weights: torch.Tensor,
) -> Run:
    """The module was checked only on aligned tensors with these strides, and by one caller at a time.

    It writes the arguments at `results`.
    """
    module = kind().eval().to(device)
    module.load_state_dict(weights, strict=False)
    alone = in_turns(module, device)

    def run(*tensors: torch.Tensor) -> None:
        fitted = [
            x if list(x.stride()) == steps and x.data_ptr() % 16 == 0 else restrided(x, steps)
            for x, steps in zip(tensors, strides, strict=True)
        ]
        is_recorded = device.type == "cuda" and torch.cuda.is_current_stream_capturing()
        (module if is_recorded else alone)(*fitted)
        for i in results:
            if fitted[i] is not tensors[i]:
                tensors[i].copy_(fitted[i])

    return torch.compiler.disable(run) if compiled else run


def restrided(x: torch.Tensor, strides: Sequence[int]) -> torch.Tensor:
    return x.new_empty_strided(x.shape, strides).copy_(x)


def run_region(region: Run, *tensors: torch.Tensor) -> None:
    region(*tensors)
