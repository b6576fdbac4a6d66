"""Rewrites as the Workshop offers them, inside whole Programs. Other files test their properties."""

import random

import pytest
import torch

from tests.graph.bench import Bench, assert_same, problem

IMAGE = "torch.randn(2, 4, 7, 6)"


def test_constants_are_computed_when_weights_load():
    forward = "x @ (self.a @ self.b).softmax(0) + torch.arange(8).sin()"
    init = "self.a, self.b = nn.Parameter(torch.randn(8, 3)), nn.Parameter(torch.randn(3, 8))"
    bench = Bench(problem(forward, init))
    bench.check(bench.emit("fold_constants"))
    compute = bench.compute("fold_constants")
    assert compute.count("matmul") == 1
    assert "softmax" not in compute and "arange" not in compute


def test_random_numbers_are_no_constants():
    bench = Bench(problem("x + torch.randn(8) + torch.rand_like(self.a)", "self.a = torch.ones(8)"))
    assert "fold_constants" not in bench.steps


@pytest.mark.parametrize(
    ("equation", "a", "b", "folds"),
    [
        ("bi,ij,jk->bk", (8, 16), (16, 3), True),
        ("bi,ij,ij->b", (8, 5), (1, 5), True),
        ("bi, jj, ij -> ib", (5, 5), (8, 5), True),
        ("bi,ij,jk->bk", (8, 1), (1, 8), False),  # The product is larger than its factors.
        ("bi,ij,jk", (8, 16), (16, 3), False),
        ("...i,ij,jk->...k", (8, 16), (16, 3), False),
    ],
)
def test_an_einsums_constant_operands_are_contracted(equation, a, b, folds):
    init = f"self.a, self.b = nn.Parameter(torch.randn{a}), nn.Parameter(torch.randn{b})"
    bench = Bench(problem(f"torch.einsum({equation!r}, x, self.a, self.b)", init))
    assert ("fold_constants" in bench.steps) == folds
    bench.check(bench.emit("fold_constants"))


@pytest.mark.parametrize("seed", range(8))
def test_a_norm_is_folded_into_the_layer_before_it(seed):
    pick, rank = random.Random(seed).choice, seed % 4
    window = pick(
        ["stride=2, padding=1", "dilation=2", "padding='same'", "padding=1, padding_mode='reflect'"]
    )
    bias = pick([True, False])
    conv = f"nn.Conv{rank}d(4, 6, 3, {window}, groups={pick([1, 2])}, bias={bias})"
    layer = conv if rank else f"nn.Linear(4, 6, bias={bias})"
    norm = f"nn.BatchNorm{rank or 1}d(6, eps={pick([1e-5, 0.1])}, affine={pick([True, False])})"
    inputs = f"torch.randn(3, 4, *[6] * {rank})"
    bench = Bench(problem("self.net(x)", f"self.net = nn.Sequential({layer}, {norm}, {norm})", inputs))
    bench.check(bench.emit("fold_norms"))
    compute = bench.compute("fold_norms")
    assert "batch_norm" not in compute and "addcmul" not in compute


@pytest.mark.parametrize(
    ("forward", "layer", "inputs"),
    [
        ("y = self.layer(x)\nself.norm(y) + y", "nn.Conv2d(4, 4, 1)", IMAGE),
        ("self.norm(self.layer(x))", "nn.Linear(4, 4)", "torch.randn(4, 4, 4)"),
        ("self.norm(self.layer(x))", "nn.Conv1d(4, 4, 1)", "torch.randn(4, 4)"),
        ("self.norm(F.linear(x, x))", "None", "torch.randn(4, 4)"),
    ],
    ids=["a second reader", "another dimension", "no batch", "weights from the input"],
)
def test_a_norm_that_no_layer_can_absorb_becomes_a_scale_and_shift(forward, layer, inputs):
    norm = "nn.BatchNorm2d(4)" if inputs == IMAGE else "nn.BatchNorm1d(4)"
    bench = Bench(problem(forward, f"self.layer, self.norm = {layer}, {norm}", inputs))
    bench.check(bench.emit("fold_norms"))
    assert "addcmul" in bench.compute("fold_norms")


def test_a_norm_that_takes_statistics_from_its_batch_stays():
    bench = Bench(problem("self.norm(x)", "self.norm = nn.BatchNorm1d(8, track_running_stats=False)"))
    assert "fold_norms" not in bench.steps


