"""For a model that runs its own Python, and has fast paths for some of its submodules."""

from collections.abc import Sequence
from typing import Any

import torch

from burnish.graph.shipped.first_call import Shared
from burnish.graph.shipped.routes import Bucket, Routes


def with_fast_parts(model: torch.nn.Module, parts: Sequence[tuple[str, Bucket]], shared: Shared) -> Any:
    """A twin of `model` with the same weights. The model itself stays the reference."""
    buckets: dict[torch.nn.Module, list[Bucket]] = {}
    for path, bucket in parts:
        buckets.setdefault(model.get_submodule(path), []).append(bucket)

    def twin_of(module: Any) -> Any:
        twin = object.__new__(type(module))
        vars(twin).update(vars(module))
        if module in buckets:
            routes = Routes(module, module.forward, buckets[module], shared, module.forward)
            vars(twin)["forward"] = lambda *args, **kwargs: routes.call(args, kwargs)
        else:
            vars(twin)["_modules"] = {
                k: None if x is None else twin_of(x) for k, x in module._modules.items()
            }
        return twin

    return twin_of(model)
