import torch

from burnish.judge.trials import _Bench
from tests.graph.bench import problem
from tests.rules.regions.lowered import Lowered

SOURCE = problem(
    "x = self.table(ids)\nF.scaled_dot_product_attention(x, x, x, ids.bool()[:, None]), x",
    "self.table = nn.Embedding(7, 16)",
    "torch.randint(7, (2, 5))",
    "ids",
)


def test_ids_and_masks_are_drawn_valid(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    regions = Lowered(SOURCE, "fp16", device=device).regions
    assert [region.family for region in regions] == ["embedding", "flash_attention"]
    assert "keep_k" in regions[1].arguments and "int64" in regions[1].arguments
    for region in regions:
        bench = _Bench(region, torch.device(device))
        bench.check()
        assert bench.faults == {}


def test_a_divisor_is_drawn_away_from_zero(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = problem("x / y", inputs="torch.randn(64, 64), torch.rand(64, 64) + 1", args="x, y")
    (region,) = Lowered(source).regions
    divisor = next(
        step[1] for step in _Bench(region, torch.device("cpu"))._given["after"] if step[0] == "div"
    )
    assert divisor.min() >= 0.5
    assert divisor.max() > 2
