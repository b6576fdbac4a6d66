"""What a call costs: at the user's prices, or else by the offline table of `genai-prices`."""

import dataclasses
import importlib.util
import math

from burnish.core.query import Reply
from burnish.llm.endpoint import MAX_TOKENS, Endpoint

_FRAMING_TOKENS = 100
"""More than a chat template adds to a prompt."""
_BYTES_A_TOKEN = 3
"""Code has about 3.5, so estimates err on the dear side."""


def cost(
    endpoint: Endpoint, input_tokens: int, output_tokens: int, *, cache_reads: int = 0, cache_writes: int = 0
) -> float | None:
    """US dollars, or None for a model with no known price. Cached tokens are part of the input."""
    if endpoint.input_price is not None and endpoint.output_price is not None:
        return (input_tokens * endpoint.input_price + output_tokens * endpoint.output_price) / 1e6
    if endpoint.provider in ("command", "files") or not importlib.util.find_spec("genai_prices"):
        return None

    from genai_prices import Usage, calc_price

    cache_reads = min(cache_reads, input_tokens)
    usage = Usage(
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cache_read_tokens=cache_reads,
        cache_write_tokens=min(cache_writes, input_tokens - cache_reads),
    )
    try:
        # The same name on another server has that server's price, not its maker's.
        if endpoint.url:
            return float(calc_price(usage, endpoint.model, provider_api_url=endpoint.url).total_price)
        return float(calc_price(usage, endpoint.model, provider_id=endpoint.provider).total_price)
    except LookupError:
        return None


def worst_cost(endpoint: Endpoint, prompt: str) -> float | None:
    """No token is shorter than a byte, and no reply is longer than `max_tokens`."""
    return cost(endpoint, _size(prompt) + _FRAMING_TOKENS, endpoint.max_tokens or MAX_TOKENS)


def priced(endpoint: Endpoint, prompt: str, reply: Reply) -> Reply:
    """Estimates where the provider does not count tokens."""
    if reply.cost_usd is not None:
        return reply
    read, written = reply.input_tokens, reply.output_tokens
    if read is None or written is None:
        read, written = (math.ceil(_size(text) / _BYTES_A_TOKEN) for text in (prompt, reply.text))
    return dataclasses.replace(reply, cost_usd=cost(endpoint, read, written))


def length_of(reply: Reply) -> int:
    """In bytes, with any thinking that was billed but not shown."""
    return max(_size(reply.text), (reply.output_tokens or 0) * _BYTES_A_TOKEN)


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
