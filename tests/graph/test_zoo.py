"""Ordinary models are captured and come out right, or get a note. None ends the rules' worker."""

import gc

import pytest
import torch

from tests.graph.bench import Bench, assert_same, problem

FC = "self.fc = nn.Linear(8, 8)"
CONV = "self.conv = nn.Conv2d(4, 4, 3, padding=1)"
IMAGE, SEQUENCE = "torch.randn(2, 4, 6, 6)", "torch.randn(2, 3, 8)"

CAPTURED = {
    "embedding": problem(
        "self.fc(self.table(x) + self.places(torch.arange(5))).mean(1)",
        f"{FC}; self.table = nn.Embedding(20, 8); self.places = nn.Embedding(5, 8)",
        "torch.randint(20, (2, 5))",
    ),
    "lstm": problem("self.rnn(self.fc(x))", f"{FC}; self.rnn = nn.LSTM(8, 4, batch_first=True)", SEQUENCE),
    "gru": problem("self.rnn(x)", "self.rnn = nn.GRU(8, 4, bidirectional=True)", SEQUENCE),
    "encoder layer": problem(
        "self.layer(x)", "self.layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)", SEQUENCE
    ),
    "attention and its weights": problem("self.a(x, x, x)", "self.a = nn.MultiheadAttention(8, 2)", SEQUENCE),
    "attention and None": problem(
        "self.a(x, x, x, need_weights=False)", "self.a = nn.MultiheadAttention(8, 2)", SEQUENCE
    ),
    "resampling": problem(
        """
        y = self.conv(x)
        a, b = F.interpolate(y, scale_factor=2), F.interpolate(y, size=(5, 7), mode="bilinear")
        a, b, F.pixel_shuffle(y, 2), F.pad(y, (1, 1, 2, 0), mode="reflect"), F.max_pool2d(y, 2), y.flip(2)
        """,
        CONV,
        IMAGE,
    ),
    "norms": problem(
        "[norm(self.conv(x)).view(2, -1) for norm in self.norms]",
        f"""
        {CONV}
        self.norms = nn.ModuleList([nn.GroupNorm(2, 4), nn.InstanceNorm2d(4, affine=True), nn.LayerNorm(6)])
        self.norms.extend([nn.BatchNorm2d(4, track_running_stats=False), nn.RMSNorm(6, 1e-5), nn.PReLU(4)])
        """,
        IMAGE,
    ),
    "ranks": problem("y = self.fc(x)\n(*y.topk(2), y.argmax(1), *y.max(0), y.sort().values)", FC),
    "in place": problem(
        "y = self.fc(x)\ny[:, :2] = 0\ny[1] += x[0]\ny.mul_(2).t().add_(1)\nF.relu(y, inplace=True)", FC
    ),
    "arithmetic": problem(
        """
        y = self.fc(x)
        a = torch.add(1 - y, x, alpha=2) / 2 + 2**y - (-y) ** 2 + y.clamp(max=0.5) + torch.where(x > 0, y, 0)
        a[1:, ::2], a[..., -3:].sum(), a.sum(0, keepdim=True), torch.cat(a.chunk(2, 1)), F.gelu(a).std(1)
        """,
        FC,
    ),
    "structured result": problem(
        'y = self.fc(x)\n{"class": y, "a {b}": [y + 1, (None, 3)], 2: (y * 2,)}',
        FC,
    ),
    "nested inputs": problem(
        'self.fc(x[0]) * x[1] + extra["a b"][0]',
        FC,
        '[torch.randn(4, 8), torch.randn(8)], {"a b": (torch.randn(4, 1),)}',
        "x, extra",
    ),
    "scalar inputs": problem(
        'self.fc(x)[:n] * scale if flag and mode == "a" and nothing is None else x',
        FC,
        'torch.randn(4, 8), 2, 0.5, True, "a", None',
        "x, n, scale, flag, mode, nothing",
    ),
    "constants": problem(
        "self.fc(x) * self.plain + self.quiet + torch.tensor([1.0, 2.0]).repeat(4) + SHIFT",
        f'{FC}; self.plain = torch.randn(8); self.register_buffer("quiet", torch.randn(8), persistent=False)',
        top="SHIFT = torch.arange(8.0)",
    ),
    "tensors in containers": problem(
        'self.fc(x) * self.scales[1] + (x @ self.tables["big"]).mean()',
        f'{FC}; self.scales = [torch.randn(8), torch.randn(8)]; self.tables = {{"big": torch.randn(8, 64)}}',
    ),
    "tied weights": problem(
        "self.other(self.fc(x))", f"{FC}; self.other = nn.Linear(8, 8); self.other.weight = self.fc.weight"
    ),
    "weight norm": problem("self.fc(x)", "self.fc = nn.utils.parametrizations.weight_norm(nn.Linear(8, 8))"),
    "modes inside": problem(
        "with torch.no_grad():\n    y = self.fc(x)\nF.dropout(y, 0.5, self.training)", FC
    ),
    "strided result": problem("y = self.fc(x)\ny[:, 0].contiguous(), y.sum().expand(3).clone()", FC),
    "no parameters": problem("x @ x.t() + torch.eye(4)"),
    "no inputs": problem("self.fc(self.fc.weight)", FC, "", ""),
}
UNCAPTURED = {
    "control flow": problem("self.fc(x) if x.sum() > 0 else x * 2", FC),
    "shape from data": problem("self.fc(x)[x > 0].sum()", FC),
    "number from data": problem("self.fc(x) * x.max().item()", FC),
    "number from a buffer": problem(
        "self.fc(x) * float(self.gain)", f'{FC}; self.register_buffer("gain", torch.ones(()))'
    ),
    "changed input": problem("self.fc(x.relu_())", FC),
    "strides": problem("self.fc(x).as_strided((2, 2), (1, 3))", FC),
}
EITHER = {
    "numpy": problem("self.fc(torch.from_numpy(x.numpy() * 2))", FC),
    "number from an attribute": problem(
        "self.fc(x) * self.gain.item()", f"{FC}; self.gain = torch.tensor(2.0)"
    ),
    "complex": problem("torch.view_as_complex(self.conv(x).view(2, 4, 6, 3, 2)).abs()", CONV, IMAGE),
    "complex of a copy": problem("torch.view_as_complex(self.fc(x)[:2].t().contiguous()).abs()", FC),
    "fourier": problem("torch.fft.rfft(self.fc(x)).abs()", FC),
    "named result": problem("self.fc(x).max(1)", FC),
    "branches": problem("torch.cond(x.sum() > 0, torch.sin, torch.cos, (self.fc(x),))", FC),
    "device input": problem("self.fc(x).to(to)", FC, 'torch.randn(4, 8), torch.device("cpu")', "x, to"),
}


