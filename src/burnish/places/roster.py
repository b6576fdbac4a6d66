"""Which of a Site's places can be used: those that work, and have one model of card."""

import collections
import threading
import time
from collections.abc import Collection, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass

from burnish.core.errors import Stopped, UsageError
from burnish.core.problem import Environment
from burnish.places.requests import Card, Site
from burnish.places.station import NoDevice

_POLL_S = 0.1
_FIRST_WAIT_S = 30.0
"""For a cluster's first worker."""
_LATER_WAIT_S = 600.0
"""For a worker to take the place of the last one."""


@dataclass(frozen=True)
class Wish:
    kind: str | None = None
    """`cpu` or `cuda`. None takes GPUs where there are any."""
    model: str | None = None
    """The name of the card that a Run has used so far. It goes before any other."""
    all_or_none: bool = False
    """The user has named each place, so none may be left out."""


class Roster:
    """Safe to call from several threads. Places may come and go."""

    def __init__(self, site: Site, wish: Wish) -> None:
        self._site, self._wish = site, wish
        self._lock = threading.RLock()
        self._surveys: dict[str, Future[Mapping[str, Card | str]]] = {}
        self._closed = threading.Event()
        self.environment: Environment | None = None
        """Fixed by the first call of `usable`."""
        self.width = 1
        self.remarks: tuple[str, ...] = ()

    def close(self) -> None:
        self._closed.set()

    def forget(self, place: str) -> None:
        """If it is still there, it is described anew."""
        with self._lock:
            self._surveys.pop(place, None)

    def usable(self, cancelled: threading.Event) -> dict[str, Collection[str]]:
        """The part of the census that can be used. Waits for a while if that is nothing."""
        began = time.monotonic()
        while not cancelled.is_set():
            census = self._site.census()
            with self._lock:
                found, pending = self._survey(census)
                if self.environment is None and found and not pending:
                    self.environment = self._choose(found)
                if self.environment is not None and (fit := self._admit(found, self.environment)):
                    return {place: census[place] for place in fit}
            if pending:
                wait(pending, _POLL_S)
                continue
            self._raise_if_hopeless(time.monotonic() - began)
            cancelled.wait(_POLL_S)
        raise Stopped("The work was cancelled.")

    def _survey(self, census: Collection[str]) -> tuple[dict[str, Card | str], set[Future]]:
        self._surveys = {place: survey for place, survey in self._surveys.items() if place in census}
        if new := [place for place in census if place not in self._surveys]:
            self._surveys |= dict.fromkeys(new, self._start_describing(new))
        pending = {survey for survey in set(self._surveys.values()) if not survey.done()}
        answers = {survey: survey.result() for survey in set(self._surveys.values()) - pending}
        return {place: answers[s][place] for place, s in self._surveys.items() if s in answers}, pending

    def _start_describing(self, places: list[str]) -> Future[Mapping[str, Card | str]]:
        """In the background, since a place that joins late takes seconds to import torch."""
        survey: Future[Mapping[str, Card | str]] = Future()

        def describe() -> None:
            try:
                survey.set_result(self._site.describe(places, self._closed))
            except Exception as error:
                survey.set_exception(error)

        threading.Thread(target=describe, name="burnish-roster", daemon=True).start()
        return survey

    def _choose(self, found: Mapping[str, Card | str]) -> Environment:
        wish, faults = self._wish, {place: self._fault(card, None) for place, card in found.items()}
        cards = [card for place, card in found.items() if isinstance(card, Card) and not faults[place]]
        if not cards or (wish.all_or_none and any(faults.values())):
            place = next(place for place, fault in faults.items() if fault)
            raise NoDevice(f"{self._site.title} cannot use {place}. {faults[place]}")
        counts = collections.Counter(card.environment for card in cards)
        if wish.all_or_none and len(counts) > 1:
            models = " and ".join(sorted(environment.device_name for environment in counts))
            raise UsageError(f"Times on {models} cannot be compared. Give --device cards of one model.")
        return max(counts, key=lambda x: (x.device_name == wish.model, x.on_gpu, counts[x]))

    def _admit(self, found: Mapping[str, Card | str], like: Environment) -> list[str]:
        faults = {place: self._fault(card, like) for place, card in found.items()}
        fit = {place: card for place, card in found.items() if isinstance(card, Card) and not faults[place]}
        self.width = sum(card.width for card in fit.values()) or 1
        first = {fault: place for place, fault in reversed(faults.items()) if fault}
        remarks = [f"Not used: {place}, and any like it. {fault}" for fault, place in first.items()]
        identities = [card.identity for card in fit.values() if card.identity]
        if len(set(identities)) < len(identities):
            remarks.append(
                "Some workers share a GPU, so one's builds add noise to the other's times. "
                "Give each its own CUDA_VISIBLE_DEVICES."
            )
        self.remarks = tuple(remarks)
        return list(fit)

    def _fault(self, card: Card | str, like: Environment | None) -> str:
        if isinstance(card, str):
            return card
        has = card.environment
        if self._wish.kind not in (None, has.device):
            return f"It works on {has.device}, and the device is to be {self._wish.kind}."
        if like is not None and has != like:
            return f"It has {_spelled(has)}, whose times cannot be compared with those of {_spelled(like)}."
        return ""

    def _raise_if_hopeless(self, waited_s: float) -> None:
        if self.environment is None and waited_s > _FIRST_WAIT_S:
            raise NoDevice(f"{self._site.title} has no workers. Start one for each GPU with `dask worker`.")
        if waited_s > _LATER_WAIT_S:
            raise Stopped(
                f"{self._site.title} has had no usable worker for {_LATER_WAIT_S:g} s. Start one, and resume."
            )


def _spelled(environment: Environment) -> str:
    triton = f" and Triton {environment.triton}" if environment.triton else ""
    return f"{environment.device_name} with torch {environment.torch}{triton}"
