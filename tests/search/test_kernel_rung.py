import asyncio

import pytest

from burnish.search.contributions import contributions
from burnish.search.ladder import Ladder
from tests.search.test_ladder import Rig


class GpuRig(Rig):
    """Offers kernels, which leave `leftovers` ops uncovered and cannot do without the steps in `needed`."""

    def __init__(self, leftovers=0, needed=(), **gains):
        super().__init__(**({"inductor": 1.5, "cuda_graph": 2.0, "kernels": 3.0} | gains))
        self.leftovers, self.needed = leftovers, set(needed)

    async def outline(self, steps):
        return tuple(steps) if self.needed <= set(steps) else (), self.leftovers

    def kept(self):
        return set(self.climb().split("+"))


def test_a_graph_that_regions_cover_is_never_compiled():
    rig = GpuRig(fold_norms=1.1, channels_last=1.2, half_precision=1.5)
    assert rig.kept() == {"fold_norms", "half_precision", "cuda_graph", "kernels"}
    assert len(rig.races) == 1


@pytest.mark.parametrize(("inductor", "winner"), [(2.0, "kernels"), (3.07, "kernels"), (4.0, "inductor")])
def test_with_leftovers_the_kernels_race_inductor(inductor, winner):
    assert GpuRig(leftovers=1, inductor=inductor).kept() == {"cuda_graph", winner}


@pytest.mark.parametrize("inductor", [1.0, 1.5])
def test_kernels_meet_a_plan_that_has_raced_alone_before(inductor):
    rig = GpuRig(leftovers=1)
    rig.gains = {"cuda_graph": 2.0, "inductor": inductor, "kernels": 3.0}
    assert rig.kept() == {"cuda_graph", "kernels"}


@pytest.mark.parametrize("gain", [None, 0.3], ids=["wrong", "slower than eager"])
def test_kernels_that_fail_leave_the_libraries_route(gain):
    assert GpuRig(kernels=gain).kept() == {"cuda_graph", "inductor"}


def test_precision_is_given_up_one_step_at_a_time():
    assert "mixed_precision" not in GpuRig(half_precision=2.0, mixed_precision=1.5, tf32=1.1).kept()
    assert GpuRig(half_precision=None, mixed_precision=1.5, tf32=1.1).kept() > {"mixed_precision", "tf32"}
    assert GpuRig(half_precision=None, mixed_precision=None, tf32=1.1).kept() > {"kernels", "tf32"}
    assert GpuRig(half_precision=None, mixed_precision=None, tf32=None).kept() == {"kernels", "cuda_graph"}


def test_without_kernels_mixed_precision_replaces_a_wrong_half_precision():
    assert Rig(half_precision=None, inductor=1.0, mixed_precision=1.5).climb() == "mixed_precision"
    assert Rig(half_precision=0.5, inductor=1.0, mixed_precision=1.5).climb() is None


def test_steps_that_trade_work_stay_only_where_they_gain():
    rig = GpuRig(merge_groups=0.9, compose_linears=1.2, merge_siblings=None, parallel_streams=0.8)
    assert "compose_linears" in rig.kept()
    rig = GpuRig(merge_groups=0.9, compose_linears=1.2, parallel_streams=0.8)
    assert rig.kept() == {"compose_linears", "cuda_graph", "kernels"}


def test_a_plan_that_kernels_do_not_fit_is_not_judged():
    rig = GpuRig(merge_groups=1.2, needed=["merge_groups"])
    assert "merge_groups" in rig.kept()
    assert [len(programs) for programs in rig.races.values()] == [1]


def measured(rig):
    choice = asyncio.run(Ladder(rig).search(rig, None))
    best, found = asyncio.run(contributions(rig, rig, choice))
    return best.program.steps, {item.group: item.gain and round(item.gain.ratio, 6) for item in found}


def test_each_group_is_measured_on_top_of_those_before_it():
    _, gains = measured(GpuRig(fold_norms=1.1, pool_first=2.0, half_precision=1.5))
    assert list(gains.items()) == [
        ("launch overhead", 2),
        ("rewrites", 2.2),
        ("precision", 1.5),
        ("kernels", 3),
    ]


def test_a_group_that_cannot_run_alone_is_counted_in_the_next():
    rig = GpuRig(fold_constants=1.5, cuda_graph=lambda steps: 2.0 if "fold_constants" in steps else None)
    assert measured(rig)[1] == {"launch overhead": None, "rewrites": 3, "kernels": 3}


def test_a_group_that_loses_is_dropped():
    assert measured(GpuRig(kernels=0.8)) == (("cuda_graph",), {"launch overhead": 2})
