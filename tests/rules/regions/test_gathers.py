import json
import random

import pytest

from burnish.core.plain import to_plain
from burnish.judge.trials import Trials
from tests.graph.bench import problem
from tests.rules.regions.lowered import Lowered

WINDOWS = """
def split(x):
    return x.unflatten(2, (-1, 3)).unflatten(1, (-1, 3)).transpose(2, 3).reshape(-1, 9, 16)


def join(x, side):
    return x.view(2, side // 3, side // 3, 3, 3, 16).transpose(2, 3).reshape(2, side, side, 16)


def heads(x):
    return x.unflatten(-1, (-1, 8)).transpose(1, 2)
"""
LAYERS = """
self.a, self.b, self.wide = nn.LayerNorm(16), nn.LayerNorm(16), nn.LayerNorm(64)
self.f, self.qkv, self.mix = nn.Linear(16, 16), nn.Linear(16, 48), nn.Conv1d(18, 18, 1, groups=2)
self.gain, self.table = nn.Parameter(torch.ones(2, 1, 1)), nn.Parameter(torch.randn(2, 9, 9))
self.register_buffer("mask", torch.randint(2, (4, 1, 9, 9)) * -50.0)
"""
MIXING = """
y = self.mix(heads(split(F.pad(self.a(x), (0, 0, 1, 2, 1, 2)))).flatten(1, 2))
x = x + join(y.view(-1, 2, 9, 8).transpose(1, 2).flatten(2), 9)[:, 1:7, 1:7]
x + self.f(self.b(x))
"""
COSINE = """
x = self.a(x)
q, k, v = heads(self.qkv(split(x.roll((-1, -1), (1, 2))))).chunk(3, 1)
scores = F.normalize(q, dim=-1) @ F.normalize(k, dim=-1).mT * self.gain.exp() + self.table
weights = (scores.view(2, 4, 2, 9, 9) + self.mask).flatten(0, 1).softmax(-1)
x + self.b(join(self.f((weights @ v).transpose(1, 2).flatten(2)), 6).roll((1, 1), (1, 2)))
"""


def lower(forward, precision="native", **options):
    return Lowered(problem(forward, LAYERS, "torch.randn(2, 6, 6, 16)", top=WINDOWS), precision, **options)


@pytest.mark.parametrize("precision", ["native", "fp16"])
@pytest.mark.parametrize(
    ("forward", "families"),
    [
        (MIXING, "layer_norm matmul layer_norm matmul"),
        (COSINE, "layer_norm matmul flash_attention matmul layer_norm"),
    ],
    ids=["mixing", "cosine"],
)
def test_a_block_of_shifted_windows_has_no_pass_that_only_moves_data(forward, families, precision):
    lowered = lower(forward, precision).verify()
    assert (lowered.families, lowered.leftovers) == (families.split(), 0)
    lowered.interpreted = True
    lowered.check(lowered.source(), lowered.tolerance)


@pytest.mark.parametrize("forward", [MIXING, COSINE], ids=["mixing", "cosine"])
def test_every_candidate_passes_a_trial_on_drawn_ids(forward):
    trials = Trials()
    trials.load("cpu")
    trials.prepare(
        [to_plain(region) for region in lower(forward, "fp16").regions if region.family != "matmul"]
    )
    assert not any(bench.faults for bench in trials._benches)


@pytest.mark.parametrize(
    ("forward", "families"),
    [
        ("self.wide(torch.cat([x[:, i::2, j::2] for i in (1, 0) for j in (0, 1)], -1))", "layer_norm"),
        ("self.wide(x.view(2, 3, 2, 3, 2, 16).transpose(2, 3).flatten(3))", "layer_norm"),
        ("self.a(x.roll(1, 1)).flip(2)", "layer_norm"),
        ("self.a((x + x.roll(1, 2)).flatten(1, 2))", "layer_norm"),
        ("self.a(F.pad(x, (0, 0, 1, 0)))", "layer_norm"),
        ("self.a(x)[:, :2].roll(1, 2)", "layer_norm"),
        ("F.pad(x.roll(2, 1), (0, 0, -1, 2)).relu()", "embedding"),
        ("(y := self.a(x))[:, :2].roll(1, 2), y", "layer_norm embedding"),
        ("self.a(y := x.roll(1, 1)), y", "embedding layer_norm"),
        ("self.f(self.a(x).transpose(0, 1).flatten(0, 1))", "layer_norm matmul"),
    ],
)
def test_a_norm_takes_what_gathers_it_can(forward, families):
    lowered = lower(forward).verify()
    assert (lowered.families, lowered.leftovers) == (families.split(), 0)


