"""The devices that the judge's settings name, and how a piece of work gets its share of them.

One card is a `Machine`, with a `Crew` for each Run and a `Station` for each Problem. Several are a `Pool`,
with a `Team` and a `Spread`. Only this module tells them apart.
"""

import contextlib
import importlib.metadata
import importlib.util
from collections.abc import Callable
from typing import TypeVar

from burnish.core.errors import Crowded, SetupError
from burnish.core.problem import Problem
from burnish.core.settings import JudgeSettings
from burnish.places.host import Host
from burnish.places.pool import Pool, Team
from burnish.places.roster import Wish
from burnish.places.spread import Spread
from burnish.places.station import Station
from burnish.workers.cards import own_cores, shared_out, visible_gpus
from burnish.workers.machine import Crew, Machine

T = TypeVar("T")
Devices = Machine | Pool
AnyCrew = Crew | Team
AnyStation = Station | Spread


def devices_for(settings: JudgeSettings, *, just_one: bool = False, model: str | None = None) -> Devices:
    """Starts nothing. `just_one` spares a host's other GPUs; `model` names the card that a Run has used."""
    if settings.cluster:
        if importlib.util.find_spec("distributed") is None:
            raise SetupError("--cluster needs Dask. Run: pip install 'burnish[cluster]'")
        from burnish.places.cluster import Cluster

        return Pool(Cluster(settings.cluster), Machine("cpu"), Wish(settings.device_kind, model))
    names = settings.named_gpus or _all_gpus(settings)
    if just_one or len(names) < 2:
        return Machine(settings.first_device)
    machines = dict(zip(names, map(Machine, names, shared_out(own_cores(), len(names))), strict=True))
    return Pool(Host(machines), machines[names[0]], Wish("cuda", model, bool(settings.named_gpus)))


def nearby(devices: Devices) -> Machine:
    """Where the user's files can be read."""
    return devices.nearby if isinstance(devices, Pool) else devices


def station_for(crew: AnyCrew, problem: Problem, settings: JudgeSettings) -> AnyStation:
    return Spread(crew, problem, settings) if isinstance(crew, Team) else Station(crew, problem, settings)


def crew_on(devices: Devices) -> AnyCrew:
    return Team(devices) if isinstance(devices, Pool) else Crew(devices)


def remarks_on(crew: AnyCrew) -> tuple[str, ...]:
    """Which cards are left out, and why."""
    return crew.machine.roster.remarks if isinstance(crew, Team) else ()


def between_timings(devices: Devices) -> contextlib.AbstractContextManager[object]:
    """For long work in the driver, which would take a core from a race. Several cards never rest together."""
    return contextlib.nullcontext() if isinstance(devices, Pool) else devices.quiet


def with_room(
    devices: Devices, work: Callable[[AnyCrew], T], on_crowded: Callable[[], None] = lambda: None
) -> T:
    """Starts `work` again with more device memory whenever other Problems crowd it out."""
    if isinstance(devices, Pool):  # Each of its places does that for itself.
        with Team(devices) as team:
            return work(team)
    claim = 0
    while True:
        with Crew(devices) as crew:
            if claim:  # A claim needs the device, and a Run that only waits for replies does not.
                crew.claim(claim)
            try:
                return work(crew)
            except Crowded:
                claim = crew.larger_claim  # This ends: a claim on the whole device is never crowded.
                on_crowded()


def at_station(
    devices: Devices, problem: Problem, settings: JudgeSettings, work: Callable[[AnyStation], T]
) -> T:
    def attempt(crew: AnyCrew) -> T:
        with station_for(crew, problem, settings) as station:
            return work(station)

    return with_room(devices, attempt)


def _all_gpus(settings: JudgeSettings) -> tuple[str, ...]:
    if settings.device == "cpu" or len(gpus := visible_gpus()) < 2 or not _torch_may_have_cuda():
        return ()
    return tuple(f"cuda:{index}" for index in range(len(gpus)))


def _torch_may_have_cuda() -> bool:
    try:
        return not importlib.metadata.version("torch").endswith("+cpu")
    except importlib.metadata.PackageNotFoundError:
        return False