def test_a_shared_layer_is_folded_once_for_each_norm():
    init = "self.fc, self.a, self.b = nn.Linear(8, 8), nn.BatchNorm1d(8), nn.BatchNorm1d(8)"
    bench = Bench(problem("self.fc(self.b(self.fc(self.a(self.fc(x)))))", init))
    bench.check(bench.emit("fold_norms"))


@pytest.mark.parametrize(
    ("conv", "pool", "moves"),
    [
        ("1", "2", True),
        ("1, groups=2, bias=False", "(3, 2), stride=1", True),
        ("1", "4, ceil_mode=True", True),
        ("3", "2", False),
        ("1, stride=2", "2", False),
        ("1, padding=1", "2", False),
        ("1", "2, padding=1", False),
        ("1", "2, divisor_override=3", False),
    ],
)
def test_pooling_moves_ahead_of_a_convolution_that_it_commutes_with(conv, pool, moves):
    bench = Bench(
        problem(f"F.avg_pool2d(self.conv(x), {pool})", f"self.conv = nn.Conv2d(4, 6, {conv})", IMAGE)
    )
    assert ("pool_first" in bench.steps) == moves
    bench.check(bench.emit("pool_first"))
    compute = bench.compute("pool_first")
    assert (compute.index("avg_pool2d") < compute.index("conv2d")) == moves


def test_pooling_stays_where_the_convolution_has_another_reader():
    source = problem("y = self.conv(x)\nF.avg_pool2d(y, 2), y", "self.conv = nn.Conv2d(4, 6, 1)", IMAGE)
    assert "pool_first" not in Bench(source).steps


@pytest.mark.parametrize(
    ("layer", "shape", "merges"),
    [
        ("Conv2d(6, 9, 1, groups=3)", (2, 6, 5, 4), True),
        ("Conv2d(6, 4, 1, stride=2, padding=1, groups=2, bias=False)", (6, 5, 4), True),
        ("Conv1d(6, 6, 1, groups=2, padding='same')", (2, 6, 5), True),
        ("Conv3d(4, 2, 1, groups=2)", (2, 4, 3, 3, 3), True),
        ("Conv2d(6, 9, 3, groups=3)", (2, 6, 5, 4), False),
        ("Conv2d(6, 6, 1, groups=6)", (2, 6, 5, 4), False),
        ("Conv1d(4096, 4096, 1, groups=1024)", (1, 4096, 2), False),
    ],
)
def test_a_grouped_pointwise_convolution_becomes_dense(layer, shape, merges):
    bench = Bench(problem("self.conv(x)", f"self.conv = nn.{layer}", f"torch.randn{shape}"))
    assert ("merge_groups" in bench.steps) == merges
    source = bench.emit("merge_groups")
    bench.check(source)
    assert ("block_diagonal(" in source) == merges


def test_inductor_chooses_no_layout_where_the_ladder_does():
    bench = Bench(problem("self.conv(x)", "self.conv = nn.Conv2d(4, 6, 1, groups=2)", IMAGE))
    assert '"layout_optimization": False' in bench.emit("merge_groups", "inductor")
    assert "layout_optimization" not in bench.emit("merge_groups", "channels_last", "inductor")
    bench.check(bench.emit("merge_groups", "inductor"))


@pytest.mark.parametrize("seed", range(4))
def test_channels_last_keeps_values_and_the_results_layout(seed):
    pick, rank = random.Random(seed).choice, 2 + seed % 2
    init = f"""
        self.a = nn.Conv{rank}d(4, 4, 3, padding=1, groups={pick([1, 2, 4])}, bias={pick([True, False])})
        self.b = nn.ConvTranspose{rank}d(8, {pick([1, 3])}, 2, stride={pick([1, 2])})
    """
    forward = "y = self.b(torch.cat([x, self.a(x.relu()) + x], 1))\ny, y.view(2, -1), x.view(-1)"
    bench = Bench(problem(forward, init, f"torch.randn(2, 4, *[5] * {rank})"))
    model, reference = bench.check(bench.emit("channels_last"))
    assert "channels_last" in bench.compute("channels_last")
    turned = bench.inputs()[0].transpose(-1, -2)
    assert_same(model(turned), reference(turned.contiguous()))


