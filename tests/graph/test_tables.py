"""A tensor that a long Python loop fills is one constant, which the Program makes with the same function."""

import pytest

from tests.graph.bench import Bench, problem

BAND = """
    def {name}(size, like, dtype, device, *, width={width}):
        table = torch.zeros(like, dtype=dtype, device=device)
        for row in range(size):
            table[row % like[0], : row % width] += {value}
        return table
"""
CALL = "{name}({size}, x.shape, x.dtype, x.device, width=5)"


def bench_of(name="band", size=600, value="0.01", forward="self.fc(x) + {}", **options):
    top = BAND.format(name=name, width=3, value=value)
    call = CALL.format(name=name, size=size)
    return Bench(problem(forward.format(call), "self.fc = nn.Linear(8, 8)", top=top), **options)


@pytest.mark.parametrize("name", ["band", "compute", "weight"])
def test_prepare_calls_the_problems_function(name):
    bench = bench_of(name)
    source = bench.emit(*bench.rewrites)
    assert (
        f'globals()["{name}"](600, torch.Size([4, 8]), torch.float32, torch.device("cpu"), width=5)' in source
    )
    assert len(bench.compute().splitlines()) < 8
    bench.check(source)


def test_the_caller_may_write_to_it():
    bench = bench_of(forward="{}.mul_(2).add_(self.fc(x))")
    assert "globals()" in bench.emit()
    bench.check(bench.emit(*bench.rewrites))


def test_a_graph_that_holds_one_can_be_evaluated():
    bench = bench_of(precision="fp16")
    bench.check(bench.emit("mixed_precision"), 1e-2)


def test_a_short_loop_is_traced():
    bench = bench_of(size=4)
    assert "globals()" not in bench.emit()
    bench.check(bench.emit())


def test_a_random_one_is_no_constant(monkeypatch):
    monkeypatch.setattr("burnish.graph.tables._FEWEST_OPS", 4)
    assert "globals()" in bench_of(size=4).emit("fold_constants")
    source = bench_of(size=4, value="torch.rand(())").emit("fold_constants")
    assert "globals()" not in source and "rand" in source.partition("def compute(")[2]


def test_a_shape_stays_a_shape():
    bench = bench_of(value="1 / like.numel()")
    assert "globals()" in bench.emit()
    bench.check(bench.emit())


@pytest.mark.parametrize(
    ("init", "keep"),
    [("{}", "self.kept[0] = ramp"), ("[]", "self.kept.append(ramp)"), ("None", "self.kept = [ramp]")],
)
def test_the_search_for_one_leaves_nothing_memoised(init, keep):
    forward = f"if not self.kept:\n    ramp = torch.arange(8.0)\n    {keep}\nself.fc(x) + self.kept[0]"
    top = BAND.format(name="unused", width=3, value=1)
    bench = Bench(problem(forward, f"self.fc, self.kept = nn.Linear(8, 8), {init}", top=top))
    bench.check(bench.emit("fold_constants"))
