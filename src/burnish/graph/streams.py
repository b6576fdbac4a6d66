"""Pasted into Programs: how a branch runs on a stream of its own. On a CPU it runs in line."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch


def side_stream(device: torch.device) -> Any:
    return torch.cuda.Stream(device, priority=-1) if device.type == "cuda" else None


@contextlib.contextmanager
def beside(stream: Any) -> Iterator[None]:
    if stream is None:
        yield
        return
    stream.wait_stream(torch.cuda.current_stream(stream.device))
    with torch.cuda.stream(stream):
        yield


def rejoin(stream: Any, result: torch.Tensor, *held: torch.Tensor) -> torch.Tensor:
    """`held` is what the branch reads, whose memory nothing may reuse before now."""
    if stream is not None:
        torch.cuda.current_stream(stream.device).wait_stream(stream)
    return result
