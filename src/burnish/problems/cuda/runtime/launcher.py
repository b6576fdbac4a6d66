"""Calls a CUDA kernel: checks the inputs, allocates the outputs, launches on the current stream."""

import struct
import threading
from typing import Any, NamedTuple

import torch

from burnish.problems.cuda.runtime.compiling import KernelError, NoCompiler, Unit, with_checks
from burnish.problems.cuda.runtime.driver import Function, Gpu
from burnish.problems.cuda.runtime.nvcc import compile_with_nvcc
from burnish.problems.cuda.runtime.nvrtc import compile_with_nvrtc
from burnish.problems.cuda.runtime.rehearsal import Pointer, rehearse


class Scalar(NamedTuple):
    name: str
    code: str
    """Its type, as `struct` spells it."""
    value: float


def gpu_of(x: torch.Tensor) -> int:
    if not x.is_cuda:
        raise KernelError(f"A CUDA kernel needs an NVIDIA GPU, but its inputs are on {x.device}")
    return x.get_device()


def stream_of(index: int) -> int:
    return torch._C._cuda_getCurrentRawStream(index)


class Launcher:
    def __init__(
        self,
        unit: Unit,
        compiler: str,
        grid: tuple[int, int, int],
        block: tuple[int, int, int],
        shared: int,
        arguments: list[Pointer | Scalar],
    ) -> None:
        self.unit, self.compiler, self.launch = unit, compiler, (*grid, *block, shared)
        self.slots = [slot for slot, x in enumerate(arguments) if isinstance(x, Pointer)]
        self.pointers = [x for x in arguments if isinstance(x, Pointer)]
        self.given = [x for x in self.pointers if x.role in ("input", "in-place")]
        self.parameters = [Scalar(x.name, "P", 0) if isinstance(x, Pointer) else x for x in arguments]
        self.functions: dict[int, Function] = {}
        self.loading = threading.Lock()

    def run(self, *inputs: torch.Tensor) -> Any:
        """Returns the tensors that the kernel writes, in its order: one alone, or a tuple."""
        for x, (name, dtype, shape, _) in zip(inputs, self.given, strict=True):
            if not isinstance(x, torch.Tensor) or x.dtype != dtype or x.shape != shape:
                found = f"{x.dtype}{list(x.shape)}" if isinstance(x, torch.Tensor) else type(x).__name__
                raise KernelError(f"The kernel's launch is for {name} as {dtype}{list(shape)}, not {found}")
            if not x.is_contiguous() or x.data_ptr() % 16:
                raise KernelError(
                    f"{name} must be contiguous and aligned to 16 bytes. Pass a contiguous copy"
                )
            if x is not inputs[0] and x.device != inputs[0].device:
                raise KernelError(
                    f"{name} is on {x.device}, but {self.given[0].name} is on {inputs[0].device}"
                )
        index, device = gpu_of(inputs[0]), inputs[0].device
        function = self.functions.get(index) or self.load(index, inputs)
        addresses, results, given = [], [], iter(inputs)
        for _, dtype, shape, role in self.pointers:
            if role == "output":
                x = torch.empty(shape, dtype=dtype, device=device)
            else:
                x = torch.zeros(shape, dtype=dtype, device=device) if role == "zeroed" else next(given)
            addresses.append(x.data_ptr())
            if role != "input":
                results.append(x)
        function.launch(self.slots, addresses, stream_of(index))
        return results[0] if len(results) == 1 else tuple(results)

    def load(self, index: int, inputs: tuple[torch.Tensor, ...]) -> Function:
        with self.loading:
            if index not in self.functions:
                gpu, packed = Gpu(index), [struct.pack(x.code, x.value) for x in self.parameters]
                cells = [int.from_bytes(value, "little") for value in packed]
                function = Function(gpu, *self.compile(gpu.arch), self.launch, cells)
                self.check_sizes(function.sizes, [len(value) for value in packed])
                rehearse(lambda at: function.launch(self.slots, at, stream_of(index)), self.pointers, inputs)
                self.functions[index] = function
            return self.functions[index]

    def compile(self, arch: str) -> tuple[bytes, bytes]:
        kinds = [(x.name, "p" if x.code == "P" else "f" if x.code in "efd" else "i") for x in self.parameters]
        unit, major = with_checks(self.unit, kinds), (torch.version.cuda or "13").partition(".")[0]
        if self.compiler == "nvrtc":
            return compile_with_nvrtc(unit, arch, major)
        try:
            return compile_with_nvcc(unit, arch)
        except NoCompiler as reason:
            if self.compiler == "nvcc":
                raise
            try:
                return compile_with_nvrtc(unit, arch, major)
            except KernelError as error:
                first, _, rest = str(error).partition("\n")
                raise KernelError(f"{first}. NVRTC was tried because {reason}\n{rest}") from None

    def check_sizes(self, found: list[int] | None, wanted: list[int]) -> None:
        if found is None:
            return
        names = [x.name for x in self.parameters]
        if len(found) != len(wanted):
            described = f"{len(wanted)} are described: {', '.join(names)}"
            raise KernelError(f"{self.unit.kernel} takes {len(found)} arguments, but {described}")
        for name, ours, theirs in zip(names, wanted, found, strict=True):
            if ours != theirs:
                raise KernelError(
                    f"{self.unit.kernel} takes {theirs} bytes for {name}, whose type has {ours}"
                )
