"""What one attempt to write a module out has gathered so far."""

import collections
from dataclasses import dataclass, field
from typing import Any

import torch

from burnish.problems.live.page import Page


@dataclass
class Manuscript:
    device: torch.device
    """The model's."""
    ran: set[tuple[str, int]]
    """The file and first line of each function that the examples ran."""
    shared: frozenset[int] = frozenset()
    """The ids of the objects that several places hold, which get a variable. A first attempt finds them."""
    page: Page = field(default_factory=Page)
    paths: dict[int, str] = field(default_factory=dict)
    """Of the model's modules, parameters and buffers, by id."""
    constants: dict[str, torch.Tensor] = field(default_factory=dict)
    bindings: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    met: collections.Counter[int] = field(default_factory=collections.Counter)
    alive: list[Any] = field(default_factory=list)
    """An id stands for an object only while that lives."""
    standing_in: bool = False
    """Whether the user's code is only named, because an exported graph does its work."""
    frugal: bool = False
    """Whether the code at hand did not run. What it reads may be a data set, which must not be shipped."""
    all_runs: bool = False
    """Whether the code at hand will run though the examples did not run it, as a `compare` function does."""
