"""Anthropic's Messages API."""

from contextlib import AsyncExitStack
from pathlib import Path

from anthropic import DEFAULT_TIMEOUT, AsyncAnthropic
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from burnish.llm.endpoint import Endpoint
from burnish.llm.providers.api import Api, find_key, http_client

_KEY_VARIABLES = ("ANTHROPIC_API_KEY",)


def check(endpoint: Endpoint) -> None:
    find_key(endpoint, _KEY_VARIABLES)


def connect(endpoint: Endpoint, folder: Path, connections: AsyncExitStack) -> Api:
    key = find_key(endpoint, _KEY_VARIABLES)
    http = http_client(endpoint, {"x-api-key": key}, connections)
    # Only under its default timeout does the client have a long reply streamed, as Anthropic asks.
    # It is still `http` whose timeout counts.
    client = AsyncAnthropic(
        api_key=key, base_url=endpoint.url, http_client=http, max_retries=0, timeout=DEFAULT_TIMEOUT
    )
    provider = AnthropicProvider(anthropic_client=client)
    return Api(AnthropicModel(endpoint.model, provider=provider), endpoint, key)
