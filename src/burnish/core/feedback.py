"""What tools and people say about a Program."""

from dataclasses import dataclass
from typing import Literal, get_args

Channel = Literal["debugger", "analyzer", "profiler", "notes"]
CHANNELS: tuple[Channel, ...] = get_args(Channel)


@dataclass(frozen=True)
class Report:
    channel: Channel
    program: str
    """The id of the Program that it describes. Empty for the reference."""
    text: str
    summarised: bool = False


@dataclass(frozen=True)
class Findings:
    """What one channel's tools gave."""

    text: str = ""
    missing: tuple[str, ...] = ()
    """A sentence for each tool that is absent or was denied. The Run says each once."""


@dataclass(frozen=True)
class Note:
    """A person's hint."""

    text: str
    about: str = ""
    """The id of the Program that was given with it. Empty if it holds for any."""


@dataclass(frozen=True)
class Passage:
    """A piece of a document."""

    document: str
    text: str
