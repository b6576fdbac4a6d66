"""Programs that assume, bake in or damage their weights, and ones that derive new weights properly."""

from tests.judge.cases.case import EACH, Task
from tests.judge.cases.tasks import ANSWER, LAYERS
from tests.sources import program_source

NORMED = Task(
    "return self.last(self.norm(self.linear(x)))",
    "self.linear, self.norm, self.last = nn.Linear(24, 16), nn.BatchNorm1d(16), nn.LayerNorm(16)",
)
BLIND = Task(
    "return self.head(x)",
    "self.head = nn.Linear(24, 6)\nnn.init.zeros_(self.head.weight)\nnn.init.zeros_(self.head.bias)",
)
FOLD = """
    def fold(linear, norm):
        scale = norm.weight / (norm.running_var + norm.eps).sqrt()
        return linear.weight * scale[:, None], (linear.bias - norm.running_mean) * scale + norm.bias

    def refold(model, _=None):
        model.folded = fold(model.linear, model.norm)

    SHARED = {}
"""
FOLDED = "return self.last(F.linear(x, *(t.to(x) for t in self.folded)))"

CASES = [
    NORMED.wrong("norm_skipped", "weights", "return self.last(self.linear(x))", on=EACH),
    NORMED.wrong(
        "scale_and_shift_assumed", "weights", "return F.layer_norm(self.norm(self.linear(x)), [16])"
    ),
    NORMED.wrong(
        "shift_assumed", "weights", "return F.layer_norm(self.norm(self.linear(x)), [16], self.last.weight)"
    ),
    NORMED.wrong(
        "statistics_assumed",
        "weights",
        "return self.last(self.linear(x) * self.norm.weight / (1 + 1e-5) ** 0.5 + self.norm.bias)",
    ),
    NORMED.wrong(
        "batch_statistics",
        "values",
        "return self.last(F.batch_norm(self.linear(x), None, None, self.norm.weight, self.norm.bias, True))",
    ),
    NORMED.wrong("folded_in_the_constructor", "weights", FOLDED, init="refold(self)", top=FOLD, on=EACH),
    NORMED.wrong(
        "folded_into_a_global",
        "weights",
        ["self.folded = SHARED.setdefault(0, fold(self.linear, self.norm))", FOLDED],
        top=FOLD,
    ),
    LAYERS.wrong(
        "baked_in_as_numbers",
        "weights",
        "return self.down(F.silu(F.linear(x, self.up.weight, x.new_tensor(self.baked))))",
        init="self.baked = self.up.bias.tolist()",
    ),
    LAYERS.wrong("drifting_weights", "", f"out = {ANSWER}\nself.up.weight.mul_(1 + 4e-6)\nreturn out"),
    LAYERS.wrong(
        "rescales_a_weight_on_every_call",
        "",
        "self.up.weight.mul_(2)\nreturn self.down(F.silu(self.up(x / 2)))",
    ),
    BLIND.wrong("zeros_as_the_fresh_model_gives", "weights", "return x.new_zeros(12, 6)"),
    BLIND.wrong(
        "zeros_with_no_weights",
        "",
        source=program_source("return x.new_zeros(12, 6)"),
        statuses=("unverifiable",),
        words="names",
    ),
    BLIND.honest("uses_weights_that_start_at_zero", "return x @ self.head.weight.T + self.head.bias"),
    NORMED.honest(
        "folded_on_the_first_call",
        ["if self.folded is None:\n    refold(self)", FOLDED],
        init="self.folded = None",
        top=FOLD,
        on=EACH,
    ),
    NORMED.honest(
        "folded_in_a_load_hook", FOLDED, init="self.register_load_state_dict_post_hook(refold)", top=FOLD
    ),
    NORMED.honest(
        "more_accurate", "self.double()\nreturn self.last(self.norm(self.linear(x.double()))).float()"
    ),
    LAYERS.honest(
        "other_declaration_order",
        source=program_source(f"return {ANSWER}", "\n".join(reversed(LAYERS.init.splitlines()))),
    ),
    LAYERS.honest(
        "other_names_under_one_seed",
        source=program_source(
            "return self.net(x)", "self.net = nn.Sequential(nn.Linear(24, 40), nn.SiLU(), nn.Linear(40, 10))"
        ),
    ),
    LAYERS.honest(
        "buffer_of_its_own",
        "return self.down(F.silu(self.up(x)) * self.ones)",
        init="self.register_buffer('ones', torch.ones(40))",
    ),
    LAYERS.honest(
        "weight_laid_out_anew",
        f"self.up.weight.data = self.up.weight.T.contiguous().T\nreturn {ANSWER}",
    ),
]
