from dataclasses import replace

import pytest

from burnish.core.problem import Environment
from burnish.core.region import Region, Trial
from burnish.runs.choices import Choices

GPU = Environment("cuda", "A GPU", "2.11", "3.6")
REGION = Region("matmul", "{}", ("a", "b", "c"), "1")
TRIALS = [Trial(2.0), Trial(reason="wrong"), Trial(1.0)]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "burnish"


def test_a_choice_holds_for_the_same_region_code_gpu_and_libraries_alone():
    Choices(GPU, True).record(REGION, TRIALS)
    assert Choices(replace(GPU, device="cuda:1"), True).get(REGION) == 2
    for field in ("device_name", "torch", "triton"):
        assert Choices(replace(GPU, **{field: "other"}), True).get(REGION) is None
    for field in ("arguments", "version"):
        assert Choices(GPU, True).get(replace(REGION, **{field: "other"})) is None


def test_without_the_cache_a_choice_lasts_one_run(cache):
    choices = Choices(GPU, False)
    choices.record(REGION, TRIALS)
    assert choices.get(REGION) == 2 and not cache.exists()
    Choices(GPU, True).record(REGION, TRIALS)
    assert Choices(GPU, False).get(REGION) is None


def test_a_region_that_could_not_be_timed_is_measured_again_in_the_next_run():
    choices = Choices(GPU, True)
    choices.record(REGION, [Trial(reason="it crashed")] * 3)
    assert (choices.get(REGION), Choices(GPU, True).get(REGION)) == (0, None)


@pytest.mark.parametrize("damage", [b"", b"\xff", b"[]", b"{}", b'{"choice": "d"}'])
def test_a_damaged_entry_is_measured_again(cache, damage):
    Choices(GPU, True).record(REGION, TRIALS)
    (entry,) = cache.rglob("*.json")
    entry.write_bytes(damage)
    assert Choices(GPU, True).get(REGION) is None


def test_a_cache_that_cannot_be_written_does_not_stop_the_run(cache):
    cache.write_text("a file in the folder's place")
    choices = Choices(GPU, True)
    choices.record(REGION, TRIALS)
    assert choices.get(REGION) == 2
