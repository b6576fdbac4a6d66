"""An HTTP client that stops reading an answer which has no end."""

from typing import Any

import httpx2

from burnish.core.limits import REPLY_BYTES
from burnish.llm.failure import ReplyTooLarge

_BODY_BYTES = 8 * REPLY_BYTES
"""JSON's escapes, or a stream's events, take several times the bytes of the text."""
_ERROR_BYTES = 2**16
_OF_THE_WIRE = ("content-encoding", "content-length", "transfer-encoding")


class BoundedClient(httpx2.AsyncClient):
    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        """Reads a stream to its end too, since only a whole reply is of use."""
        options["stream"] = True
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


def _describes_content(header: bytes) -> bool:
    return header.decode("latin-1").lower() not in _OF_THE_WIRE