def check_every_step(bench):
    # With no rewrite to apply, naming one still gives the captured graph.
    exact = [step for step in bench.rewrites if step != "half_precision"] or ["fold_constants"]
    bench.check(bench.emit(*exact))
    for step in bench.steps:
        compile(bench.emit(step), "model.py", "exec")
    if "half_precision" in bench.steps:
        model, reference = bench.pair(bench.emit(*bench.rewrites))
        with torch.no_grad():
            assert_same(model(*bench.inputs()), reference(*bench.inputs()), 0.02)


@pytest.mark.parametrize("name", CAPTURED)
def test_an_ordinary_model_is_captured_and_right(name):
    bench = Bench(CAPTURED[name], "fp16")
    assert bench.notes == []
    check_every_step(bench)


@pytest.mark.parametrize("name", UNCAPTURED)
def test_what_has_no_faithful_graph_gets_the_wrappers_and_a_note(name):
    bench = Bench(UNCAPTURED[name], "bf16")
    assert {"autocast", "inductor"} <= set(bench.steps)
    assert "could not be captured" in bench.notes[0]
    bench.check(bench.emit())
    bench.check(bench.emit("whole_model", "autocast"), 0.1)


@pytest.mark.parametrize("name", EITHER)
def test_an_unusual_model_is_right_whether_or_not_it_is_captured(name):
    bench = Bench(EITHER[name])
    bench.check(bench.emit(*bench.rewrites, "fold_constants"))


def test_an_input_that_no_guard_can_recognise_leaves_no_steps():
    bench = Bench(problem("x * y.real", inputs="torch.randn(4, 8), 2j", args="x, y"))
    assert bench.steps == []
    assert "it takes a complex" in bench.notes[0]


