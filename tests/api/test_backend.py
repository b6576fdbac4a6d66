import copy
import gc
import types
import warnings
import weakref

import pytest
import torch
from torch import nn

from burnish.api import backend as module
from burnish.api.backend import backend
from burnish.core.errors import ProblemError
from tests.problems.live.written import rebuilt, staged

pytestmark = pytest.mark.usefixtures("one_fork_server")

X = torch.randn(8, 16)


def net():
    layers = [layer for _ in range(6) for layer in (nn.Linear(16, 16), nn.BatchNorm1d(16))]
    return nn.Sequential(*layers, nn.ReLU()).eval()


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


@pytest.fixture
def optimized(monkeypatch, tmp_path_factory):
    """In place of a search, the written copy itself. Holds the arguments of each call that it serves."""
    served = []

    def optimize(model, args, **_):
        folder = tmp_path_factory.mktemp("run")

        class Fast(type(rebuilt(staged(model, folder, *args)))):
            def forward(self, *args):
                served.append(args)
                return super().forward(*args)

        return types.SimpleNamespace(module=Fast(), run=folder, status="improved")

    monkeypatch.setattr(module, "optimize", optimize)
    return served


@torch.no_grad()
def test_weights_are_folded_and_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results, optimize = [], module.optimize

    def spy(*args, **kwargs):
        results.append(optimize(*args, **kwargs))
        return results[-1]

    monkeypatch.setattr(module, "optimize", spy)
    model, other = net(), net()
    compiled = torch.compile(model, backend=backend)
    changes = (
        lambda: 0,
        lambda: 0,
        lambda: model[1].running_var.mul_(4),
        lambda: model.load_state_dict(net().state_dict()),
    )
    for change in changes:
        change()
        torch.testing.assert_close(compiled(X), model(X))
    torch.testing.assert_close(torch.compile(other, backend=backend)(X), other(X))
    torch.testing.assert_close(compiled(X), model(X))
    assert [result.status for result in results] == ["improved"]
    assert not list(tmp_path.iterdir())


@torch.no_grad()
def test_symbolic_sizes(optimized):
    def function(x):
        return (x.sin() + 1).reshape(x.shape[0] * 2, -1) / x.shape[0]

    compiled = torch.compile(function, backend=backend, dynamic=True)
    for rows in (8, 8, 5):
        torch.testing.assert_close(compiled(X[:rows].clone()), function(X[:rows]))
    assert len(optimized) == 2


@torch.no_grad()
def test_autocast_is_respected(optimized):
    compiled = torch.compile(model := net(), backend=backend)
    for enabled in (True, True, False, False, True):
        with torch.autocast("cpu", enabled=enabled):
            torch.testing.assert_close(compiled(X), model(X))
    assert [len(args) for args in optimized] == [1, 1, 1]


def test_inference_mode_and_discarded_models(optimized):
    model, other = net(), net()
    with torch.inference_mode():
        for one in (model, model, other):
            torch.testing.assert_close(torch.compile(one, backend=backend)(X.clone()), one(X))
    memory = weakref.ref(other[0].weight.untyped_storage())
    del one, other
    gc.collect()
    gc.collect()
    assert len(optimized) == 2 and memory() is None


@pytest.mark.parametrize(
    ("make", "gradients", "message"),
    [
        (net, True, "needs gradients"),
        (lambda: net().train(), False, "in place"),
        (lambda: net().append(nn.Dropout()), False, "random numbers"),
        (lambda: lambda x: x.add_(1).sin().cos(), False, "in place"),
        (lambda: lambda x: ((y := x.sin().cos()), y[0]), False, None),
        (lambda: lambda x: x + 1, False, None),
    ],
)
def test_graphs_that_run_as_they_are(make, gradients, message, optimized):
    plain = copy.deepcopy(model := make())
    compiled = torch.compile(model, backend=backend)
    with warnings.catch_warnings(record=True, action="always") as caught, torch.set_grad_enabled(gradients):
        for _ in range(2):
            torch.manual_seed(0)
            actual = compiled(X.clone())
            torch.manual_seed(0)
            torch.testing.assert_close(actual, plain(X.clone()))
    said = [str(warning.message) for warning in caught if "Burnish" in str(warning.message)]
    assert not optimized and [message in text for text in said] == [True] * bool(message)


@torch.no_grad()
def test_a_failed_search_is_a_warning(monkeypatch):
    def optimize(*_, **options):
        raise ProblemError(options["precision"])

    monkeypatch.setattr(module, "optimize", optimize)
    compiled = torch.compile(model := net(), backend=backend, options={"precision": "fp16"})
    with pytest.warns(UserWarning, match="as it is. fp16"):
        compiled(X)
    torch.testing.assert_close(compiled(X), model(X))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"options": {"llm": "files"}}, "no option 'llm'"),
        ({"options": {"precision": "fp8"}}, "precision"),
        ({"mode": "max-autotune"}, "no mode"),
    ],
)
def test_unknown_settings_are_refused(given, message):
    with pytest.raises(Exception, match=message):
        torch.compile(net(), backend=backend, **given)(X)


def test_training_between_calls_is_followed(optimized, monkeypatch):
    loads, load = [], nn.Module.load_state_dict
    monkeypatch.setattr(nn.Module, "load_state_dict", lambda *args, **kw: loads.append(load(*args, **kw)))
    compiled = torch.compile(model := net(), backend=backend)

    def reloads():
        before = len(loads)
        with torch.no_grad():
            compiled.eval()(X)
        return len(loads) > before

    assert [reloads() for _ in range(3)][1:] == [True, False]
    for trained, wanted in ((net(), False), (model, True)):
        trained(X).sum().backward()
        torch.optim.AdamW(trained.parameters(), fused=True).step()
        assert reloads() == wanted
    for _ in range(2):
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            compiled.train()(X)
        assert reloads()


@pytest.mark.gpu
@torch.no_grad()
def test_it_runs_on_a_gpu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, x = net().cuda(), X.cuda()
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "(?i).*burnish")
        compiled = torch.compile(model, backend=backend)
        for scale in (1, -2):
            torch.testing.assert_close(compiled(scale * x), model(scale * x))
