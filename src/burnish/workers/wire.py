"""Length-prefixed JSON over a socket. Nothing that a worker sends is ever unpickled."""

import json
import socket
import struct
from collections.abc import Callable
from typing import Any

from burnish.core import limits

_HEADER = struct.Struct("!I")
_CHUNK = 2**20

Wait = Callable[[], None]
"""Returns once a socket that does not block is ready again, or raises."""


class Garbled(ValueError):
    """What came, or was to be sent, is no message."""


def send(link: socket.socket, message: Any, wait: Wait = lambda: None) -> None:
    body = json.dumps(message).encode()
    left = memoryview(_HEADER.pack(_allowed(len(body))) + body)
    while left:
        try:
            left = left[link.send(left) :]
        except BlockingIOError:
            wait()


def receive(link: socket.socket, wait: Wait = lambda: None) -> Any:
    """Raises EOFError once the other side is gone."""
    (size,) = _HEADER.unpack(_exactly(link, _HEADER.size, wait))
    body = _exactly(link, _allowed(size), wait)
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        raise Garbled("it is not JSON") from None


def _allowed(size: int) -> int:
    if size > limits.MESSAGE_BYTES:
        raise Garbled(
            f"{size} bytes are more than the {limits.MESSAGE_BYTES // 2**20} MiB that a message may have"
        )
    return size


def _exactly(link: socket.socket, size: int, wait: Wait) -> bytearray:
    data = bytearray()
    while len(data) < size:
        try:
            chunk = link.recv(min(size - len(data), _CHUNK))
        except BlockingIOError:
            wait()
            continue
        if not chunk:
            raise EOFError
        data += chunk
    return data
