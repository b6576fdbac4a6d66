"""Which model answers for a role, and how it is called."""

import dataclasses
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from burnish.core.errors import UsageError
from burnish.core.settings import LlmSettings, Settings

_SEARCH_ROLES = ("brainstormer", "optimizer", "fixer", "planner", "coder", "verifier", "summariser")
ROLES = (*_SEARCH_ROLES, "player", "rubric", "recipient")
MAX_TOKENS = 16_384
_SERVERLESS = ("command", "files")


@dataclass(frozen=True)
class Endpoint:
    """A role's settings, with `[llm]` and the defaults filled in."""

    provider: str
    model: str
    """For `command`, the command."""
    url: str | None = None
    key_env: str | None = None
    input_price: float | None = None
    output_price: float | None = None
    temperature: float = 0.8
    max_tokens: int | None = MAX_TOKENS
    timeout: float = 900.0
    concurrency: int = 10
    retries: int = 6
    backoff: float = 1.0

    @property
    def name(self) -> str:
        """For messages, which are stored: a command line may hold paths and secrets."""
        return self.provider if self.provider in _SERVERLESS else f"{self.provider}:{self.model}"


def roles_used(settings: Settings) -> tuple[str, ...]:
    """Those that the chosen strategy and the feedback forms can ask."""
    strategy, pike = settings.search.strategy, settings.pike
    is_pike = strategy in ("pike-b", "pike-o")
    used = {
        "brainstormer": strategy == "auto" or (strategy == "pike-b" and pike.brainstorm),
        "optimizer": strategy == "auto" or is_pike,
        "fixer": strategy == "auto" or (is_pike and pike.repairs > 0),
        **dict.fromkeys(("planner", "coder", "verifier"), strategy == "stitch"),
        "summariser": settings.feedback.has_summaries,
    }
    return tuple(role for role in _SEARCH_ROLES if used[role])


def endpoint_for(settings: Settings, role: str) -> Endpoint:
    own = settings.roles.get(role, LlmSettings())
    values = _given(inherited(settings.llm, own)) | _given(own)
    if "spec" not in values:
        raise UsageError(f"The {role} has no model. Give one with --llm SPEC or --llm-for {role}=SPEC.")
    provider, _, model = values.pop("spec").partition(":")
    if "url" in values:
        _check_url(values["url"], provider)
        # Many such servers refuse a limit beyond their context, so send none unless a cap needs it.
        if provider == "openai" and settings.budget.max_cost is None:
            values.setdefault("max_tokens", None)
    return Endpoint(provider, model.strip(), **values)


def inherited(shared: LlmSettings, own: LlmSettings) -> LlmSettings:
    """A key belongs to one server and a price to one model there, so neither follows `own` elsewhere."""
    if own.spec and not _same_api(own.spec, shared.spec):
        shared = dataclasses.replace(shared, url=None, key_env=None)
    elsewhere = own.url not in (None, shared.url)
    if elsewhere:
        shared = dataclasses.replace(shared, key_env=None)
    if elsewhere or (shared.spec and own.spec not in (None, shared.spec)):
        shared = dataclasses.replace(shared, input_price=None, output_price=None)
    return shared


def _same_api(spec: str, shared_spec: str | None) -> bool:
    provider = spec.partition(":")[0]
    return provider == shared_spec.partition(":")[0] if shared_spec else provider not in _SERVERLESS


def _given(llm: LlmSettings) -> dict[str, Any]:
    return {name: value for name, value in dataclasses.asdict(llm).items() if value is not None}


def _check_url(url: str, provider: str) -> None:
    if provider in _SERVERLESS:
        raise UsageError(f"The {provider} provider takes no URL. Use --llm openai:MODEL with --llm-url.")
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isprintable() or " " in url:
        raise UsageError("The LLM's URL must look like http://127.0.0.1:8000/v1.")
    if "@" in parts.netloc or parts.query:
        raise UsageError(
            "The LLM's URL is stored in the Run, so it may hold no password or query string. "
            "Put the key in an environment variable, and name that with --set llm.key_env=NAME."
        )
