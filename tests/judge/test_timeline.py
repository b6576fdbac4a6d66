"""The analysis of a GPU's events, on traces that are written out here."""

import pytest

from burnish.core.profile import Copies, Peaks, Roofline, Work
from burnish.judge.timeline import Event, module_times, read_trace, timeline, typical_call

CALL = Event("call", "real", 1000, 1000)


def launch(correlation, at, *work, api="cudaLaunchKernel"):
    """Each piece of work is (name, start, duration) or, for a copy, that and its bytes."""
    return [
        Event("api", api, at, 3, correlation),
        *(
            Event("copy" if size else "kernel", *piece, correlation, *size)
            for *piece, size in map(_split, work)
        ),
    ]


def _split(piece):
    return (*piece[:3], piece[3:])


def test_gaps_are_the_holes_in_the_union_of_overlapping_kernels():
    graph = (
        ("long", 1100, 200),
        ("short", 1120, 30),
        ("short", 1290, 60),
        ("late", 1400, 10),
        ("end", 1430, 10),
    )
    found = timeline(launch(1, 1040, *graph, api="cudaGraphLaunch"), CALL, on_gpu=True)
    assert (found.traced_ms, found.lead_ms, found.busy_ms) == pytest.approx((1, 0.04, 0.27))
    assert (found.launches, found.gaps.count, found.gaps.longest_before) == (1, 2, "late")
    assert (found.gaps.time_ms, found.gaps.longest_ms) == pytest.approx((0.07, 0.05))
    assert [(row.name, row.count) for row in found.kernels[:2]] == [("long", 1), ("short", 2)]
    assert found.kernels[1].share == pytest.approx(50 / 270)


def test_work_belongs_to_the_call_that_launched_it_whatever_the_devices_clock_says():
    events = [
        *launch(1, 900, ("evict", 1005, 10)),
        *launch(2, 1010, ("early", 995, 5)),
        *launch(3, 1900, ("late", 2050, 5)),
        Event("kernel", "unrecorded launch", 1500, 1, 4),
    ]
    names = {row.name for row in timeline(events, CALL, on_gpu=True).kernels}
    assert names == {"early", "late", "unrecorded launch"}


def test_copies_and_the_programs_own_waits():
    events = [
        *launch(1, 1010, ("Memcpy HtoD (Pageable -> Device)", 1020, 10, 64), api="cudaMemcpyAsync"),
        *launch(2, 1030, ("Memcpy DtoD (Device -> Device)", 1040, 10, 100), api="cudaMemcpyAsync"),
        *launch(3, 1050, ("Memcpy DtoD (Device -> Device)", 1060, 10, 200), api="cudaMemcpyAsync"),
        *launch(4, 1070, ("Memcpy DtoH (Device -> Pinned)", 1080, 10, 4), api="cudaMemcpyAsync"),
        Event("api", "cudaStreamWaitEvent", 1090, 1, 5),
        Event("api", "cudaStreamSynchronize", 1100, 50, 6),
        Event("return", "", 1800, 190),
        Event("api", "cudaDeviceSynchronize", 1810, 100, 7),
    ]
    found = timeline(events, CALL, on_gpu=True)
    assert found.copies == (
        Copies("host to device", 1, 64, 0.01),
        Copies("device to host", 1, 4, 0.01),
        Copies("on device", 2, 300, 0.02),
    )
    assert (found.synchronizations, found.synchronizing_ms) == (1, 0.05)


def test_a_kernel_belongs_to_the_module_that_launched_it_not_the_one_that_runs_meanwhile():
    events = [
        *launch(1, 1005, ("cast", 1010, 10)),
        Event("mark", "stem", 1010),
        *launch(2, 1020, ("conv", 1030, 500)),
        *launch(3, 1030, ("triton", 1530, 100), api="cuLaunchKernelEx"),
        Event("mark", "head", 1040),
        *launch(4, 1050, ("gemm", 1630, 50)),
    ]
    found = [(row.name, row.kernels, row.time_ms) for row in module_times(events, CALL, on_gpu=True)]
    assert found == [("stem", 2, 0.6), ("head", 1, 0.05), ("", 1, 0.01)]


def test_on_a_cpu_only_the_outermost_ops_count():
    ops = ("aten::addmm", 1100, 80), ("aten::linear", 1100, 100), ("aten::relu", 1250, 50)
    found = timeline([Event("op", *op) for op in ops], CALL, on_gpu=False)
    assert [row.name for row in found.kernels] == ["aten::linear", "aten::relu"]
    assert (found.busy_ms, found.gaps.time_ms, found.lead_ms) == pytest.approx((0.15, 0.05, 0.1))


def test_a_call_without_work():
    found = timeline([Event("return", "", 1200)], CALL, on_gpu=True)
    assert (found.kernels, found.busy_ms, found.lead_ms, found.gaps.count) == ((), 0, 0.2, 0)
    assert module_times([], CALL, on_gpu=True) == ()


def test_the_typical_call_is_the_median_of_its_name():
    calls = [Event("call", "warm-up", 0, 5), *(Event("call", "real", 0, us) for us in (90, 10, 20))]
    assert typical_call(calls, "real").duration_us == 20


def test_a_chrome_trace_is_read_by_category():
    def entry(category, name, **details):
        return {"ph": "X", "cat": category, "name": name, "ts": 5.5, "dur": 2, "args": details}

    entries = [
        entry("user_annotation", "burnish.0"),
        entry("gpu_user_annotation", "burnish.0"),
        entry("user_annotation", "the user's own"),
        entry("cpu_op", "Torch-Compiled Region: 0/0"),
        entry("cuda_driver", "cuLaunchKernelEx", correlation=7),
        entry("gpu_memcpy", "Memcpy DtoD (Device -> Device)", correlation=8, bytes=64),
        entry("overhead", "Activity Buffer Request"),
        {"ph": "f", "cat": "ac2g", "name": "ac2g", "id": 7, "ts": 5.5},
        {"ph": "M", "name": "process_name"},
    ]
    assert read_trace(entries, {"burnish.0": ("mark", "stem")}) == [
        Event("mark", "stem", 5.5, 2),
        Event("api", "cuLaunchKernelEx", 5.5, 2, 7),
        Event("copy", "Memcpy DtoD (Device -> Device)", 5.5, 2, 8, 64),
    ]


@pytest.mark.parametrize(
    ("work", "bound", "floor_ms"),
    [
        (Work(4 * 10**9, 1, 1, 1), "operations", 4),
        (Work(10**9, 10**6, 10**6, 10**6), "bytes", 3),
        (Work(None, 1, 1, 1), "launch", 0.01),
    ],
)
def test_the_floor_is_the_largest_term(work, bound, floor_ms):
    found = Roofline.of(work, Peaks(1e12, "float32", 1e9, 0.01), time_ms=12)
    assert (found.bound, found.floor_ms, found.distance) == pytest.approx((bound, floor_ms, 12 / floor_ms))
