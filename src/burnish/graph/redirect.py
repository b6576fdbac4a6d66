"""Pasted into Programs: points a CUDA graph at each call's own tensors, so that nothing is copied."""

import ctypes
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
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


def redirector(graph: Any, tensors: Sequence[torch.Tensor]) -> Callable[[list[int]], None] | None:
    """A function that gives later replays other addresses for `tensors`; None if the driver is too old.

    Only kernels that take each pointer as an argument of its own, as Triton's do, may touch these tensors.
    """
    try:
        driver = ctypes.CDLL("libcuda.so.1")
        nodes = list(kernel_nodes(driver, graph))
    except (OSError, AttributeError):
        return None
    executable, device, patches = ctypes.c_void_p(graph.raw_cuda_graph_exec()), tensors[0].device, []
    spans = [(x.data_ptr(), x.nbytes) for x in tensors]
    for handle, node, sizes in nodes:
        arguments, cells = (ctypes.c_void_p * len(sizes))(*node.arguments[: len(sizes)]), []
        for slot in (slot for slot, size in enumerate(sizes) if size == 8):
            cell = ctypes.c_uint64(ctypes.c_uint64.from_address(arguments[slot] or 0).value)
            for index, (start, length) in enumerate(spans):
                if start <= cell.value < start + length:
                    arguments[slot] = ctypes.addressof(cell)
                    cells.append((cell, index, cell.value - start))
        if cells:
            node.arguments = arguments
            update = driver.cuGraphExecKernelNodeSetParams_v2
            patches.append((functools.partial(update, executable, handle, ctypes.byref(node)), cells))
    if len({index for _, cells in patches for _, index, _ in cells}) < len(tensors):
        return None

    context, popped = ctypes.c_void_p(), ctypes.byref(ctypes.c_void_p())
    with torch.cuda.device(device):
        torch.cuda.synchronize()
        driver.cuCtxGetCurrent(ctypes.byref(context))

    def redirect(addresses: list[int]) -> None:
        for update, cells in patches:
            moved = False
            for cell, index, offset in cells:
                if cell.value != addresses[index] + offset:
                    cell.value, moved = addresses[index] + offset, True
            if moved:
                driver.cuCtxPushCurrent_v2(context)  # A new thread has none, and the driver would crash.
                code = update()
                driver.cuCtxPopCurrent_v2(popped)
                if code:
                    cells[0][0].value = 0
                    raise RuntimeError(f"The CUDA graph could not be updated: driver error {code}.")

    return redirect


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
