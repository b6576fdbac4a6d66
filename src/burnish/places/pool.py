"""Routes the Requests of any number of Runs over a Site's places."""

import contextlib
import dataclasses
import itertools
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Any, Self

from burnish.core.errors import Halt, Stopped
from burnish.core.problem import Environment
from burnish.places.requests import Lost, Request, Site, Visit
from burnish.places.roster import Roster, Wish
from burnish.workers.machine import Machine

_MOST_LOSSES = 3


class Pool:
    """Is to several cards what a `Machine` is to one. Starts nothing until a card is needed."""

    def __init__(self, site: Site, nearby: Machine, wish: Wish = Wish()) -> None:  # noqa: B008
        self.site, self.roster = site, Roster(site, wish)
        self.nearby = nearby
        """On the driver's host, for reading the user's files."""
        self.teams: list[Team] = []
        self.routing = threading.RLock()
        self.interrupted = threading.Event()
        self.name = uuid.uuid4().hex
        """Starts the name of each of its visits."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.roster.close()
        with self.nearby:
            self.site.close()

    @property
    def environment(self) -> Environment:
        self.find_device(self.interrupted)
        assert self.roster.environment is not None
        return self.roster.environment

    def find_device(self, cancelled: threading.Event) -> None:
        if self.roster.environment is None:
            self.roster.usable(cancelled)

    @property
    def width(self) -> int:
        """How many Problems keep the places busy that it had at the last Request."""
        self.find_device(self.interrupted)
        return self.roster.width

    def interrupt(self) -> None:
        self.interrupted.set()
        for team in list(self.teams):
            team.cancel()
        self.nearby.interrupt()


@dataclasses.dataclass(eq=False)
class _Post:
    place: str
    visit: Visit
    in_flight: int = 0


class Team:
    """Is to a Pool what a `Crew` is to a Machine: one Run's visits, which are cancelled together.

    One place is its home, for all that builds on earlier work. While that is busy, a search's Programs go to
    places that nobody else uses.
    """

    def __init__(self, pool: Pool) -> None:
        self.machine = pool
        self.cancelled = threading.Event()
        self._posts: dict[str, _Post] = {}
        self._home: _Post | None = None
        self._queued_s = 0.0
        """At the homes that it has left."""
        self._name, self._numbers = f"{pool.name}{uuid.uuid4().hex[:8]}", itertools.count()

    def __enter__(self) -> Self:
        self.machine.teams.append(self)
        if self.machine.interrupted.is_set():
            self.cancel()
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()
        self.machine.teams.remove(self)

    def clock(self) -> float:
        """Seconds that stand still while it waits for room at its home."""
        with self.machine.routing:
            return time.monotonic() - self._queued_s - (self._home.visit.queued_s if self._home else 0.0)

    def cancel(self) -> None:
        self.cancelled.set()
        self.leave()

    def leave(self) -> None:
        """Frees every card. The next Request finds a home again."""
        for post in self._all_posts():
            self._drop(post)

    def ask(self, request: Request, anywhere: bool, is_awaited: Callable[[], bool]) -> Any:
        lost: list[str] = []
        while len(lost) < _MOST_LOSSES:
            post = self._route(anywhere)
            try:
                return post.visit.ask(dataclasses.replace(request, at_home=post is self._home))
            except Lost:
                if self.cancelled.is_set() or not is_awaited():
                    raise Stopped("The work was cancelled.") from None
                lost.append(post.place)
                if self._drop(post):
                    self.machine.roster.forget(post.place)
            finally:
                with self.machine.routing:
                    post.in_flight -= 1
        raise Stopped(f"One job has lost {len(lost)} workers in a row ({', '.join(lost)}). See their logs.")

    def tell_all(self, request: Request) -> None:
        """Waits for no answer."""

        def tell(visit: Visit) -> None:
            with contextlib.suppress(Lost, Halt):
                visit.ask(request)

        for post in self._all_posts():
            threading.Thread(target=tell, args=[post.visit], name="burnish-tell", daemon=True).start()

    def _all_posts(self) -> list[_Post]:
        with self.machine.routing:
            return list(self._posts.values())

    def _drop(self, post: _Post) -> bool:
        with self.machine.routing:
            if self._posts.get(post.place) is not post:
                return False
            del self._posts[post.place]
            if post is self._home:
                self._home, self._queued_s = None, self._queued_s + post.visit.queued_s
        post.visit.end()
        return True

    def _route(self, anywhere: bool) -> _Post:
        census = self.machine.roster.usable(self.cancelled)
        for post in self._all_posts():
            if post.place not in census and not post.in_flight:
                self._drop(post)
        with self.machine.routing:
            if self.cancelled.is_set():
                raise Stopped("The work was cancelled.")
            if self._home is None:
                homes, guests = self._others(census)
                place = min(census, key=lambda x: (homes[x], guests[x], x not in self._posts))
                self._home = self._post_at(place)
            post = self._least_busy(self._home, census) if anywhere and self._home.in_flight else self._home
            post.in_flight += 1
            return post

    def _least_busy(self, home: _Post, census: Mapping[str, Collection[str]]) -> _Post:
        homes, guests = self._others(census)
        own = [post for place, post in self._posts.items() if place in census and not homes[place]]
        post = min([home, *own], key=lambda post: post.in_flight)
        if not post.in_flight:
            return post
        free = (place for place in census if not (homes[place] or guests[place] or place in self._posts))
        return self._post_at(place) if (place := next(free, None)) else post

    def _others(self, census: Mapping[str, Collection[str]]) -> tuple[Counter[str], Counter[str]]:
        """How many other Runs have their home at each place, and how many only help themselves to it."""
        teams = [team for team in self.machine.teams if team is not self]
        homes = Counter(team._home.place for team in teams if team._home)
        guests = Counter(p for team in teams for p, post in team._posts.items() if post is not team._home)
        # Of another driver's visits it is not known which kind they are.
        homes.update(x for x, names in census.items() for n in names if not n.startswith(self.machine.name))
        return homes, guests

    def _post_at(self, place: str) -> _Post:
        if place not in self._posts:
            name = f"{self._name}{next(self._numbers):04x}"
            self._posts[place] = _Post(place, self.machine.site.visit(place, name))
        return self._posts[place]
