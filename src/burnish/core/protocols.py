"""The extension points."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from burnish.core.feedback import Channel, Passage, Report
from burnish.core.problem import Facts, Problem
from burnish.core.program import Program
from burnish.core.query import Query, Reply
from burnish.core.region import Hotspot
from burnish.core.settings import Settings
from burnish.core.verdict import Judged, Ratio


class Provider(Protocol):
    async def complete(self, query: Query) -> Reply: ...


class Lab(Protocol):
    """All that a Strategy sees of the world.

    Every answer is journaled under the id or key that the Strategy gives. To resume, the Strategy
    runs again from its start and gets the stored answers at once, so it must be deterministic.
    `ask` and `judge` may be awaited concurrently, and raise a `Halt` when they cannot answer.
    """

    @property
    def problem(self) -> Problem: ...

    @property
    def facts(self) -> Facts: ...

    @property
    def settings(self) -> Settings: ...

    async def ask(self, query: Query) -> Reply: ...

    def has_asked(self, query_id: str) -> bool:
        """Whether the Run has sent that Query, be it answered or not."""

    def note(self, key: str) -> Any:
        """What `noted` has journaled under the key, or None."""

    async def noted(self, key: str, work: Callable[[], Any]) -> Any:
        """The plain data that `work` returned when the Run first needed it."""

    async def judge(self, key: str, programs: Sequence[Program]) -> list[Judged]:
        """Judges the Programs side by side, so that their times can be compared."""

    async def report(self, channel: Channel, judged: Judged | None) -> Report | None:
        """The channel's raw report on a Program, or on the reference. None if it has nothing to say."""

    async def edits(self, key: str) -> list[Judged]:
        """The Programs that a person has given, and that no earlier key has delivered.

        The ids of the Queries that would use them start with `key`.
        """

    async def look_up(self, key: str, words: str) -> list[Passage]:
        """The passages of the documents that fit best."""

    def announce(self, stage: str) -> None: ...


class Workshop(Protocol):
    """Makes the rules' Programs for one Problem."""

    async def steps(self) -> tuple[str, ...]:
        """The steps that apply, in the order in which to try them."""

    async def emit(self, steps: Sequence[str]) -> Program: ...

    async def outline(self, steps: Sequence[str]) -> tuple[tuple[str, ...], int]:
        """Of a plan with kernels: the steps that change anything, and how many ops no Region covers."""


class Stitcher(Protocol):
    """Lets agents work on Regions of the rules' Program."""

    async def hottest(self) -> list[Hotspot]:
        """Each distinct Region once, by the time of all its copies."""

    async def recall(self) -> dict[Hotspot, Program]:
        """What won these Regions in earlier Runs."""

    async def lab_for(self, hotspot: Hotspot) -> Lab:
        """There a Program's `speed` is what the whole model gains by it."""

    async def stitch(self, parts: Mapping[Hotspot, Program]) -> tuple[Judged, Ratio | None]:
        """The whole model with these Programs in it, and if that is correct, its gain over the rules'."""


class Strategy(Protocol):
    async def search(self, lab: Lab, start: Judged | None) -> Judged | None:
        """Works from `start`, the best so far, until it returns its own best or a `Halt` ends it."""
