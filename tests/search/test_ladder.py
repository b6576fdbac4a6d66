import asyncio
import math

import pytest

from burnish.core.program import Program
from burnish.core.verdict import Judged, Ratio, Verdict
from burnish.search.ladder import Ladder


class Rig:
    """A Lab and a Workshop. Each step multiplies the speed by its gain; None makes a Program wrong."""

    def __init__(self, **gains):
        self.gains, self.races = gains, {}

    async def steps(self):
        return tuple(self.gains)

    async def emit(self, steps):
        source = repr(steps) + "torch.compile(" * ("inductor" in steps)
        return Program(source, "rules", "+".join(steps), tuple(steps))

    async def judge(self, key, programs):
        assert key not in self.races
        self.races[key] = [program.label for program in programs]
        return [Judged(program, self.verdict(program.steps)) for program in programs]

    def verdict(self, steps):
        gains = [gain(steps) if callable(gain) else gain for gain in map(self.gains.get, steps)]
        if None in gains:
            return Verdict("wrong", "It is wrong.")
        # The machine slows down from race to race, so only times of one race compare.
        return timed(math.prod(gains), eager_ms=2.0 ** len(self.races))

    def announce(self, stage):
        self.stage = stage

    def climb(self, start=None):
        best = asyncio.run(Ladder(self).search(self, start))
        return best and best.program.label


def timed(speed, eager_ms=1.0):
    return Verdict("correct", "", rounds_ms=(eager_ms / speed,) * 9, speedup={"eager": Ratio(*[speed] * 3)})


def test_steps_that_all_hold_are_judged_in_one_race():
    rig = Rig(a=1.5, b=1.2, c=1.1, inductor=1.0)
    assert rig.climb() == "a+b+c"
    assert rig.races == {
        "rules/a,a+b,a+b+c": ["a", "a+b", "a+b+c"],
        "rules/a+b+c+inductor": ["a+b+c", "a+b+c+inductor"],
    }


@pytest.mark.parametrize("gain", [0.5, 1.0, 1.015, None], ids=["slower", "the same", "noise", "wrong"])
def test_a_step_that_does_not_win_is_dropped_and_the_rest_are_tried_without_it(gain):
    assert Rig(a=1.5, b=gain, c=3.0, inductor=1.0).climb() == "a+c"
    assert Rig(a=gain, b=1.5, inductor=1.0).climb() == "b"


def test_a_step_that_pays_only_with_a_later_one_is_kept():
    rig = Rig(idle=1.0, a=lambda steps: 2.0 if "b" in steps else 1.0, b=1.5, inductor=1.0)
    assert rig.climb() == "a+b"


def test_of_several_unproven_steps_the_harmful_and_the_idle_one_both_go():
    rig = Rig(idle=1.0, late=lambda steps: 2.0 if "b" in steps else 1.0, harmful=0.7, b=1.5, inductor=1.0)
    assert rig.climb() == "late+b"


def test_steps_that_change_nothing_cost_no_second_race():
    rig = Rig(a=1.5, b=1.0, c=1.0, inductor=1.0)
    assert rig.climb() == "a"
    assert len(rig.races) == 2


def test_a_slower_step_gets_a_second_chance_under_inductor_and_a_wrong_one_does_not():
    rig = Rig(a=1.5, cast=lambda steps: 2.0 if "inductor" in steps else 0.9, bad=None, inductor=1.0)
    assert rig.climb() == "a+cast+inductor"


@pytest.mark.parametrize(("gain", "kept"), [(1.025, "a"), (1.04, "a+inductor")])
def test_inductor_must_gain_three_percent(gain, kept):
    assert Rig(a=1.5, inductor=gain).climb() == kept


def test_inductor_replaces_cudnns_fused_convolutions():
    assert Rig(a=1.5, fuse_convolutions=1.2, inductor=1.1).climb() == "a+fuse_convolutions"
    assert Rig(a=1.5, fuse_convolutions=1.2, inductor=1.3).climb() == "a+inductor"


def test_steps_after_inductor_build_on_whatever_won():
    assert Rig(a=1.5, inductor=1.2, cuda_graph=1.1).climb() == "a+inductor+cuda_graph"
    assert Rig(a=1.5, inductor=None, cuda_graph=1.1).climb() == "a+cuda_graph"


def test_inductor_is_kept_where_it_pays_only_inside_a_cuda_graph():
    rig = Rig(a=1.5, inductor=lambda steps: 1.4 if "cuda_graph" in steps else 0.9, cuda_graph=0.9)
    assert rig.climb() == "a+inductor+cuda_graph"


def test_the_uncompiled_best_is_tried_in_a_cuda_graph_too():
    rig = Rig(a=1.5, inductor=1.2, cuda_graph=lambda steps: 1.1 if "inductor" in steps else 2.0)
    assert rig.climb() == "a+cuda_graph"


def test_a_step_that_inductor_cannot_help_is_not_compiled():
    rig = Rig(a=1.5, pool_first=1.0, inductor=1.2)
    assert rig.climb() == "a+inductor"
    assert list(rig.races.values())[-1] == ["a", "a+inductor"]


def test_a_best_program_that_turns_out_wrong_is_given_up():
    rig = Rig(a=lambda _: 1.5 if len(rig.races) == 1 else None, inductor=1.0)
    assert rig.climb() is None


def test_the_start_stands_unless_the_rules_beat_it():
    start = Judged(Program("", label="start"), timed(2.0))
    assert Rig(a=0.9, inductor=1.0).climb() is None
    assert Rig().climb(start) == "start"
    assert Rig(a=1.5, inductor=1.0).climb(start) == "start"
    assert Rig(a=2.5, inductor=1.0).climb(start) == "a"


def test_a_resumed_search_asks_for_the_same_keys():
    one, other = (Rig(a=0.9, b=1.5, c=None, d=0.8, e=1.2, inductor=1.1, f=1.0) for _ in range(2))
    assert one.climb() == other.climb() == "b+e+inductor"
    assert list(one.races.items()) == list(other.races.items())
