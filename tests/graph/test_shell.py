"""What the shipped model.py promises, around the rules' Programs and around an agent's."""

import copy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from tests.graph.bench import Bench, assert_same, is_fast, problem

NET = "self.net = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Dropout(1.0)); self.option = option"
FORWARD = "self.net(x.float()) * self.option + shift"
SOURCE = problem(FORWARD, NET, args="x, shift=0")
# It folds weights on its first call, reuses a buffer, and knows only one batch size.
AGENT = """\
import torch
from torch import nn

def jit(function):
    return function

@jit
def build(fc, norm):
    scale = norm.weight / (norm.running_var + norm.eps).sqrt()
    return (fc.weight * scale[:, None]).t(), (fc.bias - norm.running_mean) * scale + norm.bias

class ModelNew(nn.Module):
    def __init__(self, option=1):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8))
        self.folded = None

    def forward(self, x):
        if self.folded is None:
            self.folded, self.scratch = build(*self.net), x.new_empty(4, 8)
        torch.mm(x, self.folded[0], out=self.scratch)
        return self.scratch + self.folded[1]
"""


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("problem"))
        return Bench(SOURCE)


@pytest.fixture(params=["rules", "wrappers", "agent"])
def source(bench, request):
    if request.param == "agent":
        return bench.workshop.ship(AGENT)
    return bench.emit("fold_norms") if request.param == "rules" else bench.emit()


def agree(bench, model, reference):
    assert_same(model(*bench.inputs()), reference(*bench.inputs()))


@pytest.mark.parametrize("assign", [False, True])
@pytest.mark.parametrize("part", ["", "net.1"])
def test_it_follows_loaded_weights(bench, source, part, assign):
    model, reference = bench.check(source)
    for one in (model, reference):
        one.get_submodule(part).load_state_dict(
            bench.reference(2).get_submodule(part).state_dict(), assign=assign
        )
    agree(bench, model, reference)
    assert is_fast(model)


def test_it_follows_weights_loaded_through_a_parent(bench, source):
    model, _ = bench.check(source)
    other = bench.reference(2)
    torch.nn.Sequential(model).load_state_dict(torch.nn.Sequential(other).state_dict())
    agree(bench, model, other)


def test_it_follows_training(bench, source):
    model, reference = bench.check(source)
    for one in (model, reference):
        assert_same(one.train()(*bench.inputs()), torch.zeros(4, 8))
        one.eval()
    agree(bench, model, reference)
    built = model._routes
    assert model.eval()._routes is built


def test_it_follows_a_change_in_place_after_refresh(bench, source):
    model, reference = bench.check(source)
    for one in (model, reference):
        one.net[0].weight.data.mul_(2)
    model.refresh()
    agree(bench, model, reference)


def test_a_part_left_in_training_takes_the_references_path(bench, source):
    model, reference = bench.pair(source)
    model.net[2].train()
    assert_same(model(*bench.inputs()), torch.zeros(4, 8))
    agree(bench, model.eval(), reference)
    assert is_fast(model)


def test_other_calls_take_the_references_path(bench, source):
    model, reference = bench.pair(source)
    (x,) = bench.inputs()
    for call in (lambda m: m(x[:3]), lambda m: m(x.double()), lambda m: m(x, shift=2), lambda m: m(x, 2)):
        assert_same(call(model), call(reference))
    with torch.autocast("cpu"):
        assert_same(model(x), reference(x))
    x.requires_grad_()
    assert_same(*(torch.autograd.grad(one(x).square().sum(), x) for one in (model, reference)))
    assert not is_fast(model)


def test_other_constructor_arguments_take_the_references_path(bench, source):
    program = bench.load(source)
    for option in (1, 3):
        model = bench.construct(program.ModelNew, option=option)
        agree(bench, model, bench.construct(program.Model, option))
        assert is_fast(model) == (option == 1)


def test_a_copy_has_its_own_weights(bench, source):
    model, reference = bench.check(source)
    twin, other = copy.deepcopy(model), bench.reference(2)
    agree(bench, twin, reference)
    twin.load_state_dict(other.state_dict())
    agree(bench, twin, other)
    agree(bench, model, reference)


def test_a_first_call_in_inference_mode_does_not_spoil_later_ones(bench, source):
    model, reference = bench.pair(source)
    with torch.inference_mode():
        agree(bench, model, reference)
    agree(bench, model, reference)


def test_eight_threads_share_one_model(bench, source):
    model, reference = bench.pair(source)
    inputs = [torch.randn(4, 8) for _ in range(200)]
    with ThreadPoolExecutor(8) as pool:
        assert_same(list(pool.map(model, inputs)), [reference(x) for x in inputs])


