import random

import pytest
import torch

from tests.graph.bench import assert_same, problem
from tests.rules.regions.lowered import Lowered

ACTIVATIONS = [
    *("torch.relu({})", "F.relu6({})", "F.silu({})", "F.gelu({})", "torch.tanh({})", "F.leaky_relu({}, 0.2)"),
    *("F.hardswish({})", "1 - torch.sigmoid({})", "({}).clamp(max=0.5) / 3", "-F.mish({})", "{}"),
]
PRECISIONS = ["native", "fp16", "bf16"]


def random_network(seed):
    """Convolutions, norms, pooling, residuals and concatenations of random sizes and ranks."""
    rng = random.Random(seed)
    dims, channels = rng.choice([1, 2, 2, 2, 3]), rng.choice([3, 6, 12])
    shape = [rng.choice([1, 3]), channels, *(rng.randint(11, 16) for _ in range(dims))]
    inputs = rng.choice(["torch.randn({})", "torch.randn({}).mT.contiguous().mT"]).format(shape)
    init, lines = [], []

    def layer(text):
        init.append(f"self.m{len(init)} = nn.{text}")
        return f"self.m{len(init) - 1}"

    def conv(outputs, stride=1):
        taps, gap = rng.choice([1, 3, 5]), rng.choice([1, 1, 2])
        groups = rng.choice([g for g in (1, 1, 3, channels) if channels % g == outputs % g == 0])
        sizes = f"{channels}, {outputs}, {taps}, {stride}, {gap * (taps // 2)}, {gap}, {groups}"
        return layer(f"Conv{dims}d({sizes}, {rng.random() < 0.5})")

    def act(text):
        return rng.choice(ACTIVATIONS).format(text)

    for kind in rng.choices(["plain", "norm first", "residual", "cat", "gate", "pool"], k=6):
        outputs = rng.choice([6, 9, channels])
        if kind == "plain":
            norm = layer(f"BatchNorm{dims}d({outputs})")
            lines.append("x = " + act(f"{norm}({conv(outputs, rng.choice([1, 2]))}(x))"))
        elif kind == "norm first":
            norm = layer(f"BatchNorm{dims}d({channels})")
            lines.append(f"x = {conv(outputs)}({act(norm + '(x)')})")
        elif kind == "residual":
            lines.append("x = " + act(f"({act(conv(outputs) + '(x)')}) + {conv(outputs)}(x)"))
        elif kind == "cat":
            lines.append(f"x = torch.cat([{act(conv(outputs) + '(x)')}, x, {conv(6)}(x)], 1)")
            outputs += channels + 6
        elif kind == "gate":
            squeezed = f"x.mean({list(range(2, dims + 2))}, keepdim=True)"
            lines.append(f"x = {conv(outputs)}(x * torch.sigmoid({conv(channels)}({squeezed})))")
        else:
            window = rng.choice(["2", "3, 1, 1", "3, 2, 1"])
            pool = f"F.{rng.choice(['max', 'avg'])}_pool{dims}d({act(conv(outputs) + '(x)')}, {window})"
            lines.append(f"x = {pool} if min(x.shape[2:]) > 2 else {conv(outputs)}(x)")
        channels = outputs
    return problem(
        "\n".join([*lines, rng.choice(["x", "x.flatten(1)", "x.mT, x.mean(1)"])]), "\n".join(init), inputs
    )


@pytest.mark.parametrize("seed", range(12))
def test_a_random_network_is_the_same_in_regions(seed):
    lowered = Lowered(random_network(seed), PRECISIONS[seed % 2]).verify()
    assert lowered.leftovers == 0


BLOCK = problem(
    """
    q, k, v = self.qkv(self.first(x)).view(2, 20, 3, 2, 8).permute(2, 0, 3, 1, 4)
    x = x + self.out(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
    x + self.down(F.gelu(self.up(self.second(x))))
    """,
    """
    self.first, self.second, self.qkv = nn.LayerNorm(16), nn.LayerNorm(16), nn.Linear(16, 48)
    self.out, self.up, self.down = nn.Linear(16, 16), nn.Linear(16, 24), nn.Linear(24, 16)
    """,
    "torch.randn(2, 20, 16)",
)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_transformer_block_has_no_pass_that_only_moves_data(precision):
    lowered = Lowered(BLOCK, precision).verify()
    assert lowered.families == [
        "layer_norm",
        "matmul",
        "flash_attention",
        "matmul",
        "layer_norm",
        "matmul",
        "matmul",
    ]
    assert "keep=" in lowered.body()


