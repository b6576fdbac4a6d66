import pytest

from burnish.core.program import Program
from tests.graph.bench import Bench, problem

LAYERS = [
    "LSTM(8, 16, 2, batch_first=True)",
    "LSTM(8, 16, proj_size=4, bias=False)",
    "GRU(8, 16, 2, bidirectional=True)",
    "RNN(8, 16, nonlinearity='relu')",
]


@pytest.mark.filterwarnings("error:RNN module weights are not part of single contiguous chunk")
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("layer", LAYERS)
def test_a_recurrent_layer_runs_in_16_bits(layer, device):
    bench = Bench(
        problem("self.net(x)", f"self.net = nn.{layer}", "torch.randn(4, 5, 8)"), "fp16", device=device
    )
    assert "half_precision" in bench.steps, bench.notes
    assert "in_one_block" in bench.emit("half_precision")
    assert not Program(bench.emit("half_precision")).needs_compiler
    bench.check(bench.emit("half_precision", *["cuda_graph"] * (device == "cuda")), 1e-2)
