"""A Problem, and what running its reference shows about it."""

from dataclasses import dataclass, field, replace
from typing import Literal

from burnish.core.audit import Audit

WEIGHTS = "weights.safetensors"
"""The given `state_dict`. Of tied weights it needs only one."""
EXAMPLES = "examples.safetensors"
"""What `get_examples` is given."""
CONSTANTS = "constants.safetensors"
"""Tensors outside the `state_dict`. The source reads it beside its own file, so it ships with a Program."""


@dataclass(frozen=True)
class Bucket:
    """Calls with one set of shapes, which are checked, tuned and reported together."""

    label: str = ""
    examples: tuple[int, ...] = ()
    """Positions in what `get_examples` returns. With none, `get_inputs` draws the calls."""
    dims: dict[str, int] = field(default_factory=dict)
    """Globals of the source that take these values while `get_inputs` runs."""


@dataclass(frozen=True)
class Problem:
    """The source of a file that defines `Model`, `get_inputs` and maybe `get_init_inputs`."""

    name: str
    source: str
    seed: int = 0
    """The model is constructed under this seed, which fixes the given weights unless a file does."""
    made_from: str = ""
    """In words, for the header of `model.py`."""
    kind: Literal["model", "cuda", "region"] = "model"
    harness: str = ""
    """Source that the judge runs among the globals of `source`, and that is not shipped.

    It may define `get_examples(tensors)`, which returns `(args, kwargs)` pairs, and `compare_outputs`.
    """
    buckets: tuple[Bucket, ...] = (Bucket(),)
    """A judge sees the first."""
    files: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each of `WEIGHTS`, `EXAMPLES` and `CONSTANTS` that it has."""
    folder: str = ""
    """Where those files lie now. A journal does not store it."""

    def only(self, bucket: Bucket) -> "Problem":
        return replace(self, buckets=(bucket,))


@dataclass(frozen=True)
class Environment:
    device: str
    device_name: str
    torch: str
    triton: str | None = None

    @property
    def on_gpu(self) -> bool:
        return self.device.startswith("cuda")


@dataclass(frozen=True)
class Facts:
    """What the judge learned from the reference. Holds no input or output values."""

    environment: Environment
    inputs: tuple[str, ...]
    """One description an argument, such as `float32[8, 128]`."""
    outputs: tuple[str, ...]
    io_bytes: int = 0
    state: tuple[str, ...] = ()
    """Dotted names of the attributes that a call changes."""
    probes: int = 0
    unverifiable: str | None = None
    """Why no Program can be told right from wrong, if that is so."""
    audit: Audit | None = None
    """None for a Region, and in a Run of format 4 or older."""

    @property
    def copies_cost(self) -> bool:
        """Whether copying through a CUDA graph's buffers can cost more than the launches that it saves."""
        return self.io_bytes > 8 * 2**20
