import textwrap

import pytest
import torch

from burnish.calls.keywords import joined
from burnish.core.errors import ProblemError
from burnish.graph.capture import capture
from burnish.problems.live import stage
from tests.problems.live.written import agree, rebuilt, staged

X = torch.randn(3, 4)


def without_source(body):
    names = {"__name__": "__main__"}
    start = """
        import dataclasses, torch
        from torch import nn
        @dataclasses.dataclass
        class Out:
            value: torch.Tensor
        class Block(nn.Linear):
            def forward(self, x):
                return self.act(super().forward(x))
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.blocks, self.shift, self.calls = nn.Sequential(Block(4, 4)), torch.randn(4), 0
                self.blocks[0].act = lambda x: x.sin()
            def forward(self, x, gain=1):
    """
    exec(textwrap.dedent(start) + textwrap.indent(textwrap.dedent(body), " " * 8), names)
    return names["Net"]()


def test_graphs_stand_in_for_code_without_source(tmp_path):
    model = without_source("""
        with torch.no_grad():
            y = self.blocks(x) + self.shift + torch.arange(4, device=x.device)
        return Out(y * gain if x.shape[0] < 6 else -y), None
        """)
    found = staged(model, tmp_path, X, gain=2, exported=True)
    alone, bound = rebuilt(found), rebuilt(found, bound=True)
    assert list(alone.state_dict()) == list(model.state_dict())
    assert capture(alone, joined((X,), {"gain": 2})).outputs[0].shape == X.shape
    x = torch.randn(5, 4)
    torch.testing.assert_close(alone(x, gain=2)[0].value, model(x, gain=2)[0].value)
    for x, gain in ((torch.randn(6, 4), 2), (X, 3)):
        with pytest.raises(ValueError, match="no graph of it takes"):
            alone(x, gain=gain)
        torch.testing.assert_close(bound(x, gain=gain)[0].value, model(x, gain=gain)[0].value)
    assert isinstance(bound, type(model)) and type(bound(X)[0]) is type(model(X)[0])


def test_each_bucket_gets_a_graph_where_sizes_are_baked_in(tmp_path):
    model = without_source("return self.blocks(x) * len(x), x.shape[0]")
    calls = [((torch.randn(rows, 4),), {}) for rows in (1, 3)]
    alone = rebuilt(stage(model, calls, tmp_path))
    for args, _ in calls:
        agree(alone, model, *args)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return x if x.sum() > 0 else -x", "torch.export raised"),
        ("self.calls += 1\nreturn x * self.calls", "differ"),
    ],
)
def test_the_error_names_both_causes(body, cause, tmp_path):
    with pytest.raises(ProblemError, match=f"not kept the source of Net.*{cause}.*Define its classes"):
        stage(without_source(body), [((X,), {})], tmp_path)
