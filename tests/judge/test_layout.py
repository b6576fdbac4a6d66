import gc
import json
import weakref

import pytest
import torch

from burnish.judge import layout


@pytest.mark.parametrize(
    "tensor",
    [
        torch.arange(24.0).view(1, 2, 3, 4).to(memory_format=torch.channels_last),
        torch.arange(12).view(3, 4)[:, ::2],
        torch.arange(3.0).expand(4, 3),
        torch.tensor(True),
        torch.ones(3, dtype=torch.complex64) * 1j,
        torch.empty(0, 2),
    ],
    ids=["channels-last", "sliced", "expanded", "scalar", "complex", "empty"],
)
def test_a_value_survives_the_trip_through_bytes(tensor):
    value = [torch.ones(3, dtype=torch.int8), {"b": (tensor, None), "a": 2.5}]
    shape, tensors = layout.describe(value)
    shape = json.loads(json.dumps(shape))
    memory = torch.zeros(layout.size(shape), dtype=torch.uint8)
    layout.write(shape, tensors, memory)
    again = layout.rebuild(shape, iter(layout.views(shape, memory)).__next__)
    torch.testing.assert_close(again, value, rtol=0, atol=0)
    assert again[1]["b"][0].stride() == tensor.clone().stride()


def test_what_must_match_is_structure_dtype_and_shape_but_not_strides():
    def shown(value):
        return layout.show(layout.describe(value)[0])

    x = torch.ones(2, 2)
    assert shown(x) == shown(x.t())
    differing = [x, x[None], x.half(), [x], (x,), (x, x), {"a": x}, {"b": x}, x.to_sparse(), None]
    assert len(set(map(shown, differing))) == len(differing)


@pytest.mark.parametrize(("base", "content"), [(tuple, [1]), (list, [1]), (dict, {"a": 1})])
def test_a_container_cannot_run_code_when_it_is_read(base, content):
    def work(*_):
        raise AssertionError("work after the clock has stopped")

    lazy = type("Lazy", (base,), {"__iter__": work, "__getitem__": work, "keys": work})
    assert layout.describe(lazy(content))[0]["items"] == layout.describe(base(content))[0]["items"]


def test_nan_is_identical_to_nan_only():
    x = torch.tensor([1.0, torch.nan])
    assert layout.identical(x, x.clone())
    assert not layout.identical(x, x.flip(0)) and not layout.identical(x, x[None])


def test_describing_keeps_no_tensor_alive_until_a_collection():
    gc.disable()
    try:
        tensor = torch.zeros(3)
        alive = weakref.ref(tensor)
        layout.describe([tensor])
        del tensor
        assert alive() is None
    finally:
        gc.enable()