def test_a_program_runs_its_pasted_kernels_without_burnish():
    lowered = Lowered(BLOCK, "fp16", interpreted=True)
    assert "burnish." not in lowered.source()
    lowered.check(lowered.source(), lowered.tolerance)


def test_a_convolution_takes_its_cast_norm_activation_and_pooling():
    source = problem(
        "self.fc(F.max_pool2d(F.relu(self.conv(F.relu(self.norm(x)))), 2).flatten(1))",
        "self.norm, self.conv, self.fc = nn.BatchNorm2d(3), nn.Conv2d(3, 5, 3), nn.Linear(45, 4)",
        "torch.randn(2, 3, 9, 8)",
    )
    lowered = Lowered(source, "fp16", interpreted=True)
    assert lowered.families == ["convolution", "small_linear"]
    lowered.check(lowered.source(), lowered.tolerance)


@pytest.mark.parametrize(
    ("call", "family"),
    [
        ("avg_pool2d(x, (5, 6))", "mean"),
        ("max_pool2d(x, (5, 6))", "pooling"),
        ("avg_pool2d(x, (5, 6), 1, 1)", "pooling"),
        ("avg_pool2d(x, 5)", "pooling"),
    ],
)
def test_average_pooling_over_a_whole_image_is_a_mean(call, family):
    assert Lowered(problem(f"F.{call}", inputs="torch.randn(2, 3, 5, 6)")).verify().families == [family]


def test_small_layers_are_chained_in_pairs():
    layers = "nn.Sequential(nn.Linear(8, 9), nn.ReLU(), nn.Linear(9, 7), nn.Tanh(), nn.Linear(7, 3))"
    assert Lowered(problem("self.net(x)", f"self.net = {layers}")).verify().families == ["small_linear"] * 2


@pytest.mark.parametrize(
    "forward",
    [
        "torch.einsum('bik,bjk->jbi', x, x + 1)",
        "torch.einsum('hk,bik->bhi', self.w, x) * 2",
        "x @ self.w.T",
        "self.w @ x.mT",
        "x[0, 0] @ x.mT",
    ],
)
def test_contractions_become_matmul(forward):
    source = problem(forward, "self.w = nn.Parameter(torch.randn(5, 6))", "torch.randn(2, 19, 6)")
    assert "matmul" in Lowered(source, "fp16").verify().families


@pytest.mark.parametrize(
    "forward",
    [
        "torch.einsum('bii->b', x[:, :6])",
        "torch.einsum('bik,bjk->bi', x, x)",
        "torch.einsum(',bij->bij', x[0, 0, 0], x)",
        "x @ x[:1].mT",
        "x.double() @ x.double().mT",
        "x.long() + 1",
        "F.conv1d(x[0], x[:, :, :3])",
        "F.avg_pool2d(x[None], 2, divisor_override=3)",
        "F.adaptive_avg_pool2d(x[None], 2)",
        "torch.add(x, x.flip(0), alpha=2)",
        "torch.div(x, 0.3, rounding_mode='floor')",
        "x * x",
        "x[:0] + 1",
    ],
)
def test_what_no_kernel_computes_is_left_to_pytorch(forward):
    lowered = Lowered(problem(forward, inputs="torch.randn(2, 19, 6)")).verify()
    assert set(lowered.families) <= {"elementwise"}
    assert lowered.leftovers > 0 or "[:0]" in forward


def test_a_value_with_two_readers_stays_whole():
    source = problem("y = self.fc(x)\ntorch.relu(y), y", "self.fc = nn.Linear(8, 5)")
    assert Lowered(source).verify().families == ["small_linear", "elementwise"]


def test_an_operand_that_varies_by_pixel_is_no_prologue_of_a_padded_window():
    source = problem(
        "self.conv(x + self.map)",
        "self.conv, self.map = nn.Conv2d(2, 3, 3, padding=1), nn.Parameter(torch.randn(5, 5))",
        "torch.randn(2, 2, 5, 5)",
    )
    assert Lowered(source).verify().families == ["elementwise", "convolution"]


def test_kernels_that_cannot_launch_leave_the_answer_to_the_reference():
    lowered = Lowered(problem("self.fc(x)", "self.fc = nn.Linear(8, 5)"), interpreted=True)
    model, reference = lowered.pair(lowered.source().replace("tile=[8, 4]", "tile=[7, 4]"))
    with pytest.warns(UserWarning, match="cannot run here"), torch.no_grad():
        assert_same(model(*lowered.inputs()), reference(*lowered.inputs()))
