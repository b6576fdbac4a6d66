"""What a driver and a place say to each other. It is all plain data, so a place may be on another host."""

import json
import threading
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from burnish.core.plain import from_plain, to_plain
from burnish.core.problem import Environment, Facts, Problem
from burnish.core.program import Program
from burnish.core.region import Region
from burnish.core.settings import JudgeSettings
from burnish.core.verdict import Judged
from burnish.places.station import Station

ABANDON = "abandon_search"


class Lost(Exception):
    """A place went away before it answered. The Request can be put to another."""


@dataclass(frozen=True)
class Card:
    """What a place has."""

    environment: Environment
    width: int
    """How many Problems keep its cores busy."""
    identity: str = ""
    """A GPU's UUID."""


@dataclass(frozen=True)
class Request:
    """It holds all that is needed to answer it, so a place that has never seen the Problem can."""

    station: str
    """Requests with the same name share one warm Station."""
    problem: Problem
    settings: JudgeSettings
    method: str
    arguments: str = "{}"
    """JSON."""
    at_home: bool = True
    """Whether the final judgement is going to be here, so that its baselines are worth building."""
    with_baselines: bool = False
    outbox: str = ""
    """The folder for the files that the answer names, by their hashes."""


class Visit(Protocol):
    """One Run's stay at one place. Safe to call from several threads."""

    @property
    def queued_s(self) -> float:
        """How long it has waited for room."""

    def ask(self, request: Request) -> Any:
        """Raises what the Station does, or `Lost`."""

    def end(self) -> None:
        """Ends its work, and frees its share of the card."""


class Site(Protocol):
    """Some places, by name: a host's cards, or a cluster's workers."""

    @property
    def title(self) -> str: ...

    def census(self) -> Mapping[str, Collection[str]]:
        """The places that it has now, each with the names of the visits there."""

    def describe(self, places: Sequence[str], cancelled: threading.Event) -> Mapping[str, Card | str]:
        """For each, what it has or why it cannot be used."""

    def visit(self, place: str, name: str) -> Visit: ...

    def close(self) -> None: ...


def answer(station: Station, request: Request) -> Any:
    given = json.loads(request.arguments)
    if request.with_baselines and request.at_home:
        station.start_baselines()
    match request.method:
        case "facts":
            return to_plain(station.facts)
        case "judge":
            programs = [from_plain(Program, program) for program in given["programs"]]
            return to_plain(station.judge(programs, given["final"]))
        case "try_regions":
            return to_plain(station.try_regions([from_plain(Region, region) for region in given["regions"]]))
        case "trace":
            return to_plain(station.trace(from_plain(Program, given["program"])))
        case "trace_alone":
            return to_plain(station.trace_alone(from_plain(Program, given["program"])))
        case "gauge":
            return to_plain(station.gauge())
        case "report":
            judged = given["judged"] and from_plain(Judged, given["judged"])
            return to_plain(station.report(given["channel"], judged, from_plain(Facts, given["facts"])))
        case "workshop":
            outbox = {"folder": request.outbox} if request.outbox else {}
            return station.call_workshop(given["step"], **given["arguments"], **outbox)
    raise ValueError(f"A Station has no method {request.method}.")
