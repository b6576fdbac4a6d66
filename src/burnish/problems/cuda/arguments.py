"""One argument of a kernel as its TOML describes it, and the Python that stands for it."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Literal

from burnish.core.plain import PlainError
from burnish.problems.cuda.arithmetic import real, whole

_FLOATS = ("float16", "bfloat16", "float32", "float64")
_INTEGERS = {
    "bool": (0, 1),
    "uint8": (0, 255),
    **{f"int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64)},
}
_C_TYPES = {
    "?": ("bool",),
    "b": ("char", "int8_t"),
    "B": ("unsigned char", "uint8_t"),
    "h": ("short", "int16_t"),
    "H": ("unsigned short", "uint16_t"),
    "i": ("int", "int32_t"),
    "I": ("unsigned", "unsigned int", "uint32_t"),
    "q": ("long", "long long", "int64_t"),
    "Q": ("unsigned long", "unsigned long long", "uint64_t", "size_t"),
    "e": ("half", "__half"),
    "f": ("float",),
    "d": ("double",),
    "P": ("nullptr",),
}
"""By their code in `struct`."""
_CODES = {name: code for code, names in _C_TYPES.items() for name in names}


@dataclass(frozen=True)
class Argument:
    """A pointer has a `dtype`, and a scalar has a `type`."""

    name: str = ""
    dtype: str = ""
    shape: tuple[str, ...] = ()
    role: Literal["input", "output", "zeroed", "in-place"] = "input"
    range: tuple[str, ...] = ()
    std: str = ""
    pinned: bool = False
    type: str = ""
    value: str = ""

    @property
    def is_given(self) -> bool:
        """Whether it is a tensor that `forward` takes."""
        return bool(self.dtype) and self.role in ("input", "in-place")

    def extents(self, sizes: Mapping[str, int]) -> tuple[int, ...]:
        return tuple(whole(text, sizes, f"{self._key}.shape", 1) for text in self.shape)

    def number(self, sizes: Mapping[str, int]) -> float:
        """Of a scalar. Without a `value`, it is the size that has its name."""
        code, key = _CODES[self.type], f"{self._key}.value"
        if code == "P":
            return 0
        if not self.value and self.name not in sizes:
            raise PlainError(f"{key} is missing, and no size is named {self.name}")
        text = self.value or self.name
        number = real(text, sizes, key) if code in "efd" else whole(text, sizes, key, -(2**63))
        try:
            struct.pack(f"={code}", number)
        except (struct.error, OverflowError):
            raise PlainError(f"{key} is {number}, which does not fit the type {self.type}") from None
        return number

    def declaration(self, sizes: Mapping[str, int]) -> str:
        """For the launcher."""
        if self.dtype:
            return f'Pointer("{self.name}", torch.{self.dtype}, {self.extents(sizes)}, "{self.role}")'
        return f'Scalar("{self.name}", "{_CODES[self.type]}", {_literal(self.number(sizes))})'

    def draw(self, sizes: Mapping[str, int], seed: int) -> str:
        """For `get_inputs`. The judge neither negates nor scales an input that never changes."""
        shape, dtype, key = self.extents(sizes), f"torch.{self.dtype}", self._key
        fixed = f', generator=torch.Generator().manual_seed({seed}), device="cpu"' if self.pinned else ""
        if self.dtype in _INTEGERS:
            least, most = _INTEGERS[self.dtype]
            if self.value:
                value = whole(self.value, sizes, f"{key}.value", least, most)
                return f"torch.full({shape}, {value}, dtype={dtype})"
            if not self.range and self.dtype != "bool":
                raise PlainError(f"{key}.range is missing; integers need one, such as [0, 10] for 0 to 9")
            first, last = self.range or ("0", "2")
            start = whole(first, sizes, f"{key}.range's start", least, most)
            stop = whole(last, sizes, f"{key}.range's end", start + 1, min(most + 1, 2**63 - 1))
            return f"torch.randint({start}, {stop}, {shape}{fixed}).to({dtype})"
        if self.value:
            return f"torch.full({shape}, {_literal(real(self.value, sizes, f'{key}.value'))}, dtype={dtype})"
        if self.range:
            low, high = (real(text, sizes, f"{key}.range") for text in self.range)
            if not 0 < high - low < float("inf"):
                raise PlainError(f"{key}.range must be finite and rise, not go from {low} to {high}")
            return f"torch.rand({shape}, dtype={dtype}{fixed}) * {high - low!r} + {low!r}"
        scale = f" * {_literal(real(self.std, sizes, f'{key}.std'))}" if self.std else ""
        return f"torch.randn({shape}, dtype={dtype}{fixed}){scale}"

    def check(self, sizes: Mapping[str, int]) -> None:
        key = self._key
        if bool(self.dtype) == bool(self.type):
            raise PlainError(f"{key} needs either dtype and shape, for a pointer, or type, for a scalar")
        known = [*_FLOATS, *_INTEGERS] if self.dtype else list(_CODES)
        if (kind := self.dtype or self.type) not in known:
            word = "dtype" if self.dtype else "type"
            raise PlainError(f"{key}.{word} must be one of {', '.join(known)}, not {kind!r}")
        if self.dtype and not self.shape:
            raise PlainError(f"{key}.shape is missing; one element is [1]")
        what, allowed = self._keys()
        for field in fields(self):
            if field.name not in ("name", *allowed) and getattr(self, field.name) != field.default:
                raise PlainError(f"{key}.{field.name} does not apply to {what}")
        if sum(map(bool, (self.range, self.std, self.value))) > 1:
            raise PlainError(f"{key} may have only one of range, std and value")
        if len(self.range) not in (0, 2):
            raise PlainError(f"{key}.range must be [start, end]")
        self.declaration(sizes)
        if self.is_given:
            self.draw(sizes, 0)

    def _keys(self) -> tuple[str, tuple[str, ...]]:
        if self.type:
            return (
                ("a null pointer", ("type",)) if self.type == "nullptr" else ("a scalar", ("type", "value"))
            )
        if not self.is_given:
            return "an output", ("dtype", "shape", "role")
        drawn = ("dtype", "shape", "role", "range", "value", "pinned")
        return ("integers", drawn) if self.dtype in _INTEGERS else ("an input", (*drawn, "std"))

    @property
    def _key(self) -> str:
        return f"arguments.{self.name}"


def _literal(number: float) -> str:
    return f'float("{number}")' if str(number).endswith(("inf", "nan")) else repr(number)
