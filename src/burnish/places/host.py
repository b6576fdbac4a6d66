"""Several cards of this host."""

import threading
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from burnish.core.errors import SetupError
from burnish.places.place import Place, Stay
from burnish.places.requests import Card
from burnish.workers.machine import Machine


class Host:
    """Implements `Site`."""

    title = "This machine"

    def __init__(self, machines: Mapping[str, Machine]) -> None:
        self.places = {name: Place(machine) for name, machine in machines.items()}

    def census(self) -> Mapping[str, Collection[str]]:
        return {name: list(place.visits) for name, place in self.places.items()}

    def describe(self, places: Sequence[str], cancelled: threading.Event) -> Mapping[str, Card | str]:
        def one(name: str) -> Card | str:
            try:
                return self.places[name].describe(cancelled)
            except SetupError as error:
                return str(error)

        with ThreadPoolExecutor(len(places), "burnish-host") as threads:
            return dict(zip(places, threads.map(one, places), strict=True))

    def visit(self, place: str, name: str) -> Stay:
        return self.places[place].visit(name)

    def close(self) -> None:
        for place in self.places.values():
            place.close()
