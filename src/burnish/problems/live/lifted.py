"""A graph from Dynamo as a module that owns its weights, which Dynamo passes as arguments."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn


class Lifted(nn.Module):
    def __init__(
        self, graph: nn.Module, inputs: Sequence[Any], names: Sequence[str | None], autocast: dict[str, Any]
    ) -> None:
        """`names` has a name for each input that is a weight. `autocast` has dtypes by kind of device."""
        super().__init__()
        self.graph, self.names, self.autocast = graph, tuple(names), autocast
        for name, x in zip(names, inputs, strict=True):
            if name and isinstance(x, nn.Parameter):
                self.register_parameter(name, nn.Parameter(x.detach(), requires_grad=False))
            elif name:
                self.register_buffer(name, x.detach())

    def forward(self, *varying: Any) -> Any:
        given = iter(varying)
        inputs = [getattr(self, name) if name else next(given) for name in self.names]
        for device, dtype in self.autocast.items():
            with torch.autocast(device, dtype):
                return self.graph(*inputs)
        return self.graph(*inputs)