def test_results_share_no_memory_with_inputs_weights_or_each_other():
    forward = "y = x + 1\nx.clone(), x.to(x.dtype, copy=True), self.fc.weight, self.fc.bias * 2, y, y.clone()"
    bench = Bench(problem(forward, FC))
    model, reference = bench.check(bench.emit("fold_constants"))
    (x,) = bench.inputs()
    results = model(x)
    assert len({item.data_ptr() for item in (x, *results)}) == len(results) + 1
    for item in results:
        item.zero_()
    assert_same(model(x), reference(*bench.inputs()))


@pytest.mark.parametrize(
    "init", ["self.hidden = torch.zeros(4, 8)", 'self.register_buffer("hidden", torch.zeros(4, 8))']
)
@pytest.mark.parametrize("start", ["torch.randn(4, 8)", "torch.randn(8)"])
def test_state_that_a_call_overwrites_is_kept(init, start):
    forward = """
        if start is not None:
            self.hidden.copy_(start)
        self.hidden = torch.tanh(self.fc(x + self.hidden))
        self.hidden * 2
    """
    source = problem(forward, f"{FC}; {init}", f"torch.randn(4, 8), {start}", "x, start=None")
    bench = Bench(source, state=("hidden",))
    assert bench.notes == []
    model, reference = bench.check(bench.emit())
    assert_same(model.hidden, reference.hidden)
    x = bench.inputs()[0]
    assert_same(model(x), reference(x))
    for one in (model, reference):
        one.fc.train()
    model.refresh()
    assert_same([model(*bench.inputs()), model.hidden], [reference(*bench.inputs()), reference.hidden])


@pytest.mark.parametrize(
    ("init", "update"),
    [
        ("self.seen = torch.zeros(())", "self.seen = self.seen + 1"),
        ('self.register_buffer("seen", torch.zeros((), dtype=torch.long))', "self.seen += 1"),
        ("self.seen = 0", "self.seen += 1"),
    ],
)
def test_state_that_a_call_builds_on_is_left_to_the_reference(init, update):
    bench = Bench(problem(f"{update}\nself.fc(x)", f"{FC}; {init}"), "fp16", state=("seen",))
    assert bench.steps == ["inductor"]
    model, _ = bench.check(bench.emit())
    assert model.seen == 2


def test_inputs_are_drawn_in_the_default_dtype_that_the_constructor_sets():
    source = problem("self.fc(x.bfloat16())", f"torch.set_default_dtype(torch.bfloat16); {FC}")
    try:
        bench = Bench(source)
        bench.check(bench.emit("fold_constants"))
    finally:
        torch.set_default_dtype(torch.float32)


def test_pairs_become_complex_numbers_in_float32():
    forward = "torch.view_as_real(torch.view_as_complex(self.fc(x).reshape(4, 4, 2)).square())"
    bench = Bench(problem(forward, FC), "bf16")
    assert bench.notes == []
    bench.check(bench.emit("half_precision"), 2e-2)


def test_attention_whose_batches_broadcast_is_given_whole_ones():
    forward = "F.scaled_dot_product_attention(self.fc(x[:, :1]), x, x[0])"
    bench = Bench(problem(forward, FC, "torch.randn(2, 3, 5, 8)"), "fp16")
    assert bench.compute("half_precision").count(".expand([2, 3, 5, 8])") == 2
    bench.check(bench.emit("half_precision"), 1e-2)


def test_the_captured_instance_is_freed():
    top = "import weakref\nALIVE = weakref.WeakSet()"
    gc.disable()
    try:
        bench = Bench(problem("self.fc(x)", f"{FC}; ALIVE.add(self)", top=top))
        assert not bench.workshop._reference.scope["ALIVE"]
    finally:
        gc.enable()


def test_a_large_constant_that_repeats_is_not_copied_out_in_16_bits(monkeypatch):
    monkeypatch.setattr("burnish.rules.half_precision._LARGE", 16)
    forward = "F.scaled_dot_product_attention(self.fc(x), x, x, self.bias.expand(2, 3, 3))"
    bench = Bench(problem(forward, f"{FC}; self.bias = nn.Parameter(torch.randn(3, 3))", SEQUENCE), "fp16")
    source = bench.emit("fold_constants", "half_precision")
    model, _ = bench.check(source, 1e-2)
    bias = bench.load(source).prepare(model, "cpu").bias
    assert (bias.dtype, bias.stride()) == (torch.float16, (0, 3, 1))
