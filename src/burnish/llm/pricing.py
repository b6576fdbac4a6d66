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
    endpoint: Endpoint,
    input_tokens: int,
    output_tokens: int,
    *,
    cache_reads: int = 0,
    cache_writes: int = 0,
    tier: str | None = None,
) -> float | None:
    """US dollars, or None for a model with no known price. Cached tokens are part of the input.

    `tier` is the service tier that answered, which an account's own settings can choose.
    """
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
    context = {"service_tier": tier} if tier else None
    try:
        # The same name on another server has that server's price, not its maker's.
        if endpoint.url:
            price = calc_price(usage, endpoint.model, provider_api_url=endpoint.url, price_context=context)
        else:
            price = calc_price(usage, endpoint.model, provider_id=endpoint.provider, price_context=context)
    except LookupError:
        return None
    return float(price.total_price)


def worst_cost(endpoint: Endpoint, prompt: str) -> float | None:
    """No token is shorter than a byte, and no reply is longer than `max_tokens`."""
    read, written = _size(prompt) + _FRAMING_TOKENS, endpoint.max_tokens or MAX_TOKENS
    # OpenAI writes a prompt to its cache unasked, and bills that above plain input.
    costs = [cost(endpoint, read, written, cache_writes=cached) for cached in (0, read)]
    return max((usd for usd in costs if usd is not None), default=None)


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
