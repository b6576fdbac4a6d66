"""One card that answers Requests, and keeps the Problems of a few Runs warm between them."""

import contextlib
import threading
import time
from collections.abc import Callable
from typing import Any

from burnish.core.errors import Crowded, SetupError
from burnish.places.requests import ABANDON, Card, Lost, Request, answer
from burnish.places.station import Station
from burnish.workers.machine import Crew, Machine

_TICK_S = 0.25
_HOME_IDLE_S = 60.0
"""A Run's home has its compiled baselines, so it is not given up for a short wait on an LLM."""


class Place:
    def __init__(self, machine: Machine, is_wanted: Callable[[str], bool] = lambda _: True) -> None:
        """A visit ends once `is_wanted` refuses its name."""
        self.machine = machine
        self.visits: dict[str, Stay] = {}
        self.changed = threading.Condition()
        """Guards the visits, and their camps."""
        self._is_wanted = is_wanted
        self._closed = threading.Event()
        self._keeper = threading.Thread(target=self._keep, name="burnish-place", daemon=True)
        self._keeper.start()

    def close(self) -> None:
        self._closed.set()
        self._keeper.join()
        for stay in list(self.visits.values()):
            stay.end()
        self.machine.__exit__()

    def describe(self, cancelled: threading.Event) -> Card:
        self.machine.find_device(cancelled)
        return Card(self.machine.environment, self.machine.width, self.machine.identity)

    def visit(self, name: str) -> "Stay":
        with self.changed:
            return self.visits.setdefault(name, Stay(self, name))

    @property
    def is_full(self) -> bool:
        return sum(stay.camp is not None for stay in self.visits.values()) >= max(2, self.machine.width)

    def _keep(self) -> None:
        while not self._closed.wait(_TICK_S):
            for name, stay in list(self.visits.items()):
                if not self._is_wanted(name):
                    stay.end()
            with self.changed:
                stays = list(self.visits.values())
                spare = [stay for stay in stays if stay.can_spare_camp]
                if not (spare and any(stay.is_queued for stay in stays)):
                    continue
                # Two Runs that each kept an idle card while they waited for the other's would wait for ever.
                camp = min(spare, key=lambda stay: (stay.is_home, stay.last_used)).give_up_camp()
            camp.strike()


class _Camp:
    """The workers of one visit, until they are ended to make room."""

    def __init__(self, machine: Machine) -> None:
        self._held = contextlib.ExitStack()
        self.crew = self._held.enter_context(Crew(machine))
        self.stations: dict[str, Station] = {}
        self.users = 0
        self.is_struck = False
        self._lock = threading.Lock()

    def enter(self, request: Request) -> Station:
        with self._lock:
            self.users += 1
            if request.station not in self.stations:
                station = Station(self.crew, request.problem, request.settings)
                self.stations[request.station] = self._held.enter_context(station)
            return self.stations[request.station]

    def leave(self) -> None:
        with self._lock:
            self.users -= 1
            is_last = self.is_struck and not self.users
        if is_last:
            with contextlib.suppress(SetupError):  # The fork server is gone, and its workers with it.
                self._held.close()

    def strike(self) -> None:
        with self._lock:
            self.users += 1
            self.is_struck = True
        self.crew.cancel()
        self.leave()


class Stay:
    """Implements `Visit`."""

    def __init__(self, place: Place, name: str) -> None:
        self._place, self._name = place, name
        self.camp: _Camp | None = None
        self.is_home = False
        self.last_used = time.monotonic()
        self._claim = 0
        self._abandoned: set[str] = set()
        self._at_the_door: list[float] = []
        """Since when each Request has waited for a camp."""
        self._queued_s = 0.0
        self._ended = False

    @property
    def queued_s(self) -> float:
        with self._place.changed:
            waiting = time.monotonic() - self._at_the_door[0] if self._at_the_door else 0.0
            return self._queued_s + (self.camp.crew.queued_s if self.camp else waiting)

    @property
    def is_queued(self) -> bool:
        return bool(self.camp.crew.wanted_bytes if self.camp else self._at_the_door)

    @property
    def can_spare_camp(self) -> bool:
        rested = not self.is_home or time.monotonic() - self.last_used > _HOME_IDLE_S
        return self.camp is not None and not self.camp.users and rested

    def ask(self, request: Request) -> Any:
        if request.method == ABANDON:
            return self._abandon(request.station)
        while True:
            camp, station = self._enter(request)
            try:
                if request.station in self._abandoned:
                    station.abandon_search()
                if self._claim:
                    camp.crew.claim(self._claim)
                return answer(station, request)
            except Crowded:
                # This ends: a claim on the whole device is never crowded.
                self._claim = max(self._claim, camp.crew.larger_claim)
                self._strike(camp)
            except Exception:
                if not camp.is_struck:
                    raise
            finally:
                self.last_used = time.monotonic()
                camp.leave()

    def end(self) -> None:
        with self._place.changed:
            self._ended, camp = True, self.camp
            self._place.changed.notify_all()
        if camp:
            self._strike(camp)
        with self._place.changed:
            if self._place.visits.get(self._name) is self:
                del self._place.visits[self._name]

    def give_up_camp(self) -> _Camp:
        """The caller holds the Place's lock, and strikes the camp after letting go of it."""
        assert self.camp is not None
        camp, self.camp = self.camp, None
        self._queued_s += camp.crew.queued_s
        self._place.changed.notify_all()
        return camp

    def _enter(self, request: Request) -> tuple[_Camp, Station]:
        place = self._place
        with place.changed:
            self._at_the_door.append(since := time.monotonic())
            place.changed.wait_for(lambda: self._ended or self.camp or not place.is_full)
            self._at_the_door.remove(since)
            if self._ended:
                raise Lost
            if self.camp is None:
                self._queued_s += time.monotonic() - min([since, *self._at_the_door])
                self.camp = _Camp(place.machine)
                place.changed.notify_all()
            self.is_home |= request.at_home
            return self.camp, self.camp.enter(request)

    def _strike(self, camp: _Camp) -> None:
        with self._place.changed:
            if self.camp is not camp:
                return
            self.give_up_camp()
        camp.strike()

    def _abandon(self, name: str) -> None:
        with self._place.changed:
            self._abandoned.add(name)
            station = self.camp.stations.get(name) if self.camp else None
        if station:
            station.abandon_search()
