import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import burnish
from burnish.api.staging import staged
from burnish.core.errors import UsageError
from burnish.core.example import Example

SCRIPT = """
import dataclasses, json, torch, burnish
from torch import nn

print("started", file=open("starts.txt", "a"))
SHIFT = torch.randn(16)

@dataclasses.dataclass
class Scores:
    value: torch.Tensor

class Model(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.table = nn.Embedding(50, width)
        self.layers = nn.Sequential(*(nn.Linear(width, width) for _ in range(8)))
        self.head = nn.Linear(width, 50, bias=False)
        self.head.weight = self.table.weight
        self.register_buffer("gain", torch.rand(width), persistent=False)

    def forward(self, ids, *, mask):
        return Scores(self.head(self.layers(self.table(ids)) * self.gain + SHIFT) * mask[..., None])

model = Model(16)
def call(rows):
    return (torch.randint(50, (rows, 6)),), {"mask": torch.ones(rows, 6)}
settings = {"judge.baselines": ["eager"], "search.rules": "__file__" in globals()}  # One search is enough.
result = burnish.optimize(model, *call(4), device="cpu", settings=settings, out="run", progress=False)
assert isinstance(result.module, Model) and model.training
with torch.no_grad():
    for args, kwargs in (call(4), call(1)):
        scores = result.module(*args, **kwargs)
        assert type(scores) is Scores
        torch.testing.assert_close(scores.value, model(*args, **kwargs).value, atol=1e-4, rtol=1e-4)
print(json.dumps([result.status, result.reason]))
"""


@pytest.mark.parametrize("how", ["file", "-c"])
def test_a_script_with_no_main_guard(how, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run(
        [sys.executable, *(["script.py"] if how == "file" else ["-c", SCRIPT])],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(Path(burnish.__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    status, reason = json.loads(done.stdout)
    assert status in ("improved", "unchanged"), reason
    assert (tmp_path / "starts.txt").read_text() == "started\n"
    # From 3.13 on, Python keeps the source of a command.
    assert ("torch.export" in reason) == (how == "-c") or sys.version_info >= (3, 13)


def test_a_worker_confirms_each_bucket(cpu):
    class Net(nn.Linear):
        def forward(self, x):
            return super().forward(x).relu()

    examples = [Example((torch.randn(2, 4),))]
    with staged(Net(4, 4), examples, cpu, dynamic_shapes={"x": {0: [1, 8]}}) as found:
        assert [bucket.label for bucket in found.problem.buckets] == ["x[0]=2", "x[0]=1", "x[0]=8"]
        assert (found.problem.name, found.bindings, found.notes) == ("Net", {"Net": Net}, ())
    assert not Path(found.problem.folder).exists()


def test_a_copy_that_behaves_otherwise_gives_way_to_an_exported_one(cpu, monkeypatch):
    monkeypatch.setattr(nn.ReLU, "forward", lambda _, x: x.sin())
    with staged(nn.Sequential(nn.Linear(4, 4), nn.ReLU()), [Example((torch.randn(2, 4),))], cpu) as found:
        assert "differ from its own" in found.notes[0] and "aten.sin" in found.problem.source


@pytest.mark.parametrize(
    ("examples", "message"),
    [
        ([Example(torch.ones(2))], r"write \(x,\)"),
        ([(torch.ones(2),)], "must be a burnish.Example"),
        ([], "at least one"),
    ],
)
def test_malformed_examples(examples, message, cpu):
    with pytest.raises(UsageError, match=message), staged(nn.ReLU(), examples, cpu):
        pass
