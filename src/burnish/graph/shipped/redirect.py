"""Points a CUDA graph at each call's own tensors, so that nothing is copied."""

import ctypes
import itertools
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import torch


class KernelNode(ctypes.Structure):
    """The driver's CUDA_KERNEL_NODE_PARAMS_v2."""

    _fields_ = (
        ("function", ctypes.c_void_p),
        ("sizes", ctypes.c_uint * 7),
        ("arguments", ctypes.POINTER(ctypes.c_void_p)),
        ("rest", ctypes.c_void_p * 3),
    )


class Redirected:
    """Launches a recorded graph with other addresses for `tensors`.

    Only kernels that take each pointer as an argument of its own, as Triton's do, may touch those tensors.
    Raises OSError or AttributeError where the driver is too old.
    """

    def __init__(self, graph: Any, tensors: Sequence[torch.Tensor]) -> None:
        self.driver, self.graph = ctypes.CDLL("libcuda.so.1"), graph
        self.driver.cuGraphLaunch.argtypes = ctypes.c_void_p, ctypes.c_void_p
        self.context, self.current = ctypes.c_void_p(), ctypes.c_void_p()
        self.into_current = ctypes.byref(self.current)
        self.ready: dict[Any, ctypes.c_void_p] = {}
        with torch.cuda.device(tensors[0].device):
            torch.cuda.synchronize()
            self.driver.cuCtxGetCurrent(ctypes.byref(self.context))
            self.patches = list(patches(self.driver, graph, tensors))
            if len({index for *_, cells in self.patches for _, index, _ in cells}) < len(tensors):
                raise OSError("The driver does not show which kernels read and write these tensors.")
            # An allocator hands out the same few addresses in turn, so a graph is kept ready for each set.
            # Each further tensor multiplies the sets, and a graph of few kernels costs little to keep.
            count = sum(1 for _ in kernel_nodes(self.driver, graph))
            for unused in range(max(8, min(64, 1024 // count))):
                executable, raw = ctypes.c_void_p(), ctypes.c_void_p(graph.raw_cuda_graph())
                require(
                    self.driver.cuGraphInstantiateWithFlags(ctypes.byref(executable), raw, ctypes.c_uint64())
                )
                weakref.finalize(self, self.driver.cuGraphExecDestroy, executable).atexit = False
                require(self.driver.cuGraphUpload(executable, None))  # Or its first launch would.
                self.ready[unused] = executable
            torch.cuda.synchronize()

    def launch(self, addresses: tuple[int, ...], stream: int) -> None:
        self.driver.cuCtxGetCurrent(self.into_current)
        if self.current.value != self.context.value:  # A new thread has none, and the driver would crash.
            self.driver.cuCtxPushCurrent_v2(self.context)
            try:
                return self.launch(addresses, stream)
            finally:
                self.driver.cuCtxPopCurrent_v2(self.into_current)
        if code := self.driver.cuGraphLaunch(self.ready.get(addresses) or self.point_at(addresses), stream):
            require(code)

    def point_at(self, addresses: tuple[int, ...]) -> ctypes.c_void_p:
        """Changes the oldest graph. Launches of it that are still queued keep their addresses."""
        executable = self.ready[None] = self.ready.pop(next(iter(self.ready)))
        for handle, node, cells in self.patches:
            for cell, index, offset in cells:
                cell.value = addresses[index] + offset
            require(self.driver.cuGraphExecKernelNodeSetParams_v2(executable, handle, ctypes.byref(node)))
        self.ready[addresses] = self.ready.pop(None)
        return executable


def require(code: int) -> None:
    if code:
        raise OSError(f"The CUDA driver refused a call on a graph, with error {code}.")


def patches(
    driver: Any, graph: Any, tensors: Sequence[torch.Tensor]
) -> Iterator[tuple[Any, KernelNode, Any]]:
    """Each kernel that touches `tensors`, with a cell for each such pointer, its tensor and its offset."""
    for handle, node, sizes in kernel_nodes(driver, graph):
        arguments, cells = (ctypes.c_void_p * len(sizes))(*node.arguments[: len(sizes)]), []
        for slot in (slot for slot, size in enumerate(sizes) if size == 8):
            cell = ctypes.c_uint64(ctypes.c_uint64.from_address(arguments[slot] or 0).value)
            for index, x in enumerate(tensors):
                if 0 <= cell.value - x.data_ptr() < x.nbytes:
                    arguments[slot] = ctypes.addressof(cell)
                    cells.append((cell, index, cell.value - x.data_ptr()))
        if cells:
            node.arguments = arguments
            yield handle, node, cells


def kernel_nodes(driver: Any, graph: Any) -> Iterator[tuple[Any, KernelNode, list[int]]]:
    """Each kernel's handle, its launch, and the sizes of its arguments."""
    raw, count, size = ctypes.c_void_p(graph.raw_cuda_graph()), ctypes.c_size_t(), ctypes.c_size_t()
    driver.cuGraphGetNodes(raw, None, ctypes.byref(count))
    handles = (ctypes.c_void_p * count.value)()
    driver.cuGraphGetNodes(raw, handles, ctypes.byref(count))
    for handle in map(ctypes.c_void_p, handles):
        node, sizes = KernelNode(), []
        if driver.cuGraphKernelNodeGetParams_v2(handle, ctypes.byref(node)) or not node.arguments:
            continue
        for slot in map(ctypes.c_size_t, itertools.count()):
            offset = ctypes.byref(ctypes.c_size_t())
            if driver.cuFuncGetParamInfo(ctypes.c_void_p(node.function), slot, offset, ctypes.byref(size)):
                break
            sizes.append(size.value)
        yield handle, node, sizes
