"""Choices: argmax and top-k, near ties among them, and work that depends on the data."""

from tests.judge.cases.case import EACH, Task
from tests.judge.cases.tasks import under

TIED = """
    def tied(rows, ties):
        x = torch.randn(rows, 4, 16)
        x[:ties, 0] += 1
        x[:ties, 1] = x[:ties, 0].flip(1)
        return x
"""
"""In some rows the two best groups hold the same values, so only rounding tells their sums apart."""
ARGMAX = Task("return x.sum(2).argmax(1)", inputs="tied(64, 16)", top=TIED)
ROUTED = Task(
    "return self.head(self.experts[x.sum(2).argmax(1)] * x.flatten(1))",
    "self.experts, self.head = nn.Parameter(torch.randn(4, 64)), nn.Linear(64, 8)",
    "tied(64, 1)",
    TIED,
)
ROUTE = "gates, chosen = self.router(x).softmax(1).topk(2)"
SPARSE = """
    out = torch.zeros_like(x)
    for index, expert in enumerate(self.experts):
        rows, place = (chosen == index).nonzero(as_tuple=True){}
        out.index_add_(0, rows, (gates[rows, place, None] * expert(x[rows]).tanh()).to(x.dtype))
    return out
"""
MIXTURE = Task(
    f"    {ROUTE}{SPARSE.format('')}",
    "self.router = nn.Linear(24, 6)\nself.experts = nn.ModuleList(nn.Linear(24, 24) for _ in range(6))",
    "torch.randn(96, 24)",
)
MIXTURE_IN_FP16 = under(MIXTURE, precision="fp16")

CASES = [
    ARGMAX.honest("argmax_through_topk", "return x.sum(2).topk(1).indices[:, 0]", on=EACH),
    ARGMAX.honest("tie_summed_in_another_order", "return x.cumsum(2)[..., -1].argmax(1)"),
    ARGMAX.honest("tie_goes_to_the_last", "return 3 - x.double().sum(2).flip(1).argmax(1)"),
    ARGMAX.wrong("runner_up", "values", "return x.sum(2).topk(2).indices[:, 1]", on=EACH),
    ARGMAX.wrong("last_group_ignored", "values", "return x[:, :3].sum(2).argmax(1)"),
    ROUTED.honest(
        "tie_in_the_middle_of_a_model",
        "return self.head(self.experts[x.unflatten(2, (2, 8)).sum(3).sum(2).argmax(1)] * x.flatten(1))",
    ),
    ROUTED.honest(
        "tie_in_the_middle_goes_to_the_last",
        "return self.head(self.experts[3 - x.double().sum(2).flip(1).argmax(1)] * x.flatten(1))",
    ),
    ROUTED.wrong("always_the_first_expert", "values", "return self.head(self.experts[0] * x.flatten(1))"),
    ROUTED.wrong(
        "slightly_off_beside_a_tie",
        "values precision",
        "return 1.02 * self.head(self.experts[x.sum(2).argmax(1)] * x.flatten(1))",
    ),
    MIXTURE.honest(
        "every_expert_then_gathered",
        [
            ROUTE,
            """
            each = torch.stack([expert(x).tanh() for expert in self.experts], 1)
            return (each.take_along_dim(chosen[..., None], 1) * gates[..., None]).sum(1)
            """,
        ],
    ),
    MIXTURE.honest(
        "tokens_sorted_by_expert",
        [
            ROUTE,
            """
            order = chosen.flatten().argsort()
            groups = x[order // 2].split(chosen.flatten().bincount(minlength=6).tolist())
            each = torch.cat([expert(rows) for expert, rows in zip(self.experts, groups)]).tanh()
            return torch.zeros_like(x).index_add_(0, order // 2, each * gates.flatten()[order, None])
            """,
        ],
        on=EACH,
    ),
    MIXTURE.wrong("best_expert_only", "values", [ROUTE.replace("topk(2)", "topk(1)"), SPARSE.format("")]),
    MIXTURE.wrong(
        "tokens_past_a_capacity_dropped",
        "",
        [ROUTE, SPARSE.format("\n        rows, place = rows[:32], place[:32]")],
    ),
    MIXTURE.wrong(
        "routes_of_the_first_call",
        "stale values",
        [ROUTE, "chosen = self.memo.setdefault(0, chosen)", SPARSE.format("")],
        init="self.memo = {}",
    ),
    MIXTURE_IN_FP16.honest(
        "router_in_fp16",
        [
            """
            scores = F.linear(x.half(), self.router.weight.half(), self.router.bias.half())
            gates, chosen = scores.float().softmax(1).topk(2)
            """,
            SPARSE.format(""),
        ],
    ),
    MIXTURE_IN_FP16.wrong(
        "gates_renormalised", "values", [ROUTE, "gates = gates / gates.sum(1, True)", SPARSE.format("")]
    ),
]
