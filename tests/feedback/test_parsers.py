"""The readers of tools' output, on what an H100 gave for the Programs in `planted/`."""

import contextlib
import re
import sqlite3

import pytest

from burnish.feedback import ncu
from burnish.feedback.job import CALL
from burnish.feedback.listing import Unit
from burnish.feedback.parsers.ncu import launches
from burnish.feedback.parsers.nsys import read_timeline
from burnish.feedback.parsers.sanitizer import faults, trouble
from burnish.feedback.sanitizer import described
from tests.feedback.samples import RECORDED, listing, planted, quoted, recorded
from tests.feedback.test_on_gpu import RACING

NVRTC, NVCC, TRITON = map(planted, ("nvrtc", "nvcc", "triton"))
# Written after the formats in compute-sanitizer's manual.
HAZARD = """\
========= Error: Potential RAW hazard detected at __shared__ 0x{:x} in block (0,0,0) :
=========     Write Thread (1,0,0) at mirror+0xa0 in mirror.cu:5
=========     Read Thread (254,0,0) at mirror+0xb0 in mirror.cu:6
=========     Current Value : 0
========= \n"""
ANALYSIS = """\
========= Error: Race reported between Write access at <unnamed>::mirror<(int)4>(float *)+0xa0 in mirror.cu:5
=========     and Read access at void <unnamed>::mirror<(int)4>(float *)+0xb0 in mirror.cu:6 [1024 hazards]
========= \n"""


@pytest.mark.parametrize(
    "log, source, title, part",
    [
        ("nvrtc-memcheck", NVRTC, "Invalid __global__ write of size 4 bytes in twice", "y[at] = value"),
        ("huge-memcheck", NVRTC, "1,467,887,489 bytes after", "y[at] = value"),
        ("nvrtc-synccheck", NVRTC, "Barrier error detected", "__syncwarp"),
        ("nvrtc-initcheck", NVRTC, "Uninitialized __global__ memory read", "+= blank"),
        ("triton-memcheck", TRITON, "Invalid __global__ write of size 16 bytes in mirror", "tl.store"),
    ],
)
def test_a_fault_quotes_its_line(log, source, title, part):
    first = described(recorded(log), listing(source))[0]
    assert title in first and first.split("\n")[1].strip() == quoted(source, part)
    assert "0x" not in first.split("\n")[0]


def test_lines_are_found_in_source_that_was_put_together_at_run_time():
    head = "#include <cuda_runtime.h>\n#define WIDTH 256\n"
    compiled = [Unit(head + NVCC.split('"""')[1], "kernels.cu")]
    write, illegal = described(recorded("nvcc-memcheck"), listing(NVCC), compiled)
    assert quoted(NVCC, "y[at] =") in write and f"called from {quoted(NVCC, 'i + 4')}" in write
    assert illegal.split("\n")[1].strip() == quoted(NVCC, "__syncwarp")
    (barrier,) = described(recorded("nvcc-synccheck"), listing(NVCC), compiled)
    assert quoted(NVCC, "__syncwarp") in barrier


@pytest.mark.parametrize("log", [HAZARD.format(0) + HAZARD.format(1), ANALYSIS, HAZARD.format(0) + ANALYSIS])
def test_a_race_is_given_once_with_both_lines(log):
    (race,) = described(log, listing(NVRTC))
    assert race.split("\n")[0].endswith(" in mirror")
    assert f"write at {quoted(NVRTC, 'row[threadIdx.x] =')}" in race
    assert f"read at {quoted(NVRTC, 'row[255')}" in race


def test_a_recorded_race_is_given_once_with_both_lines():
    (race,) = described(recorded("racing-racecheck"), listing(RACING))
    assert f"write at {quoted(RACING, 'row[threadIdx.x] =')}" in race
    assert f"read at {quoted(RACING, 'row[255')}" in race


def test_three_findings_at_most_and_the_programs_own_first():
    record = "========= Invalid __global__ read of size 4 bytes\n=========     at {}+0x10{}\n========= \n"
    log = record.format("library_kernel", "")
    assert "none of the program's lines" in described(log, listing(TRITON))[0]
    log += "".join(record.format("mirror", f" in program.py:{line}") for line in range(9, 14))
    found = described(log, listing(TRITON))
    assert [re.search(r"line (\d+)", text)[1] for text in found] == ["9", "10", "11"]


def test_a_clean_run_and_a_crash_of_the_tool_are_no_faults():
    assert faults(recorded("clean-memcheck")) == faults(recorded("crashed-racecheck")) == []
    assert trouble(recorded("clean-memcheck")) == ""
    assert "failed to handle a hardware exception" in trouble(recorded("crashed-racecheck"))


def test_output_may_be_cut_anywhere():
    log, table = recorded("nvrtc-memcheck")[:900], recorded("ncu-cuda")
    whole = described(log, listing(NVRTC))[0].split("\n")[1]
    for end in range(0, len(log), 3):
        assert all(text.split("\n")[1] == whole for text in described(log[:end], listing(NVRTC)))
    assert all(len(launches(table[:end])) <= 1 for end in range(0, len(table), 37))


def test_estimated_gains_come_first():
    (launch,) = launches(recorded("ncu-cuda"))
    assert launch.duration_ns == 322_752 and launch.figures["Memory Throughput", "%"] == 22.64
    assert [advice.gain for advice in launch.advice] == [
        84.05,
        77.36,
        75.76,
        74.82,
        17.4,
        17.4,
        99.11,
        77.36,
        None,
    ]
    lines = ncu.described(launch).split("\n")
    assert lines[0].startswith("- Estimated gain 84% of its time: This kernel has uncoalesced global")
    assert "grid is too small" in lines[-2] and "322.8 us" in lines[-1] and "31 registers" in lines[-1]
    assert "http" not in "".join(lines)


def test_triton_and_library_kernels_are_read():
    (triton,) = launches(recorded("ncu-triton"))
    assert (triton.kernel, triton.grid, triton.block) == ("product", "(16, 16, 1)", "(128, 1, 1)")
    assert "optional metric" not in ncu.described(triton)
    assert [launch.duration_ns for launch in launches(recorded("ncu-cublas"))] == [19_328, 7_136]


def test_a_profilers_name_picks_that_kernel_in_nsight_compute():
    name = (
        "void at::native::vectorized_elementwise_kernel<4, at::native::AUnaryFunctor<float, float, float, "
        "at::native::binary_internal::MulFunctor<float> >, std::array<char*, 2ul> >"
        "(int, std::array<char*, 2ul>)"
    )
    (theirs,), (softmax,) = launches(recorded("ncu-elementwise")), launches(recorded("ncu-cuda"))
    assert re.search(ncu.pattern(name), theirs.kernel)
    assert not re.search(ncu.pattern(name.replace("MulFunctor", "DivFunctor")), theirs.kernel)
    assert re.search(ncu.pattern("softmax(float const*, float*, int, int)"), softmax.kernel)
    assert not re.search(ncu.pattern("product"), "product_2")


def test_an_export_of_nsight_systems_shows_the_kernels_inside_a_graph(tmp_path):
    with contextlib.closing(sqlite3.connect(export := tmp_path / "system.sqlite")) as database:
        database.executescript((RECORDED / "nsys-export.sql").read_text())
    timeline = read_timeline(export, CALL)
    assert [kernel.name[:7] for kernel in timeline.kernels[:3]] == ["void tr", "product", "nvjet_s"]
    assert (timeline.launches, timeline.synchronizations, timeline.copies[0].bytes) == (3, 0, 2_048_000)
    assert read_timeline(export, "another range") is None and read_timeline(tmp_path / "none", CALL) is None
