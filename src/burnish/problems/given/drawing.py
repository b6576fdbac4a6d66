"""Runs in a worker: makes example calls from declared inputs."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn

from burnish.core.errors import UsageError
from burnish.problems.examples import Call
from burnish.problems.given.syntax import Input, combinations, require_match

_EXAMPLES_A_BUCKET = 2


def drawn_calls(
    model: nn.Module, inputs: Sequence[Input], dims: Mapping[str, Sequence[int]]
) -> tuple[list[Call], list[str]]:
    """With the label of each call. The same flags always give the same calls."""
    require_match(inputs, dims)
    generator = torch.Generator().manual_seed(0)
    calls, labels = [], []
    for label, sizes in combinations(dims).items():
        for _ in range(_EXAMPLES_A_BUCKET):
            calls.append(as_call(model, {x.name: _draw(x, sizes, model, generator) for x in inputs}))
            labels.append(label)
    return calls, labels


def as_call(model: nn.Module, named: Mapping[str, Any]) -> Call:
    """A name that `forward` has is a keyword argument. The others are positional, in their order."""
    signature = inspect.signature(model.forward)
    parameters = signature.parameters.values()
    known = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    kwargs = {name: value for name, value in named.items() if name in known}
    args = tuple(value for name, value in named.items() if name not in known)
    if {p.kind for p in parameters} == {inspect.Parameter.VAR_KEYWORD}:
        return (), dict(named)
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        raise UsageError(
            f"The inputs {', '.join(named)} do not fit forward({', '.join(signature.parameters)}): "
            f"{error}. Give each input the name that it has there."
        ) from None
    return args, kwargs


def _draw(x: Input, sizes: Mapping[str, int], model: nn.Module, generator: torch.Generator) -> torch.Tensor:
    shape = [sizes[size] if isinstance(size, str) else size for size in x.shape]
    dtype, values = getattr(torch, x.dtype), x.values
    if values is None:
        if "mask" in x.name.lower():
            return torch.ones(shape, dtype=dtype)
        if dtype.is_floating_point:
            return torch.randn(shape, generator=generator).to(dtype)
        if x.name.endswith(("token_type_ids", "segment_ids")):
            return torch.zeros(shape, dtype=dtype)
        if x.name.endswith("position_ids") and shape:
            return torch.arange(shape[-1], dtype=dtype).expand(shape).contiguous()
        values = 0, _greatest(x, model)
    low, high = values
    if dtype.is_floating_point:
        return (low + (high - low) * torch.rand(shape, generator=generator)).to(dtype)
    return torch.randint(int(low), int(high) + 1, shape, generator=generator).to(dtype)


def _greatest(x: Input, model: nn.Module) -> int:
    if x.dtype in ("bool", "uint8"):
        return 1 if x.dtype == "bool" else 255
    if (size := vocabulary(model)) is None:
        raise UsageError(
            f"Burnish cannot tell which values the input {x.name} may take. "
            f"Give their range, as in --input '{x}:0..999'."
        )
    return min(size - 1, torch.iinfo(getattr(torch, x.dtype)).max)


def vocabulary(model: nn.Module) -> int | None:
    """The rows of the token embedding: the one that a Hugging Face model names, or else the first."""
    try:
        named = [model.get_input_embeddings()]  # type: ignore[operator]
    except (AttributeError, NotImplementedError):
        named = []
    tables = (x for x in (*named, *model.modules()) if isinstance(x, nn.Embedding | nn.EmbeddingBag))
    return next((table.num_embeddings for table in tables), None)
