"""Providers, one a file. Each is imported only when it is used, since the API clients may be absent.

A provider's module has `check(endpoint)`, which raises for anything missing, and
`connect(endpoint, folder, connections)`, which returns the Provider and leaves whatever must be
closed on `connections`.
"""

import importlib
from contextlib import AsyncExitStack
from pathlib import Path
from types import ModuleType

from burnish.core.errors import SetupError, UsageError
from burnish.core.protocols import Provider
from burnish.llm.endpoint import Endpoint

SPECS = {
    "openai": "openai:MODEL",
    "anthropic": "anthropic:MODEL",
    "google": "google:MODEL",
    "command": "command:CMD",
    "files": "files",
}


def check(endpoint: Endpoint) -> None:
    _module(endpoint).check(endpoint)


def connect(endpoint: Endpoint, folder: Path, connections: AsyncExitStack) -> Provider:
    provider: Provider = _module(endpoint).connect(endpoint, folder, connections)
    return provider


def _module(endpoint: Endpoint) -> ModuleType:
    name = endpoint.provider
    if name not in SPECS:
        raise UsageError(
            f"There is no LLM provider {name!r}. A SPEC is one of {', '.join(SPECS.values())}; "
            "for any OpenAI-compatible server, use openai:MODEL with --llm-url."
        )
    if bool(endpoint.model) != (":" in SPECS[name]):
        raise UsageError(f"The SPEC of the {name} provider is written `{SPECS[name]}`.")
    try:
        return importlib.import_module(f"{__name__}.{name}")
    except ImportError as error:
        if (error.name or "").partition(".")[0] == "burnish":
            raise
        raise SetupError(
            f"The {name} provider needs a package that is missing or too old ({error.name or error}). "
            f"Run: pip install --upgrade 'pydantic-ai-slim[{name}]'"
        ) from error
