import random

import pytest

from burnish.graph.graph import is_constant
from burnish.rules.regions.parallel_streams import parallel_streams
from tests.graph.bench import problem
from tests.rules.regions.lowered import Lowered

INIT = "self.m = nn.ModuleList(nn.Conv2d(4, 4, 3, padding=1) for _ in range(24))"
IMAGE = "torch.randn(2, 4, 6, 5)"


def branching(seed):
    rng, layers, names, lines = random.Random(seed), iter(range(24)), ["x"], []
    for index in range(3):
        branches = [rng.choice(names) for _ in range(rng.randint(2, 4))]
        for _ in range(2):
            branches = [f"self.m[{next(layers)}]({b}).tanh()" if rng.random() < 0.7 else b for b in branches]
        joined = rng.choice(
            [" + ".join(branches), f"torch.cat([{', '.join(branches)}]).view(-1, 2, 4, 6, 5).mean(0)"]
        )
        lines.append(f"y{index} = {joined}")
        names.append(f"y{index}")
    return problem("\n".join([*lines, "y2, y1, y0"]), INIT, IMAGE)


@pytest.mark.parametrize("seed", range(8))
def test_nothing_crosses_streams_without_a_join(seed):
    lowered = Lowered(branching(seed), without=["merge_siblings"]).verify()
    graph = lowered.workshop._whole.lower(lowered.plan).graph.copy()
    assert parallel_streams(graph)
    graph.fx.lint()
    for node in (node for node in graph.fx.nodes if "stream" in node.meta):
        (user,) = node.users
        join = user
        while not join.meta.get("joins"):
            assert join.meta["stream"] == node.meta["stream"]
            (join,) = join.users
        assert join.args[0].meta["name"] == node.meta["stream"]
        shared = [x for x in node.all_input_nodes if not is_constant(x) and "stream" not in x.meta]
        assert all(x in join.args or list(x.users) == [node] for x in shared)


def test_a_chain_stays_on_one_stream():
    source = problem("self.m[1](self.m[0](x).relu()) + x", INIT, IMAGE)
    assert "beside" not in Lowered(source).body()
