"""What the HTTP providers share: keys, pydantic-ai's direct request, and the meaning of its errors."""

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack

import httpx2
from pydantic_ai import exceptions
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelRequest, ModelResponse
from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings

from burnish.core.errors import RESUME, LlmRefused, SetupError, Stopped
from burnish.core.query import Query, Reply
from burnish.llm import pricing
from burnish.llm.endpoint import Endpoint
from burnish.llm.failure import FILTERED, PROMPT_TOO_LONG, AttemptFailed, ReplyTooLarge
from burnish.llm.providers.bounded import BoundedClient

_NO_KEY = "no-key"
"""The clients insist on a key, and look for the user's own if they get none."""
_PLAIN_HEADER = re.compile(
    r"host|connection|user-agent|accept.*|content-.*|x-stainless-.*|anthropic-(version|beta)|idempotency-key"
)
_TOO_LONG = re.compile(
    r"context[ _-](length|size|window)|(prompt|input) is too long|max(imum)?[ _-]model[ _-]len"
    r"|too many tokens",
    re.IGNORECASE,
)
_FILTER_CODES = (
    "content_filter",
    "content_policy_violation",
    "invalid_prompt",
    "bio_policy",
    "cyber_policy",
    "misalignment_policy_violation",
)
_OUTPUT_BLOCKED = "blocked by content filtering"
"""Anthropic's error has no code of its own."""
_GATEWAY_TIMEOUTS = (408, 504, 524)


def find_key(endpoint: Endpoint, variables: Sequence[str]) -> str:
    """The vendor's `variables` are for the vendor alone: a URL gets only the key that `key_env` names."""
    if endpoint.key_env:
        variables = [endpoint.key_env]
    elif endpoint.url:
        return _NO_KEY
    for variable in variables:
        if key := os.environ.get(variable, "").strip():
            if not (key.isascii() and key.isprintable()):
                raise SetupError(f"{variable} holds characters that no API key has. Set it again.")
            return key
    raise SetupError(f"{endpoint.name} needs an API key. Set the environment variable {variables[0]}.")


def http_client(
    endpoint: Endpoint, credentials: Mapping[str, str], connections: AsyncExitStack
) -> httpx2.AsyncClient:
    async def keep_the_account_private(request: httpx2.Request) -> None:
        """The clients add headers from the environment, which are meant for the vendor."""
        for name in [name for name in request.headers if not _PLAIN_HEADER.fullmatch(name)]:
            del request.headers[name]
        request.headers.update(credentials)

    client = BoundedClient(
        timeout=httpx2.Timeout(endpoint.timeout + 1, connect=15),
        limits=httpx2.Limits(max_connections=None),
        event_hooks={"request": [keep_the_account_private] if endpoint.url else []},
    )
    connections.push_async_callback(client.aclose)
    return client


