"""A Problem, and what running its reference shows about it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    """The source of a file that defines `Model`, `get_inputs` and maybe `get_init_inputs`."""

    name: str
    source: str
    seed: int = 0
    """The model is constructed under this seed, which fixes the given weights."""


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

    @property
    def copies_cost(self) -> bool:
        """Whether copying through a CUDA graph's buffers can cost more than the launches that it saves."""
        return self.io_bytes > 8 * 2**20