@pytest.mark.parametrize("layer", ["nn.Conv1d(4, 4, 1)", "nn.Conv2d(4, 4, 1)"])
def test_channels_last_needs_a_batch_of_images(layer):
    bench = Bench(problem("self.conv(x)", f"self.conv = {layer}", "torch.randn(4, 4, 4)"))
    assert "channels_last" not in bench.steps


@pytest.mark.parametrize("wrappers", [(), ("inductor",)])
def test_a_norm_that_no_layer_absorbs_keeps_its_float32_constants(wrappers):
    init = "self.norm, self.conv = nn.BatchNorm2d(4, affine=False, eps=1e-12), nn.Conv2d(4, 2, 1, bias=False)"
    bench = Bench(problem("self.conv(self.norm(x))", init, "torch.full((2, 4, 3, 3), 1024.0)"), "fp16")
    model, reference = bench.pair(bench.emit(*bench.rewrites, *wrappers))
    reference.norm.running_mean.fill_(1024.25)  # In 16 bits this is 1024, and the result would be zero.
    reference.norm.running_var.fill_(1)
    model.load_state_dict(reference.state_dict())
    with torch.no_grad():
        assert_same(model(*bench.inputs()), reference(*bench.inputs()), 5e-3)
    assert "channels_last" in bench.compute(*bench.rewrites).split("scale_and_shift")[0]


@pytest.mark.parametrize(("precision", "dtype"), [("fp16", "float16"), ("bf16", "bfloat16")])
def test_half_precision_rounds_products_and_returns_the_references_dtype(precision, dtype):
    init = "self.net = nn.Sequential(nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(80, 3))"
    bench = Bench(problem("self.net(x)", init, IMAGE), precision)
    assert bench.rewrites == ["fold_norms", "half_precision", "channels_last"]
    assert f"x.to(dtype=torch.{dtype})" in bench.compute("half_precision")
    for steps in (["half_precision"], bench.rewrites):
        bench.check(bench.emit(*steps), 0.03)


@pytest.mark.parametrize(
    "forward",
    [
        "(self.fc(x) * 300).pow(2).sum(1)",
        "self.fc(x).masked_fill(x > 1, -1e9).softmax(1)",
        "self.fc(x).masked_fill(x > 1, -(10**9)).softmax(1)",
        "y = self.fc(x).relu() * 0\ny / (y.mean() + 1e-9) + 1",
        "self.fc(self.table((x[:, 0].abs() * 2000 + 2048).long() % 16))",
        "self.fc(self.table((x.chunk(8, 1)[0].abs() * 2000 + 2048).long() % 16))",
    ],
    ids=["squares", "a fill", "an integer fill", "an epsilon", "ids", "ids from a chunk"],
)
def test_half_precision_leaves_delicate_values_wide(forward):
    bench = Bench(problem(forward, "self.fc, self.table = nn.Linear(8, 8), nn.Embedding(16, 8)"), "fp16")
    assert "half_precision" in bench.steps
    bench.check(bench.emit("half_precision"), 0.01)


@pytest.mark.parametrize(
    ("source", "precision"),
    [
        (problem("x @ x.t()"), "native"),
        (problem("x.relu() * 2"), "fp16"),
        (problem("x @ x.t()", inputs="torch.randn(4, 8, dtype=torch.float64)"), "fp16"),
    ],
    ids=["not asked for", "no product", "float64"],
)
def test_half_precision_is_not_offered(source, precision):
    assert Bench(source, precision).steps == ["inductor"]


def test_a_rewrite_that_an_op_refuses_is_left_out_with_a_note():
    bench = Bench(problem("torch.linalg.inv(x @ x.t())"), "fp16")
    assert bench.steps == ["inductor"]
    assert bench.notes[0].startswith("half_precision does not fit this model: ")


def test_a_rewrite_that_fits_only_after_a_dropped_one_changes_nothing(monkeypatch):
    def needs_folded_norms(graph):
        if graph.calls(torch.ops.aten.batch_norm):
            raise RuntimeError
        return True

    monkeypatch.setattr("burnish.rules.rewrites.pool_first", needs_folded_norms)
    bench = Bench(problem("self.norm(x) + torch.ones(8)", "self.norm = nn.BatchNorm1d(8)"))
    assert bench.rewrites == ["fold_constants", "fold_norms", "pool_first"]
    assert bench.emit("fold_constants", "pool_first") == bench.emit("fold_constants")
