"""What `--input` and `--dim` say. Imports no torch, so a mistake is refused before any worker starts."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from burnish.core.errors import UsageError
from burnish.problems.sizes import MOST_BUCKETS, bucket_sizes

DTYPES = ("float32", "float16", "bfloat16", "float64", "int64", "int32", "int16", "int8", "uint8", "bool")
_ALIASES = {
    **dict.fromkeys(("float", "fp32"), "float32"),
    **dict.fromkeys(("half", "fp16"), "float16"),
    "bf16": "bfloat16",
    "double": "float64",
    "long": "int64",
}
_NUMBER = r"[-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
_INPUT = re.compile(rf"(\w+)=(?:torch\.)?(\w+)\[([\w,]*)\](?::({_NUMBER})\.\.({_NUMBER}))?")
_DIM = re.compile(r"(\w+)=(\d+(?:\.\.\d+)?(?:,\d+(?:\.\.\d+)?)*),?")


@dataclass(frozen=True)
class Input:
    name: str
    dtype: str
    shape: tuple[int | str, ...]
    """A string is a dim."""
    values: tuple[float, float] | None = None
    """The least and the greatest."""

    def __str__(self) -> str:
        return f"{self.name}={self.dtype}[{','.join(map(str, self.shape))}]"


def parse_inputs(texts: Sequence[str]) -> list[Input]:
    inputs = [_parse_input(text) for text in texts]
    _refuse_repeats("--input", [x.name for x in inputs])
    return inputs


def parse_dims(texts: Sequence[str]) -> dict[str, list[int]]:
    dims = [_parse_dim(text) for text in texts]
    _refuse_repeats("--dim", [name for name, _ in dims])
    if (count := math.prod(len(sizes) for _, sizes in dims)) > MOST_BUCKETS:
        raise UsageError(
            f"These --dim flags make {count} shapes, and each would be tuned and checked on its own. "
            f"Name at most {MOST_BUCKETS}: any other shape still gets the right answer."
        )
    return dict(dims)


def require_match(inputs: Sequence[Input], dims: Iterable[str]) -> None:
    used = dict.fromkeys(size for x in inputs for size in x.shape if isinstance(size, str))
    for name in dims:
        if name not in used:
            raise UsageError(
                f"No input has the dim {name}. The inputs are {', '.join(map(str, inputs))}. "
                "Name one of their dims, or describe other inputs with --input."
            )
    for name in used:
        if name not in dims:
            raise UsageError(f"The dim {name} has no size. Give it one or more, as in --dim {name}=1,8,32.")


def combinations(dims: Mapping[str, Sequence[int]]) -> dict[str, dict[str, int]]:
    """The sizes of each bucket, by a label that names the dims that vary."""
    each = [dict(zip(dims, sizes, strict=True)) for sizes in itertools.product(*dims.values())]
    return {", ".join(f"{name}={x[name]}" for name in dims if len(dims[name]) > 1): x for x in each}


def _parse_input(text: str) -> Input:
    if not (match := _INPUT.fullmatch("".join(text.split()))) or not match[1].isidentifier():
        raise UsageError(
            "--input takes NAME=DTYPE[SIZES] and maybe a range of values, "
            f"such as 'x=float32[batch,3,224,224]' or 'ids=int64[1,seq]:0..999', not {text!r}."
        )
    name, dtype, sizes, low, high = match.groups()
    if (dtype := _ALIASES.get(dtype, dtype)) not in DTYPES:
        raise UsageError(f"In --input {text}, the type must be one of {', '.join(DTYPES)}.")
    shape = tuple(int(size) if size.isdecimal() else size for size in filter(None, sizes.split(",")))
    if not all(size.isidentifier() if isinstance(size, str) else size for size in shape):
        raise UsageError(f"In --input {text}, each size must be a number above 0, or the name of a --dim.")
    values = None if low is None else (float(low), float(high))
    if values and values[0] > values[1]:
        raise UsageError(f"In --input {text}, the range must start at its least value.")
    if values and "float" not in dtype and not all(_holds(dtype, value) for value in values):
        raise UsageError(f"In --input {text}, the ends of the range must be values of {dtype}.")
    return Input(name, dtype, shape, values)


def _holds(dtype: str, value: float) -> bool:
    bits = 1 if dtype == "bool" else int(dtype.rpartition("int")[2])
    least = -(2 ** (bits - 1)) if dtype.startswith("int") else 0
    return value.is_integer() and least <= value < least + 2**bits


def _parse_dim(text: str) -> tuple[str, list[int]]:
    if not (match := _DIM.fullmatch("".join(text.split()))) or not match[1].isidentifier():
        raise UsageError(f"--dim takes NAME=SIZES, such as batch=1,8,32 or seq=16..512, not {text!r}.")
    sizes: list[int] = []
    for item in match[2].split(","):
        low, _, high = item.partition("..")
        if not 1 <= int(low) <= int(high or low):
            raise UsageError(f"In --dim {text}, sizes must be 1 or more, and a range must rise.")
        sizes += bucket_sizes(int(low), int(high or low))
    return match[1], list(dict.fromkeys(sizes))


def _refuse_repeats(flag: str, names: Sequence[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise UsageError(f"{flag} names {name} twice. Give it once.")
