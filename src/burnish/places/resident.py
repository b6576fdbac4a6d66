"""Runs in a Dask worker: the Place of its card, and the functions that a driver calls there."""

import asyncio
import dataclasses
import json
import os
import threading
import uuid
from pathlib import Path
from typing import Any

import dask
from distributed import Worker, get_worker, secede
from distributed.core import Status

from burnish.core.errors import SetupError
from burnish.core.plain import from_plain, to_plain
from burnish.places.envelopes import build, sealed
from burnish.places.place import Place
from burnish.places.requests import Lost, Request
from burnish.places.shelf import Shelf
from burnish.workers.cards import own_cores
from burnish.workers.machine import Machine

LEASE = "burnish-lease-"
"""A visit lasts while the worker holds this key. Dask drops it when the driver lets go of it, or dies."""
_SWEEP_S = 1.0
_settling = threading.Lock()


class _Resident:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        if worker.nanny:  # Its limits are for Dask's own threads, and would leave each Program one core.
            for name, value in dask.config.get("distributed.nanny.pre-spawn-environ", {}).items():
                if os.environ.get(name) == str(value):
                    del os.environ[name]
        self.shelf = Shelf(Path(worker.local_directory, "burnish"))
        self.place = Place(Machine(None, own_cores()), self.is_leased)
        self.closed = threading.Event()
        threading.Thread(target=self._sweep, name="burnish-shelf", daemon=True).start()

    async def close(self) -> None:
        """Dask closes each of a worker's extensions with it."""
        self.closed.set()
        await asyncio.to_thread(self.place.close)

    def is_leased(self, visit: str) -> bool:
        return LEASE + visit in self._worker.data and not self.closed.is_set()

    def describe(self, driver_build: str) -> Any:
        if driver_build != build():
            raise SetupError(
                f"It has another version of Burnish (build {build()}, and here is {driver_build}). "
                "Install the same one on both, and start the worker again."
            )
        return to_plain(self.place.describe(self.closed))

    def answer(self, visit: str, request: Request) -> dict[str, Any]:
        if not self.is_leased(visit):
            raise Lost
        stay, problem = self.place.visit(visit), request.problem
        if missing := self.shelf.lacks(problem.files.values()):
            return {"missing": missing}
        folder = self.shelf.lay_out(visit, request.station, problem.files) if problem.files else ""
        outbox = self.shelf.lay_out(visit, uuid.uuid4().hex, {}) if request.outbox else ""
        problem = dataclasses.replace(problem, folder=str(folder))
        try:
            value = stay.ask(dataclasses.replace(request, problem=problem, outbox=str(outbox)))
        finally:
            # The signal that closes a worker may have reached the Program too, which is not its fault.
            if self._worker.status in (Status.closing, Status.closed):
                raise Lost
        if isinstance(outbox, Path) and value:
            self.shelf.take_in(outbox, value)
        return {"answer": value, "queued_s": stay.queued_s}

    def _sweep(self) -> None:
        while not self.closed.wait(_SWEEP_S):
            self.shelf.clear_away(but=self.place.visits)


def _resident(worker: Worker) -> _Resident:
    with _settling:
        if "burnish" not in worker.extensions:
            worker.extensions["burnish"] = _Resident(worker)
        return worker.extensions["burnish"]


def lease() -> str:
    return sealed(lambda: None)


def answer(visit: str, request: str) -> str:
    resident = _resident(get_worker())
    secede()  # The Machine shares out the cores, so a Request takes none of Dask's threads.
    return sealed(lambda: resident.answer(visit, from_plain(Request, json.loads(request))))


async def describe(driver_build: str, dask_worker: Worker) -> str:
    return await asyncio.to_thread(sealed, lambda: _resident(dask_worker).describe(driver_build))


def queued_s(visit: str, dask_worker: Worker) -> str:
    stay = _resident(dask_worker).place.visits.get(visit)
    return sealed(lambda: stay.queued_s if stay else 0.0)


async def on_shelf(method: str, *arguments: Any, dask_worker: Worker) -> str:
    shelf = _resident(dask_worker).shelf
    return await asyncio.to_thread(sealed, lambda: getattr(shelf, method)(*arguments))


async def read(digest: str, offset: int, size: int, dask_worker: Worker) -> bytes:
    return await asyncio.to_thread(_resident(dask_worker).shelf.read, digest, offset, size)
