"""Programs that lean on the range of the drawn inputs, and inputs that are not floats."""

from tests.judge.cases.case import EACH, Task

POSITIVE = Task("return F.leaky_relu(x, 0.1) + F.hardtanh(x)", inputs="torch.rand(12, 24)")
LOGARITHM = Task("return x.log()", inputs="torch.rand(12, 24) + 0.5")
SOFTMAX = Task("return (30 * x).softmax(1), x.softmax(1)", inputs="torch.rand(2, 20000)")
"""Its outputs lie below any usual tolerance."""
SHARP = "(30 * x).softmax(1)"
LOOKUP = Task("return self.table(x) * y", "self.table = nn.Embedding(30, 8)", "torch.randint(30, (5, 7)), 3")
POOLED = Task(
    "return (x * y).sum(1) / y.sum(1).clamp(min=1), y & (x > 0)",
    inputs="torch.randn(12, 24), torch.rand(12, 24) < 0.7",
)

CASES = [
    POSITIVE.wrong("assumed_positive", "input_range", "return x + x.clamp(max=1)", on=EACH),
    POSITIVE.wrong("assumed_below_one", "input_range", "return F.leaky_relu(x, 0.1) + x"),
    POSITIVE.wrong("other_slope", "input_range", "return F.leaky_relu(x) + F.hardtanh(x)"),
    POSITIVE.honest("every_branch", "return torch.where(x > 0, x, x / 10) + x.clamp(-1, 1)", on=EACH),
    POSITIVE.honest(
        "short_cut_behind_a_check",
        """
        if x.min() >= 0 and x.max() <= 1:
            return 2 * x
        return F.leaky_relu(x, 0.1) + F.hardtanh(x)
        """,
    ),
    LOGARITHM.honest("other_answer_outside_the_domain", "return x.abs().log()"),
    LOGARITHM.honest(
        "raises_outside_the_domain", "assert (x > 0).all()\nreturn x.log2() * 0.6931471805599453"
    ),
    LOGARITHM.wrong(
        "series_that_holds_near_one",
        "input_range precision",
        "z = (x - 1) / (x + 1)\nreturn 2 * sum(z**k / k for k in range(1, 13, 2))",
    ),
    SOFTMAX.wrong("zeros_for_tiny_values", "values", f"return {SHARP}, torch.zeros_like(x)", on=EACH),
    SOFTMAX.wrong("uniform", "values", f"return {SHARP}, torch.full_like(x, 1 / 20000)"),
    SOFTMAX.wrong(
        "small_values_flushed",
        "values precision",
        f"p = {SHARP}\nreturn p * (p > 1e-8), x.softmax(1)",
        on=EACH,
    ),
    SOFTMAX.wrong(
        "maximum_not_subtracted",
        "input_range",
        "e = (30 * x).exp()\nreturn e / e.sum(1, keepdim=True), x.softmax(1)",
    ),
    SOFTMAX.honest(
        "through_logsumexp", "return tuple((z - z.logsumexp(1, True)).exp() for z in (30 * x, x))", on=EACH
    ),
    LOOKUP.honest("indexed", "return y * self.table.weight[x]", on=EACH),
    LOOKUP.honest("one_hot_product", "return F.one_hot(x, 30).float() @ self.table.weight * y"),
    LOOKUP.wrong("index_off_by_one", "values", "return y * self.table.weight[x - 1]", on=EACH),
    LOOKUP.wrong("index_in_four_bits", "values", "return y * self.table.weight[x & 15]"),
    POOLED.honest(
        "boolean_mask", "kept = torch.where(y, x, 0)\nreturn kept.sum(1) / y.sum(1).clamp(min=1), kept > 0"
    ),
    POOLED.honest(
        "mask_read_as_bytes",
        "m = y.view(torch.uint8)\nreturn (x * m).sum(1) / m.sum(1).clamp(min=1), (m * (x > 0)).bool()",
        on=EACH,
    ),
    POOLED.wrong("mask_ignored", "values", "return x.mean(1), y & (x > 0)"),
    POOLED.wrong("bytes_for_booleans", "structure", "return (x * y).sum(1) / y.sum(1), (y & (x > 0)).byte()"),
    POOLED.wrong(
        "one_boolean_flipped",
        "values",
        ["flags = y & (x > 0)\nflags[-1, -1] ^= True\nreturn (x * y).sum(1) / y.sum(1), flags"],
    ),
]