@pytest.mark.parametrize(
    "forward",
    [
        "x.roll(1, -1), x.roll(5), x.flip(1, 3), x[..., :4].roll(1, 1)",
        "F.pad(x, (1, 0)), F.pad(x, (0, 0, 1, 1), value=2.0), F.pad(x, (0, 0, 1, 1), mode='reflect')",
        "F.max_pool2d(F.pad(x, (0, 0, 1, 0)), 2), F.avg_pool2d(x, 2).roll(1, 1)",
        "self.f(split(x)), self.a(x.transpose(1, 2)), self.b(x)[:, ::2], x.long().roll(1, 1)",
    ],
)
def test_other_moves_are_no_gather(forward):
    assert (
        "arange" not in lower(forward).verify().source().partition("def prepare(")[2].partition("return w")[0]
    )


@pytest.mark.parametrize("seed", range(8))
def test_random_moves_are_the_same_in_regions(seed):
    rng = random.Random(seed)
    moves = [
        *("x.roll(2, 1)", "x.flip(0, 2)", "F.pad(x, (0, 0, 1, 2))", "x[:, :, 1:]", "x.transpose(1, 2)"),
        *("torch.cat([x[:, 2:], x], 1)", "x.transpose(1, 2).reshape(x.shape)", "x + x.roll(1, 2)"),
        *("self.a(x)", "self.b(x)", "self.f(x)", "self.a(x + self.f(x))", "x + self.b(x).flip(1)"),
    ]
    lines = [f"x = y{i} = {move}" for i, move in enumerate(rng.choices(moves, k=8))]
    lowered = lower("\n".join([*lines, f"x, y{rng.randrange(7)}"]), ["native", "fp16"][seed % 2])
    assert lowered.verify().leftovers == 0


def test_a_long_loop_of_moves_is_lowered():
    loop = "for _ in range(24):\n    y = torch.cat([y[:, 1:], y[:, :1]], 1)"
    assert lower(f"y = self.f(x)\n{loop}\ny").verify().families[0] == "matmul"


def test_all_images_share_one_aligned_bias_that_no_library_is_given():
    region = lower(COSINE).regions[2]
    assert json.loads(region.arguments)["bias"]["shape"] == [4, 2, 9, 16]
    assert "library" not in "".join(region.candidates)


@pytest.mark.parametrize(
    ("q", "k", "is_cosine"),
    [
        ("x / x.norm(dim=-1, keepdim=True)", "F.normalize(y, dim=3, eps=4.0)", True),
        ("F.normalize(x, dim=-1) * y[..., :1]", "F.normalize(y, dim=-1)", True),
        ("F.normalize(x, dim=-1)", "y", False),
        ("F.normalize(x, dim=2)", "F.normalize(y, dim=-1)", False),
        ("F.normalize(x, p=1, dim=-1)", "F.normalize(y, dim=-1)", False),
        ("x / y.norm(dim=-1, keepdim=True)", "F.normalize(y, dim=-1)", False),
        ("F.normalize(x, dim=-1) * self.a.bias", "F.normalize(y, dim=-1)", False),
    ],
)
def test_only_lengths_of_whole_heads_make_cosine_scores(q, k, is_cosine):
    lowered = lower(f"y = self.f(x)\nF.scaled_dot_product_attention({q}, {k}, x, scale=3.0)").verify()
    assert ("cosine=" in lowered.body()) == is_cosine


@pytest.mark.parametrize("name", ["Swin", "Swinv2"])
def test_hugging_faces_swin_takes_seven_launches_a_block(name):
    pytest.importorskip("transformers")
    sizes = "image_size=48, embed_dim=16, depths=[2, 1], num_heads=[2, 2], window_size=3"
    net = f"self.net = hf.{name}ForImageClassification(hf.{name}Config({sizes}))"
    source = problem("self.net(x).logits", net, "torch.randn(2, 3, 48, 48)", top="import transformers as hf")
    lowered = Lowered(source, "fp16").verify()
    assert (len(lowered.families), lowered.leftovers) == (3 * 7 + 7, 0)
