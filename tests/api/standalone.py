"""Runs a shipped `model.py` as its user would."""

import subprocess
import sys

_SCRIPT = """
import sys
sys.modules["burnish"] = None
import torch
from model import Model, ModelNew, get_inputs

torch.set_grad_enabled(False)
fast, (x,) = ModelNew().eval(), get_inputs()
for seed in (1, 2):
    torch.manual_seed(seed)
    reference = Model().eval()
    for tensor in reference.state_dict().values():
        if tensor.is_floating_point():
            tensor.mul_(torch.rand_like(tensor) + 0.5).add_(0.1)
    fast.load_state_dict(reference.state_dict())
    for batch in (x, x[:3], torch.cat([x, x]), -x):
        torch.testing.assert_close(fast(batch), reference(batch), rtol=1e-4, atol=1e-4)
    assert fast.reference_calls == 2 * seed
"""


def assert_stands_alone(run):
    """Without Burnish, after each of two loads of other weights, and on other batch sizes."""
    done = subprocess.run([sys.executable, "-B", "-c", _SCRIPT], cwd=run, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
