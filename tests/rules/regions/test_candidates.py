"""Which special forms of a kernel a Region is offered."""

import json

import pytest

from tests.graph.bench import problem
from tests.rules.regions.lowered import Lowered


def candidates(layer, shape):
    lowered = Lowered(problem("self.layer(x)", f"self.layer = nn.{layer}", f"torch.randn{shape}"), "fp16")
    (region,) = lowered.regions
    return [json.loads(candidate) for candidate in region.candidates]


@pytest.mark.parametrize(
    ("layer", "lines"),
    [
        ("Conv2d(8, 8, 3, padding=1, groups=8)", {3}),
        ("Conv2d(8, 8, 5, 2, 2, groups=8)", {3}),
        ("MaxPool2d(3, 1, 1)", {3}),
        ("Conv2d(8, 8, 3, padding=2, dilation=2, groups=8)", set()),
        ("Conv2d(8, 8, 2, groups=8)", set()),
        ("MaxPool2d(2)", set()),
        ("AvgPool2d(3, 1, 1, count_include_pad=False)", set()),
    ],
)
def test_windows_share_lines_only_where_they_overlap_and_divide_the_height(layer, lines):
    found = {option["lines"] for option in candidates(layer, (2, 8, 12, 9)) if "lines" in option}
    assert found == lines


@pytest.mark.parametrize(
    ("layer", "side", "packed"),
    [("Conv2d(3, 8, 7, 2)", 264, True), ("Conv2d(3, 8, 7, 2)", 64, False), ("Conv2d(3, 8, 3)", 264, False)],
)
def test_an_image_is_packed_for_many_large_windows(layer, side, packed):
    functions = {option["function"] for option in candidates(layer, (1, 3, side, side))}
    assert ("convolution_packed" in functions) == packed


@pytest.mark.parametrize(("depth", "sweeps"), [(48, True), (200, False)])
def test_a_shallow_product_may_cast_its_input_once_for_all_columns(depth, sweeps):
    tiles = [
        option.get("tile", ()) for option in candidates(f"Conv2d({depth}, 256, 1)", (2, depth, 128, 128))
    ]
    assert {(tile[2] >= depth, tile[7]) for tile in tiles if len(tile) > 7} == (
        {(True, 4)} if sweeps else set()
    )
