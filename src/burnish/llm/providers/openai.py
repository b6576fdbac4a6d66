"""OpenAI's Responses API or, with a URL, any server that has Chat Completions."""

from contextlib import AsyncExitStack
from pathlib import Path
from urllib.parse import urlsplit

from openai import AsyncOpenAI
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel, OpenAIResponsesModelSettings
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.openai import OpenAIProvider

from burnish.llm.endpoint import Endpoint
from burnish.llm.providers.api import Api, find_key, http_client

_KEY_VARIABLES = ("OPENAI_API_KEY",)


def check(endpoint: Endpoint) -> None:
    find_key(endpoint, _KEY_VARIABLES)


def connect(endpoint: Endpoint, folder: Path, connections: AsyncExitStack) -> Api:
    key = find_key(endpoint, _KEY_VARIABLES)
    http = http_client(endpoint, {"authorization": f"Bearer {key}"}, connections)
    client = AsyncOpenAI(api_key=key, base_url=endpoint.url, http_client=http, max_retries=0)
    provider = OpenAIProvider(openai_client=client)
    if endpoint.url is None:
        unstored = OpenAIResponsesModelSettings(openai_store=False)
        return Api(OpenAIResponsesModel(endpoint.model, provider=provider, settings=unstored), endpoint, key)
    # Some servers ignore `max_completion_tokens`, which would void the cost cap. OpenAI's own need it.
    own = (urlsplit(endpoint.url).hostname or "").endswith((".openai.com", ".azure.com"))
    profile = OpenAIModelProfile(openai_chat_supports_max_completion_tokens=own)
    return Api(OpenAIChatModel(endpoint.model, provider=provider, profile=profile), endpoint, key)
