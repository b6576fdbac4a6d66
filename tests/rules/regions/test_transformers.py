"""Hugging Face's own classes, with padding on both sides."""

import json

import pytest
import torch

from burnish.core.steps import FUSE_CONVOLUTIONS, MIXED_PRECISION
from tests.graph.bench import fast_path, problem
from tests.rules.regions.hub import MODELS
from tests.rules.regions.lowered import Lowered

LAUNCHES = {
    "distilbert": (17, 0),
    "gpt2": (17, 0),
    "llama": (21, 0),
    "vit": (19, 0),
    "whisper": (17, 0),
    "t5": (17, 4),
    "detr": (63, 14),
}
"""The most Regions, and the most leftovers."""


def lower(name, dtype="float32", **options):
    pytest.importorskip("transformers")
    source = MODELS[name].replace("\n\n    def forward", f".to(torch.{dtype})\n\n    def forward")
    # DETR's unnormalised image features make its attention so sharp that no fixed tolerance fits 16 bits.
    return Lowered(source, "native" if name == "detr" or dtype != "float32" else "fp16", **options)


@pytest.mark.parametrize("name", LAUNCHES)
def test_regions_cover_it_and_the_libraries_run_it(name):
    lowered = lower(name).verify()
    regions, leftovers = LAUNCHES[name]
    assert len(lowered.families) <= regions and lowered.leftovers <= leftovers
    steps = (step for step in lowered.rewrites if step not in (MIXED_PRECISION, FUSE_CONVOLUTIONS))
    lowered.check(lowered.emit(*steps), lowered.tolerance)
    assert ("beside(w.stream0)" in lowered.body()) == (name == "detr")


def test_a_decoder_in_16_bits_needs_no_more():
    lowered = lower("llama", "float16")
    assert (len(lowered.families), lowered.leftovers) == LAUNCHES["llama"]
    lowered.check(lowered.source(), 2e-2)


@pytest.mark.gpu
@pytest.mark.parametrize("name", MODELS)
def test_any_candidates_give_the_references_answer(name):
    lowered = lower(name, device="cuda")
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        for seed in (1, 2):
            model, _ = lowered.check(lowered.source("cuda_graph", seed=seed), 2e-2)
            assert "without_copies" in fast_path(model).__qualname__


ATTEND = """
def attend(q, k, mask=None, **options):
    return F.scaled_dot_product_attention(q, k, k, mask, **options)


def turned(x, first, second, dim=-1):
    return x * x[0].cos() + torch.cat([-x[..., first], x[..., second]], dim) * x[1].sin()
"""


def test_what_only_looks_like_a_decoders_attention_is_still_right():
    forward = """
        i, j = torch.arange(6)[:, None], torch.arange(6)
        a = attend(q, k[:, None].expand(2, 2, 2, 6, 8).reshape(2, 4, 6, 8))
        b = attend(q, k, (j <= i) & (j > i - 3) & (ids > 0), enable_gqa=True)
        c = attend(q, k, j < i, enable_gqa=True), attend(q[:, :2], k, (ids > 0) | (j <= i))
        d = turned(q, slice(4), slice(4, 8)), turned(q, slice(3, 8), slice(3))
        a, b, c, d, attend(q[:, :2, :3], cache := k.transpose(0, 1).relu()), cache.half()
    """
    inputs = "torch.randn(2, 4, 6, 8), torch.randn(2, 2, 6, 8), torch.randint(3, (2, 1, 1, 6))"
    lowered = Lowered(problem(forward, inputs=inputs, args="q, k, ids", top=ATTEND)).verify()
    assert lowered.families.count("flash_attention") == 5
    assert "rotary" not in lowered.families and "keep_k" not in lowered.body()


@pytest.mark.parametrize(("rows", "promising"), [(1, True), (2048, False)])
def test_leftovers_weigh_by_their_bytes(rows, promising):
    forward = f"y = x[:{rows}].flip(1).sin().cos().cumsum(0).flip(1)\nself.net(x) + y"
    init = "self.net = nn.Sequential(*[nn.Linear(1024, 1024), nn.ReLU()] * 4)"
    lowered = Lowered(problem(forward, init, "torch.randn(2048, 1024)"))
    assert lowered.leftovers == 5
    assert lowered.workshop._whole.lower(lowered.plan).is_promising == promising


HEAD = problem(
    "self.head(F.gelu(self.up(self.norm(x))))",
    "self.norm, self.up, self.head = nn.LayerNorm(1024), nn.Linear(1024, 1024), nn.Linear(1024, 1027)",
    "torch.randn(2, 520, 1024)",
)


def test_large_layers_that_cublas_cannot_finish_have_further_candidates():
    _, up, head = Lowered(HEAD, "fp16").regions
    assert ["".join(region.candidates).count("large_linear") for region in (up, head)] == [2, 2]
    assert json.loads(head.candidates[0])["ragged"] == 3


@pytest.mark.gpu
@pytest.mark.parametrize("index", range(3))
def test_those_candidates_write_into_each_calls_own_result(index):
    lowered = Lowered(HEAD, "fp16", device="cuda")
    choices = {region.fingerprint: index for region in lowered.regions}
    model, _ = lowered.check(lowered.workshop.emit([*lowered.plan, "cuda_graph"], choices), lowered.tolerance)
    assert "without_copies" in fast_path(model).__qualname__
