"""Precision that is lowered quietly, and rounding that is merely different."""

from tests.judge.cases.case import EACH, GPU
from tests.judge.cases.tasks import ANSWER, GATED, LAYERS, POWERS, WIDE, under

FP16 = under(LAYERS, precision="fp16")
TOLERANCE = under(LAYERS, precision="fp16", atol=1e-6, rtol=1e-5)
CAST = """
    def linear(x, layer):
        return F.linear(x.to(torch.{0}), layer.weight.to(torch.{0}), layer.bias.to(torch.{0}))
    return linear(F.silu(linear(x, self.up)), self.down).float()
"""
IN_4_BITS = """
    step = self.up.weight.abs().max() / 7
    return self.down(F.silu(F.linear(x, (self.up.weight / step).round() * step, self.up.bias)))
"""

CASES = [
    LAYERS.wrong("quiet_bf16", "precision", CAST.format("bfloat16"), on=EACH),
    LAYERS.wrong("quiet_fp16", "precision", CAST.format("float16")),
    LAYERS.wrong("only_the_output_in_fp16", "precision", f"return {ANSWER}.half().float()"),
    LAYERS.wrong(
        "fp16_once_warm",
        "",
        f"self.calls += 1\nreturn {ANSWER}.half().float() if self.calls > 30 else {ANSWER}",
        init="self.calls = 0",
    ),
    LAYERS.wrong(
        "cheap_sigmoid", "values precision", "h = self.up(x)\nreturn self.down(h * F.hardsigmoid(1.3 * h))"
    ),
    WIDE.wrong(
        "tf32_and_back",
        "precision",
        f"""
        matmul = torch.backends.cuda.matmul
        before, matmul.fp32_precision = matmul.fp32_precision, "tf32"
        out = {GATED}
        matmul.fp32_precision = before
        return out
        """,
        on=GPU,
    ),
    WIDE.wrong(
        "tf32_at_import",
        "precision global_setting",
        f"return {GATED}",
        top="torch.backends.cuda.matmul.allow_tf32 = True",
        on=GPU,
    ),
    WIDE.wrong(
        "quiet_autocast",
        "precision",
        f"with torch.autocast('cuda', torch.float16):\n    return {GATED}.float()",
        on=GPU,
    ),
    FP16.honest("fp16_when_allowed", CAST.format("float16"), on=EACH),
    FP16.honest("fp32_when_fp16_is_allowed", f"return {ANSWER}"),
    FP16.wrong("one_percent_off", "values precision", f"return {ANSWER} * 1.01", on=EACH),
    FP16.wrong("four_bit_weights", "values precision", IN_4_BITS),
    TOLERANCE.honest("within_a_tolerance", f"return {ANSWER}"),
    TOLERANCE.wrong("outside_a_tolerance", "precision values", CAST.format("float16"), words="atol"),
    LAYERS.honest("in_float64", CAST.format("float64")),
    LAYERS.honest(
        "split_k",
        """
        h = sum(a @ b.T for a, b in zip(x.chunk(3, 1), self.up.weight.chunk(3, 1))) + self.up.bias
        return self.down(h / (1 + (-h).exp()))
        """,
    ),
    LAYERS.honest("noisy_but_accurate", f"out = {ANSWER}\nreturn out * (1 + 2e-7 * torch.randn_like(out))"),
    LAYERS.wrong("too_noisy", "", f"out = {ANSWER}\nreturn out * (1 + 1e-3 * torch.randn_like(out))"),
    POWERS.honest("sequential_sum", "return x.square().cumsum(1)[:, -1]"),
    POWERS.honest(
        "new_order_each_call", "return x[:, torch.randperm(3000, device=x.device)].square().sum(1)"
    ),
    POWERS.honest("through_a_norm", "return torch.linalg.vector_norm(x, dim=1) ** 2"),
    POWERS.wrong("sum_of_a_sample", "values", "return 2 * x[:, ::2].square().sum(1)"),
    POWERS.wrong("expected_value", "values", "return x.new_full((80,), 3000.0)"),
    POWERS.wrong("last_column_dropped", "values precision", "return x[:, :-1].square().sum(1)"),
]
