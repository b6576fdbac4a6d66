"""Several real Machines of one host."""

import contextlib
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from burnish.api.optimize import optimize
from burnish.core.errors import Crowded, UsageError
from burnish.core.problem import Problem
from burnish.core.program import Program
from burnish.core.settings import JudgeSettings
from burnish.judge.judge import Judge
from burnish.places.devices import devices_for, station_for
from burnish.places.host import Host
from burnish.places.place import Place
from burnish.places.pool import Pool, Team
from burnish.places.requests import Request
from burnish.workers import cards
from burnish.workers.machine import Crew, Machine
from tests.api.scripted import FAST, PROBLEM, Scripted
from tests.processes import wait_until


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def pool(request):
    """Two places on one device."""
    first, second = (Machine(request.param, cores) for cores in cards.shared_out(cards.own_cores(), 2))
    with Pool(Host({"first": first, "second": second}), first) as pool:
        yield pool


def machines(pool):
    return [place.machine for place in pool.site.places.values()]


def test_a_search_uses_both_places_and_only_its_home_builds_the_baselines(pool, tmp_path, monkeypatch):
    judged, started, judge = [], set(), Judge.judge
    both = threading.Barrier(2, timeout=60)

    def spy(self, programs, final=False):
        judged.append((self._exam.crew.machine, final))
        if len(judged) <= 2:
            both.wait()
        return judge(self, programs, final)

    monkeypatch.setattr(Judge, "judge", spy)
    monkeypatch.setattr(Judge, "start_baselines", lambda self: started.add(self._exam.crew.machine))
    llm = Scripted(tmp_path, first=f"{FAST}    query = 'QUERY'\n", device=pool.nearby.environment.device)
    script = tmp_path / "llm.sh"
    script.write_text(script.read_text().replace("cat ", 'sed "s/QUERY/$BURNISH_QUERY/" '))
    assert optimize(llm.problem, llm.run, llm.settings(max_queries=4), machine=pool).status == "improved"
    assert {machine for machine, final in judged if not final} == set(machines(pool))
    assert {machine for machine, final in judged if final} == started and len(started) == 1
    assert not any(machine.crews for machine in machines(pool))


def test_each_place_keeps_to_its_own_cores(pool):
    found = []
    for machine in machines(pool):
        with Crew(machine) as crew:
            found.append(psutil.Process(crew.spawn("burnish.workers.hardware:Hardware").pid).cpu_affinity())
    assert found == cards.shared_out(cards.own_cores(), 2)


@pytest.mark.gpu
def test_two_places_on_one_card_take_turns_to_time():
    first, second = (Machine("cuda:0", cores) for cores in cards.shared_out(cards.own_cores(), 2))
    with first, second, Crew(first) as one, Crew(second) as other, ThreadPoolExecutor(1) as thread:
        assert first.environment == second.environment and first.identity == second.identity != ""

        def time_something():
            with other.exclusive():
                return time.monotonic()

        with one.exclusive():
            later = thread.submit(time_something)
            time.sleep(0.5)
            ended = time.monotonic()
        assert later.result() > ended


def test_a_place_that_is_crowded_tries_again_with_a_larger_claim(pool, monkeypatch):
    claims = []

    def judge(self, programs, final):
        claims.append(self._exam.crew.claimed_bytes)
        if len(claims) == 1:
            raise Crowded("No room.")
        return []

    monkeypatch.setattr(Judge, "judge", judge)
    with Team(pool) as team:
        assert station_for(team, Problem("case", PROBLEM), JudgeSettings()).judge([Program(FAST)]) == []
    assert claims[1] > claims[0]


def test_a_full_place_gives_up_the_idle_run_that_is_not_at_home(monkeypatch):
    monkeypatch.setattr("burnish.places.place.answer", lambda station, request: station)
    monkeypatch.setattr(Machine, "width", 2)
    with contextlib.closing(place := Place(Machine("cpu"))):

        def station(run, at_home):
            return place.visit(run).ask(Request("", Problem("", ""), JudgeSettings(), "", at_home=at_home))

        resident, guest = station("resident", True), station("guest", False)
        station("newcomer", False)
        assert station("resident", True) is resident and station("guest", False) is not guest
        wait_until(lambda: len(place.machine.crews) == 2)


@pytest.mark.parametrize(
    ("visible", "device", "pins"),
    [
        ("4,GPU-5e,7", None, ["4", "GPU-5e", "7"]),
        ("4,GPU-5e,7", "cuda:2,1", ["7", "GPU-5e"]),
        ("4,5,-1,7", "cuda", ["4", "5"]),
        ("4,5", "cuda:1", ["5"]),
        ("4,5", "cuda:2", [""]),
        (None, "cuda:3", ["3"]),
        ("4", None, ["4"]),
        ("4,5", "cpu", ["4,5"]),
    ],
)
def test_workers_see_only_their_card_among_those_that_the_user_shows(visible, device, pins, monkeypatch):
    seen = []

    class Launcher(contextlib.ExitStack):
        def __init__(self, scratch, environment):
            super().__init__()
            seen.append(environment["CUDA_VISIBLE_DEVICES"])

    monkeypatch.setattr("burnish.workers.machine.Launcher", Launcher)
    monkeypatch.setattr("burnish.places.devices._torch_may_have_cuda", lambda: True)
    others = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    monkeypatch.setattr(os, "environ", others | ({"CUDA_VISIBLE_DEVICES": visible} if visible else {}))
    with devices_for(JudgeSettings(device)) as devices:
        for machine in machines(devices) if isinstance(devices, Pool) else [devices]:
            machine._new_launcher()
    assert seen == pins


def test_cores_are_shared_out_whole(monkeypatch):
    monkeypatch.setattr(cards, "_physical", lambda core: core % 4)
    assert cards.shared_out(list(range(8)), 2) == [[0, 1, 4, 5], [2, 3, 6, 7]]
    assert cards.shared_out([0, 1], 3) == [[0], [0], [1]]


@pytest.mark.parametrize(
    "given",
    [{"device": "cuda:0,0"}, {"device": "cuda:0,"}, {"cluster": "inproc://x"}, {"cluster": "tcp://:8786"}],
)
def test_a_bad_device_or_address_is_refused(given):
    with pytest.raises(UsageError, match=next(iter(given.values()))):
        JudgeSettings(**given)
