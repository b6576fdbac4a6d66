"""Lets one call at a time use shared buffers, whatever its thread and stream."""

import threading
from typing import Any

import torch

from burnish.graph.shipped.first_call import Run


class Turns:
    def __init__(self, device: torch.device) -> None:
        self.device, self.lock = device.index if device.type == "cuda" else None, threading.Lock()
        self.stream: Any = None if self.device is None else torch.cuda.current_stream(self.device)
        self.handle: Any = None

    def follow_stream(self) -> None:
        if self.device is not None and torch._C._cuda_getCurrentRawStream(self.device) != self.handle:
            stream = torch.cuda.current_stream(self.device)
            stream.wait_stream(self.stream)
            self.stream, self.handle = stream, stream.cuda_stream


def in_turns(run: Run, device: torch.device) -> Run:
    turns = Turns(device)

    def take_a_turn(*tensors: torch.Tensor) -> Any:
        with turns.lock:
            turns.follow_stream()
            return run(*tensors)

    return take_a_turn