def test_it_runs_without_burnish(bench, tmp_path):
    (tmp_path / "rules.py").write_text(bench.emit("fold_norms"))
    (tmp_path / "agent.py").write_text(bench.workshop.ship(AGENT))
    script = (
        "import sys; sys.modules['burnish'] = None; import rules, agent\n"
        "for m in rules, agent: print(list(m.ModelNew().eval()(*m.get_inputs()).shape))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=tmp_path)
    assert done.stdout == "[4, 8]\n[4, 8]\n", done.stderr


def test_inductor_follows_loaded_weights(bench):
    model, _ = bench.check(bench.emit("fold_norms", "inductor"))
    other = bench.reference(2)
    model.load_state_dict(other.state_dict())
    with torch.compiler.set_stance("fail_on_recompile"), torch.no_grad():
        agree(bench, model, other)


@pytest.mark.parametrize(
    "names",
    [
        "F build prepare compute types copy operator inspect threading Any",
        "Turns BUILDING CHECKED_INIT describe_init norm_scale Candidate ModelNew jit",
        "unpack BUCKETS Bucket Routes Packing functools",
        "len type any isinstance list",
    ],
)
def test_the_references_globals_may_have_any_names(names):
    names = names.split()
    top = "".join(f"{name} = {i}\n" for i, name in enumerate(names))
    forward = f"self.net(x) + ({' + '.join(names)} - {sum(range(len(names)))})"
    bench = Bench(problem(forward, NET, top=top))
    for source in (bench.emit("fold_norms"), bench.workshop.ship(AGENT)):
        model, reference = bench.check(source)
        assert_same(model(x := torch.randn(3, 8)), reference(x))


def test_future_imports_move_to_the_top():
    future = '"""A docstring."""\nfrom __future__ import annotations\n'
    bench = Bench(future + problem("self.net(x)", NET, args="x: Undefined"))
    bench.check(bench.emit("fold_norms"))
    bench.check(bench.workshop.ship(future + AGENT))


def test_the_reference_may_call_and_move_itself():
    init = f"{NET}; self.eval()(torch.ones(4, 8))"
    bench = Bench(problem("self.to(x.device).net(x if x.sum() > 0 else -x)", init), "bf16")
    model, reference = bench.pair(bench.emit("autocast"))
    assert_same(model(*bench.inputs()), reference(*bench.inputs()), 0.05)


def test_an_agents_kernel_gets_only_the_strides_that_it_was_checked_on(bench):
    reads_memory = AGENT.replace("torch.mm(x,", "torch.mm(x.as_strided((4, 8), (8, 1)),")
    model, reference = bench.check(bench.workshop.ship(reads_memory))
    assert_same(model(x := torch.randn(8, 4).t()), reference(x))


def test_an_agent_may_subclass_its_own_copy_of_the_reference(bench):
    pasted = SOURCE.replace(FORWARD, "self.net(x)").replace("super()", "super(Model, self)")
    model, reference = bench.check(bench.workshop.ship(f"{pasted}\nclass ModelNew(Model):\n    pass\n"))
    assert_same(model(*bench.inputs(), 2), reference(*bench.inputs(), 2))


def test_an_agent_may_start_from_a_program_of_the_rules(bench):
    model, _ = bench.check(bench.workshop.ship(bench.emit("fold_norms")))
    other = bench.reference(2)
    model.load_state_dict(other.state_dict())
    agree(bench, model, other)


def test_an_agents_model_draws_the_same_tensors_outside_the_state_dict():
    source = problem("x * self.plain", "self.plain = torch.randn(8)")
    bench = Bench(source)
    bench.check(bench.workshop.ship(source.replace("class Model(", "class ModelNew(")))


def test_a_number_passed_as_a_tensor_counts_as_another_constructor_argument():
    source = problem("x * self.scale * self.a.exp()", "self.scale, self.a = float(option), torch.ones(8)")
    bench = Bench(f"{source}\n\ndef get_init_inputs():\n    return [torch.tensor(4.0)]\n")
    kind, (x,) = bench.load(bench.emit("fold_constants")).ModelNew, bench.inputs()
    for scale, fast in ((4.0, True), (0.5, False)):
        model = bench.construct(kind, torch.tensor(scale))
        assert_same(model(x), x * scale * torch.e)
        assert is_fast(model) == fast


def test_it_follows_another_dtype_where_the_inputs_are_integers():
    init = "self.net = nn.Sequential(nn.Embedding(9, 8), nn.Linear(8, 8))"
    bench = Bench(problem("self.net(x)", init, "torch.randint(9, (4,))"), "fp16")
    model, reference = bench.check(bench.emit("half_precision"), 5e-3)
    assert_same(model.double()(*bench.inputs()), reference.double()(*bench.inputs()))
