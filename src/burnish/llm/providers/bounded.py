"""An HTTP client that outlasts a long silence, and stops reading an answer which has no end."""

import socket
from typing import Any

import httpx2

from burnish.core.limits import REPLY_BYTES
from burnish.llm.failure import ReplyTooLarge

_BODY_BYTES = 8 * REPLY_BYTES
"""JSON's escapes, or a stream's events, take several times the bytes of the text."""
_ERROR_BYTES = 2**16
_OF_THE_WIRE = ("content-encoding", "content-length", "transfer-encoding")
_KEEPALIVE_S = 60


class BoundedClient(httpx2.AsyncClient):
    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        """Reads a stream to its end too, since only a whole reply is of use."""
        options["stream"] = True
        # Google's and Anthropic's clients put their own timeouts on each request.
        request.extensions = {**request.extensions, "timeout": self.timeout.as_dict(), "trace": _keep_alive}
        response = await super().send(request, **options)
        body = bytearray()
        try:
            async for chunk in response.aiter_bytes():
                body += chunk
                if response.is_error and len(body) > _ERROR_BYTES:
                    break
                if len(body) > _BODY_BYTES:
                    raise ReplyTooLarge
        finally:
            await response.aclose()
        headers = [(name, value) for name, value in response.headers.raw if _describes_content(name)]
        return httpx2.Response(
            response.status_code, headers=headers, content=bytes(body), request=response.request
        )


async def _keep_alive(event: str, details: dict[str, Any]) -> None:
    """A model can think for longer than a NAT gateway remembers a silent connection.

    A transport would take socket options, but a client that is given one ignores the user's proxies.
    """
    if event.endswith("connect_tcp.complete"):
        connection = details["return_value"].get_extra_info("socket")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name in ("TCP_KEEPIDLE", "TCP_KEEPINTVL"):
            if hasattr(socket, name):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), _KEEPALIVE_S)


def _describes_content(header: bytes) -> bool:
    return header.decode("latin-1").lower() not in _OF_THE_WIRE
