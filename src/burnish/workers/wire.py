"""Length-prefixed JSON over a socket. Nothing that a worker sends is ever unpickled."""

import json
import socket
import struct
from typing import Any

_HEADER = struct.Struct("!I")
_LARGEST = 64 * 2**20


def send(link: socket.socket, message: Any) -> None:
    body = json.dumps(message).encode()
    link.sendall(_HEADER.pack(len(body)) + body)


def receive(link: socket.socket) -> Any:
    """Raises EOFError once the other side is gone, and ValueError for a garbled message."""
    (size,) = _HEADER.unpack(_exactly(link, _HEADER.size))
    if size > _LARGEST:
        raise ValueError(f"a message of {size} bytes is too large")
    return json.loads(_exactly(link, size))


def _exactly(link: socket.socket, size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        chunk = link.recv(size - len(data))
        if not chunk:
            raise EOFError
        data += chunk
    return bytes(data)
