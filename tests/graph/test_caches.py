"""A call that writes slices of a cache is captured, and leaves the cache as the reference does."""

import pytest
import torch

from tests.graph.bench import Bench, assert_same, problem
from tests.rules.regions.lowered import Lowered

FC = "self.fc = nn.Linear(8, 8)"
BUFFER = f'{FC}; self.register_buffer("past", torch.zeros(3, 10, 8))'
CALL = {"inputs": "torch.randn(2, 4, 8)"}
ATTENDING = """
    stop = start + x.shape[1]
    self.past[: len(x), start:stop] = self.fc(x)
    seen = self.past[: len(x), :stop]
    F.scaled_dot_product_attention(x, seen, seen)
"""
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def cached(forward, init=BUFFER, **options):
    return Bench(problem(forward, init, **CALL), state=("past",), **options)


def decoder(start):
    return problem(ATTENDING, BUFFER, f"torch.randn(2, 1, 8), {start}", "x, start")


@pytest.mark.parametrize(
    "forward",
    [
        "self.past[:2, :4] = self.fc(x)\nself.past[:2, :4] * 2",
        "self.past[:2, 3:7] = self.fc(x)\nself.past[:2, 4:6]",
        "self.past[1:, 3:7] = self.fc(x)\nself.past.sum(1)",
        "self.past[:2, -4:] = self.fc(x)\nself.past",
        "self.past[1, 2:6] = self.fc(x)[0]\nself.past[:, 3] + self.past[1, 5]",
        "self.past[:2, 5] = self.fc(x)[:, 0]\nself.past[:2, :7].cumsum(1)",
        "self.past[:2, :4] = x\nself.past[:2, 2:6] = self.fc(x)\nself.past[:, :8] + 1",
        "front = self.past[:2, :4]\nfront[:] = x\nearly = front * 2\nfront[:] = self.fc(x)\nearly + front",
        "self.past[:2, :4] = self.fc(x)\nself.past[:2, :4] += 1\nself.past[:2, :5] * 2",
        "self.past[:2, :4] = self.past[:2, 6:]\nself.past[:2, :4] + self.fc(x)",
        "self.past[:, :4] = self.fc(x)[0].double()\nself.past[:, 2:5] * 2",
        "self.past[:2, :4] = self.fc(x)\nself.past[:2, :8:2] * 2",
        "self.past[:2, :4] = self.fc(x)\nx + 1",
    ],
)
def test_the_result_and_the_cache_are_the_references(forward):
    bench = cached(forward)
    assert bench.notes == []
    source = bench.emit(*bench.rewrites)
    assert "scatter" not in source.partition("def compute(")[2]
    model, reference = bench.check(source)
    assert_same(model.past, reference.past)
    result = model(*bench.inputs())
    assert result.untyped_storage().data_ptr() != model.past.untyped_storage().data_ptr()


def test_what_a_call_has_just_written_is_not_read_back():
    assert "past" not in Bench(decoder(0), state=("past",)).compute()


@pytest.mark.parametrize("device", DEVICES)
def test_the_fast_path_and_the_references_share_one_cache(device):
    bench = Lowered(decoder(5), state=("past",), device=device)
    model, reference = bench.check(bench.source(*["cuda_graph"] * (device == "cuda")), bench.tolerance)
    held = model.past
    for start, length in [(0, 5), (5, 1), (6, 2), (2, 1), (5, 1)]:
        x = torch.randn(2, length, 8, device=device)
        with torch.no_grad():
            assert_same(model(x, start), reference(x, start), bench.tolerance)
    assert model.reference_calls == 3 and model.past is held
    assert_same(model.past, reference.past, bench.tolerance)


def test_a_cache_that_was_replaced_takes_the_references_path_until_a_refresh():
    bench = Bench(decoder(5), state=("past",))
    model, reference = bench.check(bench.emit())
    model.past, reference.past = torch.ones(3, 10, 8), torch.ones(3, 10, 8)
    for _ in range(2):
        with torch.no_grad():
            assert_same([model(*bench.inputs()), model.past], [reference(*bench.inputs()), reference.past])
        assert model.reference_calls == 1
        model.refresh()


@pytest.mark.parametrize("last", ["self.fc(x)", "self.past[:2, 1:5].clone()"])
def test_a_plain_attribute_and_other_state_are_stored_side_by_side(last):
    init = f"{FC}; self.past = torch.zeros(3, 10, 8); self.last = torch.zeros(2, 4, 8)"
    forward = f"self.past[:2, :4] = x\nself.last = {last}\nself.last + self.past[:2, 2:6]"
    bench = Bench(problem(forward, init, **CALL), state=("past", "last"))
    assert bench.notes == []
    model, reference = bench.check(bench.emit())
    assert_same([model.past, model.last], [reference.past, reference.last])


@pytest.mark.parametrize(
    ("forward", "init"),
    [
        ("self.past[:2, :4] += self.fc(x)\nx + 1", BUFFER),
        ("y = self.past[:2, 3:7] + x\nself.past[:2, :4] = x\ny", BUFFER),
        ("self.past[:2, :8:2] = x\nself.past + 1", BUFFER),
        ("self.past[:2, :4] = x\nself.front + 1", f'{BUFFER}; self.register_buffer("front", self.past[0])'),
        ("self.past[:2, :4] = x\nself.rows[0][4:8] + x", f"{BUFFER}; self.rows = list(self.past)"),
        ("self.past = self.past.clone()\nself.past[:2, :4] = x\nself.past + 1", BUFFER),
    ],
    ids=["accumulated", "read before it is written", "with steps", "aliased", "aliased in a list", "rebound"],
)
def test_a_cache_that_cannot_be_followed_is_left_to_the_reference(forward, init):
    bench = cached(forward, init)
    assert bench.steps == ["inductor"]
    assert "a call reads past, which the call before it changed" in bench.notes[0]
