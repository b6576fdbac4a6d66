"""Which place gets which Request. The places are scripted."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from burnish.core.errors import SetupError, Stopped, UsageError
from burnish.core.problem import Environment, Problem
from burnish.core.settings import JudgeSettings
from burnish.places.pool import Pool, Team
from burnish.places.requests import Card, Lost, Request
from burnish.places.roster import Wish
from burnish.workers.machine import Machine
from tests.processes import wait_until

H100, L4 = (Card(Environment("cuda", name, "2.11"), 2) for name in ("H100", "L4"))


class Site:
    """A place answers with its name and whether it is the home, once `free` is set."""

    title = "The site"

    def __init__(self, **cards):
        self.cards, self.foreign, self.failing = cards, {}, set()
        self.asked, self.open = [], set()
        self.free = threading.Event()
        self.free.set()

    def census(self):
        return {place: self.foreign.get(place, []) for place in list(self.cards)}

    def describe(self, places, cancelled):
        return {place: self.cards[place] for place in places}

    def visit(self, place, name):
        return Visit(self, place)

    def close(self):
        pass


class Visit:
    queued_s = 0.0

    def __init__(self, site, place):
        self.site, self.place = site, place
        site.open.add(self)

    def ask(self, request):
        self.site.asked.append(self.place)
        wait_until(lambda: self.site.free.is_set() or self not in self.site.open)
        if self.place in self.site.failing or self.place not in self.site.cards or self not in self.site.open:
            raise Lost
        return self.place, request.at_home

    def end(self):
        self.site.open.discard(self)


def pool_of(site, **wish):
    return Pool(site, Machine("cpu"), Wish(**wish))


def ask(team, anywhere=True):
    return team.ask(Request("", Problem("", ""), JudgeSettings(), "judge"), anywhere, lambda: True)


def together(site, team, kinds, meanwhile=lambda: None):
    site.free.clear()
    with ThreadPoolExecutor(len(kinds)) as threads:
        futures = []
        for anywhere in kinds:
            before = len(site.asked)
            futures.append(threads.submit(ask, team, anywhere))
            wait_until(lambda before=before: len(site.asked) > before)
        meanwhile()
        site.free.set()
        return [future.result() for future in futures]


def test_work_that_comes_one_by_one_stays_on_one_card():
    with pool_of(site := Site(a=H100, b=H100)) as pool:
        with Team(pool) as team:
            assert {ask(team) for _ in range(5)} == {("a", True)}
        assert pool.width == 4 and not site.open


def test_a_search_spreads_and_the_rest_stays_at_home():
    with pool_of(site := Site(a=H100, b=H100, c=H100)) as pool, Team(pool) as team:
        found = together(site, team, [True, True, True, False, True])
    assert found == [("a", True), ("b", False), ("c", False), ("a", True), ("b", False)]


def test_runs_get_homes_of_their_own_and_keep_out_of_each_others():
    site = Site(a=H100, b=H100, c=H100)
    site.foreign["a"] = ["another driver's"]
    with pool_of(site) as pool, Team(pool) as first, Team(pool) as second:
        assert (ask(first), ask(second)) == (("b", True), ("c", True))
        assert set(together(site, first, [True] * 3)) == {("b", True)}


def test_a_lost_homes_job_runs_elsewhere_and_a_late_worker_is_used():
    with pool_of(site := Site(a=H100)) as pool, Team(pool) as team:

        def replace():
            site.cards = {}
            threading.Timer(0.2, site.cards.update, kwargs={"late": H100}).start()

        assert together(site, team, [False], replace) == [("late", True)]


def test_a_job_that_loses_every_worker_is_given_up():
    site = Site(a=H100, b=H100)
    site.failing = {"a", "b"}
    with pool_of(site) as pool, Team(pool) as team, pytest.raises(Stopped, match="lost 3 workers"):
        ask(team)
    assert len(site.asked) == 3


def test_a_cluster_that_stays_empty_stops_the_run(monkeypatch):
    monkeypatch.setattr("burnish.places.roster._LATER_WAIT_S", 0.1)
    with pool_of(site := Site(a=H100)) as pool, Team(pool) as team:
        ask(team)
        site.cards = {}
        with pytest.raises(Stopped, match="no usable worker"):
            ask(team)


def test_an_interrupt_ends_what_is_in_flight_and_it_is_not_tried_again():
    with pool_of(site := Site(a=H100, b=H100)) as pool, Team(pool) as team:
        with pytest.raises(Stopped):
            together(site, team, [True, True], pool.interrupt)
        assert len(site.asked) == 2 and not site.open


@pytest.mark.parametrize(("model", "used", "left"), [(None, {"b", "c"}, "L4"), ("L4", {"a"}, "H100")])
def test_one_model_of_card_is_used_and_the_others_are_named(model, used, left):
    with pool_of(site := Site(a=L4, b=H100, c=H100), model=model) as pool, Team(pool) as team:
        assert {place for place, _ in together(site, team, [True] * 3)} == used
        (remark,) = pool.roster.remarks
    assert f"It has {left}" in remark


def test_cards_that_the_user_names_must_all_work_and_be_alike():
    with (
        pool_of(Site(a=L4, b=H100), all_or_none=True) as pool,
        pytest.raises(UsageError, match="H100 and L4"),
    ):
        pool.find_device(threading.Event())
    with (
        pool_of(Site(a=L4, b="It is off."), all_or_none=True) as pool,
        pytest.raises(SetupError, match="is off"),
    ):
        pool.find_device(threading.Event())


def test_workers_that_share_a_gpu_are_remarked_on():
    card = Card(H100.environment, 1, "GPU-1")
    with pool_of(Site(a=card, b=card)) as pool:
        assert pool.width == 2 and "share a GPU" in pool.roster.remarks[0]
