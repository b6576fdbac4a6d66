"""Loads a cubin on one GPU and launches its kernel, through the CUDA driver's own API."""

import contextlib
import ctypes
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from burnish.problems.cuda.runtime.compiling import KernelError

DRIVER = "libcuda.so.1"
CAPABILITY_MAJOR, CAPABILITY_MINOR, MAX_DYNAMIC_SHARED, INVALID_VALUE = 75, 76, 8, 1


class Gpu:
    """A device's primary context, which is the one that torch uses."""

    def __init__(self, index: int) -> None:
        self.driver, self.context = ctypes.CDLL(DRIVER), ctypes.c_void_p()
        device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", ctypes.byref(device), index)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(self.context), device)
        self.call("cuDeviceGetAttribute", ctypes.byref(major), CAPABILITY_MAJOR, device)
        self.call("cuDeviceGetAttribute", ctypes.byref(minor), CAPABILITY_MINOR, device)
        # The cubin is for this GPU alone, so it may use all its instructions, such as Hopper's wgmma.
        self.arch = f"sm_{major.value}{minor.value}" + "a" * (major.value >= 9)

    def call(self, name: str, *arguments: Any, doing: str = "") -> None:
        if code := getattr(self.driver, name)(*arguments):
            raise self.error(code, doing or name)

    def error(self, code: int, doing: str) -> KernelError:
        text = ctypes.c_char_p()
        self.driver.cuGetErrorString(code, ctypes.byref(text))
        return KernelError(f"{doing} failed with CUDA error {code}: {(text.value or b'unknown').decode()}")

    @contextlib.contextmanager
    def made_current(self) -> Iterator[None]:
        self.call("cuCtxPushCurrent_v2", self.context)
        try:
            yield
        finally:
            self.driver.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))


class Function:
    """`launch` is the grid, the block and the shared bytes. Each parameter has a cell of 8 bytes."""

    def __init__(
        self, gpu: Gpu, symbol: bytes, cubin: bytes, launch: Sequence[int], cells: list[int]
    ) -> None:
        self.gpu, self.handle, module = gpu, ctypes.c_void_p(), ctypes.c_void_p()
        self.cubin = cubin  # A driver that loads lazily may read it later.
        grid, block, shared = tuple(launch[:3]), tuple(launch[3:6]), launch[6]
        self.doing = f"The launch with grid {grid}, block {block} and {shared} bytes of dynamic shared memory"
        with gpu.made_current():
            gpu.call("cuModuleLoadData", ctypes.byref(module), cubin, doing="Loading the compiled kernel")
            gpu.call("cuModuleGetFunction", ctypes.byref(self.handle), module, symbol)
            if shared:  # The default limit of 48 KiB covers static and dynamic memory together.
                gpu.call("cuFuncSetAttribute", self.handle, MAX_DYNAMIC_SHARED, shared, doing=self.doing)
            self.sizes = self.parameter_sizes()
        self.lock, self.cells = threading.Lock(), (ctypes.c_uint64 * len(cells))(*cells)
        self.stream, self.current = ctypes.c_void_p(), ctypes.c_void_p()
        self.into_current = ctypes.byref(self.current)
        places = (ctypes.c_void_p * len(cells))(
            *(ctypes.addressof(self.cells) + 8 * i for i in range(len(cells)))
        )
        self.arguments = (self.handle, *map(ctypes.c_uint, launch), self.stream, places, None)

    def parameter_sizes(self) -> list[int] | None:
        """None where the driver cannot say, as before CUDA 12.4."""
        if not (ask := getattr(self.gpu.driver, "cuFuncGetParamInfo", None)):
            return None
        sizes: list[int] = []
        offset, size = ctypes.c_size_t(), ctypes.c_size_t()
        while not (
            code := ask(self.handle, ctypes.c_size_t(len(sizes)), ctypes.byref(offset), ctypes.byref(size))
        ):
            sizes.append(size.value)
        return sizes if code == INVALID_VALUE else None

    def launch(self, slots: list[int], addresses: list[int], stream: int) -> None:
        driver, cells = self.gpu.driver, self.cells
        with self.lock:  # The driver has copied the cells when it returns.
            for slot, address in zip(slots, addresses, strict=True):
                cells[slot] = address
            self.stream.value = stream
            driver.cuCtxGetCurrent(self.into_current)
            if self.current.value == self.gpu.context.value:
                code = driver.cuLaunchKernel(*self.arguments)
            else:  # A new thread has no context, and the caller may be on another device.
                with self.gpu.made_current():
                    code = driver.cuLaunchKernel(*self.arguments)
        if code:
            raise self.gpu.error(code, self.doing)
