"""Memory shared between the examiner and a Program's process, through which tensors pass as bytes."""

import ctypes
import mmap
from pathlib import Path
from typing import Any

import torch

_LAZY_PEER_ACCESS = 1


class _Handle(ctypes.Structure):
    _fields_ = (("reserved", ctypes.c_ubyte * 64),)


class _DeviceBytes:
    def __init__(self, address: int, size: int) -> None:
        self.__cuda_array_interface__ = {
            "shape": (size,),
            "typestr": "|u1",
            "data": (address, False),
            "version": 2,
        }


class Mailbox:
    """Each slot holds one call: its inputs, then its outputs."""

    def __init__(self, memory: torch.Tensor, address: dict[str, Any]) -> None:
        self.address = address
        self.slots: int = address["slots"]
        self.rows = memory.view(self.slots, -1)
        self.inputs = list(self.rows[:, : address["input_bytes"]])
        self.outputs = list(self.rows[:, address["input_bytes"] :])

    @classmethod
    def create(
        cls, name: str, device: torch.device, slots: int, input_bytes: int, output_bytes: int
    ) -> "Mailbox":
        size = slots * (input_bytes + output_bytes)
        address: dict[str, Any] = {"slots": slots, "input_bytes": input_bytes, "size": size}
        if device.type == "cuda":
            # An allocation of its own: a handle opens its whole segment, and torch's segments hold answers.
            pointer, handle = ctypes.c_uint64(), _Handle()
            _driver("cuMemAlloc_v2", ctypes.byref(pointer), ctypes.c_size_t(size))
            try:
                _driver("cuIpcGetMemHandle", ctypes.byref(handle), pointer)
            except RuntimeError:  # Some hosts cannot share device memory; a file is only slower.
                _driver("cuMemFree_v2", pointer)
            else:
                return cls(_on_device(pointer.value, size), {**address, "cuda": bytes(handle).hex()})
        path = Path.cwd() / name
        with path.open("wb") as file:
            file.truncate(size)
        return cls.open({**address, "file": str(path)})

    @classmethod
    def open(cls, address: dict[str, Any]) -> "Mailbox":
        if "cuda" in address:
            pointer, handle = ctypes.c_uint64(), _Handle.from_buffer_copy(bytes.fromhex(address["cuda"]))
            _driver("cuIpcOpenMemHandle_v2", ctypes.byref(pointer), handle, _LAZY_PEER_ACCESS)
            return cls(_on_device(pointer.value, address["size"]), address)
        with open(address["file"], "r+b") as file:
            return cls(torch.frombuffer(mmap.mmap(file.fileno(), 0), dtype=torch.uint8), address)


def _on_device(pointer: int, size: int) -> torch.Tensor:
    return torch.as_tensor(_DeviceBytes(pointer, size), device="cuda")


def _driver(function: str, *arguments: Any) -> None:
    torch.cuda.synchronize()  # Makes torch's context current.
    if code := getattr(ctypes.CDLL("libcuda.so.1"), function)(*arguments):
        raise RuntimeError(f"{function} failed: " + ("out of memory" if code == 2 else f"CUDA error {code}"))
