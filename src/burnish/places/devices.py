"""The devices that the judge's settings name, and how a piece of work gets its share of them."""

from collections.abc import Callable
from typing import TypeVar

from burnish.core.errors import Crowded
from burnish.core.problem import Problem
from burnish.core.settings import JudgeSettings
from burnish.places.station import Station
from burnish.workers.machine import Crew, Machine

T = TypeVar("T")
Devices = Machine


def devices_for(settings: JudgeSettings) -> Devices:
    return Machine(settings.device)


def at_station(
    devices: Devices, problem: Problem, settings: JudgeSettings, work: Callable[[Station], T]
) -> T:
    claim = 0
    while True:
        with Crew(devices) as crew, Station(crew, problem, settings) as station:
            if claim:
                crew.claim(claim)
            try:
                return work(station)
            except Crowded:
                claim = max(2 * crew.claimed_bytes, devices.memory_bytes // 4)
