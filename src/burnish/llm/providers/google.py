"""Google's Gemini API."""

from contextlib import AsyncExitStack
from pathlib import Path

from pydantic_ai.models.google import GoogleModel
from pydantic_ai.providers.google import GoogleProvider

from burnish.llm.endpoint import Endpoint
from burnish.llm.providers.api import Api, find_key, http_client

_KEY_VARIABLES = ("GOOGLE_API_KEY", "GEMINI_API_KEY")


def check(endpoint: Endpoint) -> None:
    find_key(endpoint, _KEY_VARIABLES)


def connect(endpoint: Endpoint, folder: Path, connections: AsyncExitStack) -> Api:
    key = find_key(endpoint, _KEY_VARIABLES)
    http = http_client(endpoint, {"x-goog-api-key": key}, connections)
    provider = GoogleProvider(api_key=key, base_url=endpoint.url, http_client=http)
    return Api(GoogleModel(endpoint.model, provider=provider), endpoint, key)
