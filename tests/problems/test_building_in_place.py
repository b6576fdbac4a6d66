"""A large model is built on its device wherever that gives the instance that the host would."""

import pytest
import torch

from burnish.core.problem import Problem
from burnish.problems import reference as module
from burnish.problems.likeness import differ_only_in_weights
from burnish.problems.reference import Reference
from tests.sources import problem_source

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
LAYERS = "self.fc = nn.Linear(24, 8)\nself.register_buffer('past', torch.zeros(4))\n"


@pytest.fixture
def open_with(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(module, "_IN_PLACE_FROM_BYTES", {"cpu": 500, "cuda": 500})
    threads = torch.get_num_threads()
    yield lambda init, device="cpu", top="": Reference(
        Problem("test", problem_source("return x", init, top=top)), device
    )
    torch.set_num_threads(threads)


@pytest.mark.parametrize("device", DEVICES)
def test_later_instances_have_the_first_ones_weights(open_with, device):
    # The generator stands for the device's, which makes other weights of the same seed.
    init = f"{LAYERS}self.fc.bias.data.normal_(generator=OWN.get(self.fc.bias.device.type))"
    reference = open_with(init, device, "OWN = {'cpu': torch.Generator()}")
    first = reference.model()
    wanted = {name: x.clone() for name, x in first.state_dict().items()}
    first.past += 1
    assert reference.builds_in_place
    torch.testing.assert_close(dict(reference.model().state_dict()), wanted, rtol=0, atol=0)
    assert not torch.equal(reference.model(given_weights=False).fc.bias, wanted["fc.bias"])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "init",
    [
        "self.fc = nn.Linear(2, 2)",
        f"{LAYERS}self.register_buffer('noise', torch.randn(3, generator=OWN), persistent=False)",
        f"{LAYERS}assert not torch._C._len_torch_function_stack()",
    ],
    ids=["small", "an unsaved tensor differs", "the constructor needs the host"],
)
def test_others_stay_on_the_host(open_with, init, device):
    reference = open_with(init, device, "OWN = torch.Generator()")
    for _ in range(2):
        assert reference.model().fc.weight.device.type == device
    assert reference.builds_in_place is False


@pytest.mark.parametrize(
    ("held", "is_alike"),
    [
        ("[torch.arange(3), {'a': (1.5, None)}, torch.float16, F.relu]", True),
        ("Options(torch.ones(2))", True),
        ("lambda x: self.fc(x)", True),
        ("[self.fc, self.fc.weight, self.forward]", True),
        ("torch.randn(2)", False),
        ("[{'a': torch.rand(()).item()}]", False),
        ("Options(torch.randn(2))", False),
        ("(lambda noise: lambda x: x + noise)(torch.randn(2))", False),
        ("[nn.Linear(2, 2)]", False),
        ("self.fc.weight.detach().t()", False),
        ("torch.Generator()", False),
    ],
)
def test_whatever_the_state_dict_leaves_out_is_compared(open_with, held, is_alike):
    top = "class Options:\n    def __init__(self, x):\n        self.x = x"
    kind = open_with(f"{LAYERS}self.held = {held}", top=top).kind
    assert differ_only_in_weights(kind(), kind()) == is_alike
