"""The workers of a Dask cluster, as a driver sees them."""

import contextlib
import json
import random
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any

from distributed import Client, Future, KilledWorker

from burnish.core.errors import SetupError, Stopped
from burnish.core.plain import from_plain, to_plain
from burnish.core.problem import Problem
from burnish.places import resident
from burnish.places.envelopes import build, unsealed
from burnish.places.requests import Card, Lost, Request
from burnish.runs import disk

_CONNECT_S = 10
_CENSUS_S = 2.0
_POLL_S = 0.1
_GATHER_S = 10
_CHUNK_BYTES = 16 * 2**20
_MOST_UPLOADS = 3


class Cluster:
    """Implements `Site`. It connects when it is first asked."""

    def __init__(self, address: str) -> None:
        self.title, self._address = f"The cluster at {address}", address
        self.uploading: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._client: Client | None = None
        self._lock = threading.RLock()
        self._census: dict[str, list[str]] = {}
        self._counted = -_CENSUS_S
        self._salt = random.random()

    @property
    def client(self) -> Client:
        if self._client is None:
            with self._lock:
                self._client = self._client or self._connect()
        return self._client

    def close(self) -> None:
        if self._client is not None:
            self._client.close(timeout=_CONNECT_S)

    def census(self) -> Mapping[str, Collection[str]]:
        with self._lock:
            if time.monotonic() - self._counted > _CENSUS_S:
                client = self.client
                with self.connected():
                    held = client.has_what()
                # Each driver has its own order, so that those which start together choose different places.
                self._census = {
                    worker: [key.removeprefix(resident.LEASE) for key in held[worker] if _is_lease(key)]
                    for worker in sorted(held, key=lambda worker: hash((self._salt, worker)))
                }
                self._counted = time.monotonic()
            return self._census

    def describe(self, places: Sequence[str], cancelled: threading.Event) -> Mapping[str, Card | str]:
        with self.connected():
            replies = self.client.run(resident.describe, build(), workers=list(places), on_error="return")
        return {place: _card(replies.get(place)) for place in places}

    def visit(self, place: str, name: str) -> "_RemoteVisit":
        return _RemoteVisit(self, place, name)

    @contextlib.contextmanager
    def connected(self) -> Iterator[None]:
        """Dask has no one exception for a scheduler that is gone."""
        try:
            yield
        except (Exception, CancelledError) as error:
            if self.client.status == "running" and not isinstance(error, OSError | CancelledError):
                raise
            raise Stopped(
                f"{self.title} no longer answers. Start it again, or give another --cluster."
            ) from None

    def _connect(self) -> Client:
        try:
            return Client(self._address, timeout=_CONNECT_S, set_as_default=False, name="burnish")
        except (OSError, TypeError, ValueError, RuntimeError) as error:
            advice = "Check the address, and that `dask scheduler` runs there."
            if self._address.startswith("tls://"):
                advice += (
                    " TLS needs distributed.comm.tls.ca-file, .client.cert and .client.key in Dask's config."
                )
            raise SetupError(f"{self.title} cannot be reached: {str(error).rstrip('.')}. {advice}") from None


class _RemoteVisit:
    """Implements `Visit`. Its tasks are tied to one worker, so Dask never moves them."""

    def __init__(self, cluster: Cluster, place: str, name: str) -> None:
        self._cluster, self._place, self._name = cluster, place, name
        self.queued_s = 0.0
        self._ended = threading.Event()
        self._leasing = threading.Lock()
        self._lease: Future | None = None
        self._answered = False

    def ask(self, request: Request) -> Any:
        self._hold_lease()
        text = json.dumps(to_plain(request))
        for _ in range(_MOST_UPLOADS):
            task = self._submit(f"burnish-ask-{uuid.uuid4().hex}", resident.answer, self._name, text)
            try:
                reply = self._await(task)
            finally:
                task.release()
            if "answer" in reply:
                self.queued_s, self._answered = reply["queued_s"], True
                if request.outbox and reply["answer"]:
                    self._download(reply["answer"], Path(request.outbox))
                return reply["answer"]
            self._upload(request.problem)
        raise Lost

    def end(self) -> None:
        self._ended.set()
        with self._leasing:
            if self._lease is not None:
                self._lease.release()

    def _hold_lease(self) -> None:
        with self._leasing:
            if self._ended.is_set():
                raise Lost
            if self._lease is None:
                lease = self._submit(resident.LEASE + self._name, resident.lease)
                try:
                    self._await(lease)
                except BaseException:
                    lease.release()
                    raise
                self._lease = lease

    def _submit(self, key: str, function: Callable[..., str], *arguments: str) -> Future:
        with self._cluster.connected():
            return self._cluster.client.submit(function, *arguments, key=key, workers=[self._place])

    def _await(self, task: Future) -> Any:
        done, looked = threading.Event(), time.monotonic()
        task.add_done_callback(lambda _: done.set())
        while not self._ended.is_set() and self._place in self._cluster.census():
            if done.wait(_POLL_S):
                if (text := self._result(task)) is not None:
                    return unsealed(text)
            elif not self._answered and self._lease and time.monotonic() - looked > _CENSUS_S:
                # Room is waited for at the start of a visit, and the Run's clock must know while it lasts.
                self.queued_s = max(self.queued_s, unsealed(self._run(resident.queued_s, self._name)))
                looked = time.monotonic()
        raise Lost

    def _result(self, task: Future) -> str | None:
        """None if the worker has died with it."""
        with self._cluster.connected():
            try:
                return task.result(_GATHER_S)
            except TimeoutError:
                return None
            except KilledWorker:
                raise Lost from None
            except RuntimeError as error:
                if "deserialization" not in str(error):
                    raise
                raise SetupError(
                    f"{self._cluster.title} has a scheduler that cannot read Burnish's tasks. "
                    "Install there the same Burnish, Python and Dask as here."
                ) from None

    def _run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if self._ended.is_set():
            raise Lost
        with self._cluster.connected():
            replies = self._cluster.client.run(function, *arguments, workers=[self._place], on_error="return")
        if not isinstance(reply := replies.get(self._place), str | bytes):
            raise Lost
        return reply

    def _upload(self, problem: Problem) -> None:
        with self._cluster.uploading[self._place]:
            missing = unsealed(self._run(resident.on_shelf, "lacks", list(problem.files.values())))
            for digest, name in {x: name for name, x in problem.files.items() if x in missing}.items():
                draft = uuid.uuid4().hex
                with Path(problem.folder, name).open("rb") as file:
                    while chunk := file.read(_CHUNK_BYTES):
                        unsealed(self._run(resident.on_shelf, "append", draft, chunk))
                unsealed(self._run(resident.on_shelf, "accept", draft, digest))

    def _download(self, files: Mapping[str, str], folder: Path) -> None:
        """The driver keeps them, for other workers and in case this one is lost."""
        for name, digest in files.items():
            with disk.writing(folder / name), (folder / name).open("wb") as file:
                while chunk := self._run(resident.read, digest, file.tell(), _CHUNK_BYTES):
                    file.write(chunk)


def _is_lease(key: object) -> bool:
    return isinstance(key, str) and key.startswith(resident.LEASE)


def _card(reply: object) -> Card | str:
    if isinstance(reply, ImportError | AttributeError):
        return f"It lacks Burnish, or has another version ({reply}). Install the same one as here."
    if not isinstance(reply, str):
        return "It did not answer."
    try:
        return from_plain(Card, unsealed(reply))
    except SetupError as error:
        return str(error)