class Api:
    """One attempt a call. The clients' own retries are off, since the Budget must see each attempt."""

    def __init__(self, model: Model, endpoint: Endpoint, key: str) -> None:
        self._model = model
        self._endpoint = endpoint
        self._key = key
        self._settings = ModelSettings(temperature=endpoint.temperature)
        if endpoint.max_tokens:
            self._settings["max_tokens"] = endpoint.max_tokens
        # Reasoning models take no temperature; pydantic-ai leaves it out, and would warn each time.
        warnings.filterwarnings("ignore", "Sampling parameters", UserWarning)

    async def complete(self, query: Query) -> Reply:
        request = ModelRequest.user_text_prompt(query.prompt.encode(errors="replace").decode())
        settings = self._settings.copy()
        if query.key:
            settings["extra_headers"] = {"Idempotency-Key": query.key}
        try:
            response = await model_request(self._model, [request], model_settings=settings, instrument=False)
        except (exceptions.AgentRunError, exceptions.UserError) as error:
            if _is_too_large(error):
                raise ReplyTooLarge from None
            if reason := _why_this_prompt_is_refused(error):
                return self._refusal(query, error, reason)
            raise self._explain(error) from None
        except (TypeError, AttributeError) as error:
            # The Anthropic client does not validate answers, and trips over JSON of another shape.
            cause = f"its answer cannot be read ({self._quote(error)})"
            raise AttemptFailed(cause, maybe_billed=True) from error
        return self._reply(response)

    def _refusal(self, query: Query, error: Exception, reason: str) -> Reply:
        """What a filter stops after the model has begun may be billed, and no usage comes with it."""
        if reason == FILTERED and _came_late(error):
            worst_usd = pricing.worst_cost(self._endpoint, query.prompt)
            return Reply("", self._endpoint.model, cost_usd=worst_usd, finish_reason=reason)
        return Reply("", self._endpoint.model, 0, 0, finish_reason=reason)

    def _reply(self, response: ModelResponse) -> Reply:
        text, usage = response.text or "", response.usage
        model = response.model_name or self._endpoint.model
        if not usage.input_tokens:
            return Reply(text, model, finish_reason=response.finish_reason)
        cost = pricing.cost(
            self._endpoint,
            usage.input_tokens,
            usage.output_tokens,
            cache_reads=usage.cache_read_tokens,
            cache_writes=usage.cache_write_tokens,
            tier=(response.provider_details or {}).get("service_tier"),
        )
        return Reply(text, model, usage.input_tokens, usage.output_tokens, cost, response.finish_reason)

    def _explain(self, error: Exception) -> Exception:
        name, said = self._endpoint.name, self._quote(error)
        match error:
            case exceptions.ModelAuthenticationError() if self._key == _NO_KEY:
                return LlmRefused(
                    f"The server of {name} wants a key ({said}). Put it in an environment variable, "
                    "and name that with --set llm.key_env=NAME."
                )
            case exceptions.ModelAuthenticationError():
                return LlmRefused(f"The API key for {name} was refused ({said}). Check the key.")
            case exceptions.ModelNotFoundError():
                url = ", and the URL, which often ends in /v1" if self._endpoint.url else ""
                return LlmRefused(f"{name} was not found ({said}). Check the model's name{url}.")
            case exceptions.ModelQuotaExceededError():
                return Stopped(f"{name} is out of credit or quota ({said}). Renew it, then run {RESUME}.")
            case exceptions.ModelHTTPError(status_code=status) if status >= 500 or status in (408, 409, 429):
                return AttemptFailed(
                    said,
                    maybe_billed=error.in_stream or status in _GATEWAY_TIMEOUTS,
                    busy=True,
                    retry_after=error.retry_after,
                    may_be_kept=status >= 500,
                )
            case (
                exceptions.ModelHTTPError() | exceptions.ModelRequestRejectedError() | exceptions.UserError()
            ):
                return LlmRefused(f"{name} refused the request ({said}). Check the [llm] settings.")
            case (
                exceptions.ModelRateLimitError()
                | exceptions.ModelUnavailableError()
                | exceptions.ModelServerError()
            ):  # The Responses API can report these in the body of a 200.
                return AttemptFailed(said, maybe_billed=True, busy=True)
            case exceptions.ModelConnectionError(phase="pool" | "connect"):
                return AttemptFailed(f"cannot connect to {self._endpoint.url or 'the API'} ({said})")
            case _:
                return AttemptFailed(said, maybe_billed=True)

    def _quote(self, error: Exception) -> str:
        """The text ends up in the Run, and servers echo keys."""
        text = str(error)
        if isinstance(error, exceptions.ModelHTTPError):
            text = f"HTTP {error.status_code}: {_message(error.body)}"
        if self._key != _NO_KEY:
            text = text.replace(self._key, "[key]")
        return " ".join(text.split())[:300].rstrip(".")


def _is_too_large(error: BaseException | None) -> bool:
    """The clients take whatever their transport raises for a broken connection."""
    return error is not None and (isinstance(error, ReplyTooLarge) or _is_too_large(error.__cause__))


def _message(body: object) -> object:
    while isinstance(body, dict) and (
        inner := body.get("error") or body.get("message") or body.get("detail")
    ):
        body = inner
    return body


def _why_this_prompt_is_refused(error: Exception) -> str | None:
    """Such a refusal is a useless reply. As an error it would stop the Run at every resume."""
    if isinstance(error, exceptions.ModelContextWindowExceededError):
        return PROMPT_TOO_LONG
    if isinstance(error, exceptions.ContentFilterError):
        return FILTERED
    if isinstance(error, exceptions.ModelAPIError) and error.provider_error_code in _FILTER_CODES:
        return FILTERED
    if isinstance(error, exceptions.ModelHTTPError) and error.status_code in (400, 413, 422):
        if error.status_code == 413 or _TOO_LONG.search(str(error.body)):
            return PROMPT_TOO_LONG
        if _OUTPUT_BLOCKED in str(error.body):
            return FILTERED
    return None


def _came_late(error: Exception) -> bool:
    if isinstance(error, exceptions.ModelHTTPError):
        return error.in_stream or _OUTPUT_BLOCKED in str(error.body)
    return True
