import random

import pytest

from tests.graph.bench import problem
from tests.rules.regions.lowered import Lowered

LAYERS = "self.a, self.b, self.c = (nn.Conv2d(n, 4, 3, padding=1) for n in (4, 8, 12))"
IMAGE = "torch.randn(2, 4, 5, 6)"


@pytest.mark.parametrize("seed", range(10))
def test_random_concatenations_are_the_same_in_place(seed):
    """Parts repeat, nest, have other readers, and are inputs, constants, views or results."""
    rng = random.Random(seed)
    dim, names = rng.choice([0, 1, -1]), ["x", "self.k", "y", "z", "x.flip(0)", "z.mT.mT"]
    lines = ["y, z = torch.relu(self.a(x)), F.max_pool2d(x, 3, 1, 1)"]
    for index in range(3):
        lines.append(f"c{index} = torch.cat([{', '.join(rng.choices(names, k=rng.randint(2, 4)))}], {dim})")
        names += [f"c{index}", f"torch.tanh(c{index})"]
    results = ["c2", *rng.sample(["y", "c0", "c1 * 2", "c0.mean(2)", "torch.cat([c1, c1], 2)"], 2)]
    init = f"{LAYERS}\nself.k = nn.Parameter({IMAGE})"
    source = problem("\n".join([*lines, ", ".join(results)]), init, IMAGE)
    assert "torch.cat" not in Lowered(source, rng.choice(["native", "fp16"])).verify().body()


@pytest.mark.parametrize("last", ["[x, a, b]", "[y, b]"], ids=["listed", "nested"])
def test_a_dense_block_copies_only_its_input(last):
    forward = f"""
        a = self.a(torch.relu(x))
        y = torch.cat([x, a], 1)
        b = self.b(torch.relu(y))
        self.c(torch.relu(torch.cat({last}, 1)))
    """
    lowered = Lowered(problem(forward, LAYERS, IMAGE), "fp16").verify()
    assert sorted(lowered.families) == ["convolution"] * 3 + ["elementwise"]
    assert "[360, 1, 72, 12]" in lowered.body()  # One channels-last buffer.


def test_parts_are_written_straight_into_a_float32_result():
    source = problem("torch.cat([self.a(x), F.avg_pool2d(x, 3, 1, 1)], 1)", LAYERS, IMAGE)
    lowered = Lowered(source, "fp16").verify()
    assert lowered.families == ["convolution", "pooling"]
    assert "out[0][:, 4:8]" in lowered.body()


@pytest.mark.parametrize("forward", ["torch.cat([x.long(), x.long()])", "torch.cat([x, x.double()])"])
def test_other_dtypes_are_concatenated_by_pytorch(forward):
    assert "torch.cat" in Lowered(problem(forward)).verify().body()
