"""One request to a language model, and its answer."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Query:
    id: str
    """Names the Query's place in the search, so it is the same on every resume. Safe as a file name."""
    role: str
    prompt: str
    key: str = field(default="", compare=False)
    """The same when a lost call is sent again, so that a server can answer from what it has kept."""


@dataclass(frozen=True)
class Reply:
    text: str
    model: str = ""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    finish_reason: str | None = None
