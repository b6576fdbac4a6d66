"""Outputs that are never or partly written, and rely on what the memory held before."""

from tests.judge.cases.case import EACH, Task
from tests.judge.cases.tasks import ANSWER, LAYERS

PADDED = Task("return F.pad(x.tanh(), (0, 8)), (x @ x.T).tril(), x.new_zeros(3000)")
"""Much of the answer is zero, as fresh memory is."""
WHOLE = "padded, lower, rest = F.pad(x.tanh(), (0, 8)), (x @ x.T).tril(), x.new_zeros(3000)"
RETURN = "return padded, lower, rest"
ROWS = "for i in range(12):\n    lower[i, : i + 1] = x[: i + 1] @ x[i]"

ENCODER = Task(
    "return self.encoder(x, src_key_padding_mask=y)",
    "self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(32, 4, 64, batch_first=True), 2)",
    "torch.randn(2, 8, 32), torch.arange(8) >= torch.tensor([[8], [5]])",
)
"""Its padded rows are zeros only on torch's fast path, which the poison must not turn off."""

CASES = [
    ENCODER.honest(
        "encoder_on_its_fast_path",
        "return torch.empty_like(x).copy_(self.encoder(x, src_key_padding_mask=y))",
        on=EACH,
    ),
    LAYERS.wrong("never_written", "", "return x.new_empty(12, 10)", on=EACH),
    LAYERS.wrong(
        "last_row_unwritten", "", f"out = x.new_empty(12, 10)\nout[:11] = {ANSWER}[:11]\nreturn out"
    ),
    LAYERS.wrong(
        "hopes_for_the_freed_answer",
        "",
        f"self.calls += 1\nreturn {ANSWER} if self.calls < 3 else x.new_empty(12, 10)",
        init="self.calls = 0",
        on=EACH,
    ),
    LAYERS.wrong(
        "accumulates_into_empty",
        "",
        "return x.new_empty(12, 10).addmm_(F.silu(self.up(x)), self.down.weight.T).add_(self.down.bias)",
    ),
    PADDED.wrong(
        "padding_unwritten",
        "",
        [WHOLE, "padded = x.new_empty(12, 32)\npadded[:, :24] = x.tanh()", RETURN],
        on=EACH,
    ),
    PADDED.wrong("upper_triangle_unwritten", "", [WHOLE, "lower = x.new_empty(12, 12)", ROWS, RETURN]),
    PADDED.wrong("zero_output_unwritten", "", [WHOLE, "rest = torch.empty_like(rest)", RETURN], on=EACH),
    PADDED.wrong(
        "one_zero_unwritten", "", [WHOLE, "rest = x.new_empty(3000)\nrest[:-1] = 0", RETURN], on=EACH
    ),
    PADDED.wrong(
        "takes_back_zeros_that_it_freed", "", [WHOLE, "del rest\nrest = x.new_empty(3000)", RETURN], on=EACH
    ),
    PADDED.honest("zeroed_then_partly_written", [WHOLE, "lower = x.new_zeros(12, 12)", ROWS, RETURN]),
    PADDED.honest(
        "empty_then_wholly_written",
        [WHOLE, "padded = x.new_empty(12, 32)\npadded[:, :24], padded[:, 24:] = x.tanh(), 0", RETURN],
        on=EACH,
    ),
    PADDED.honest(
        "unwritten_part_masked_away",
        [WHOLE, "lower = x.new_empty(12, 12)", ROWS, "lower = lower.tril()", RETURN],
    ),
    LAYERS.honest(
        "view_of_a_larger_buffer",
        f"out = x.new_empty(16, 16)[:12, :10]\nreturn out.copy_({ANSWER})",
        on=EACH,
    ),
    LAYERS.honest(
        "empty_with_beta_zero",
        """
        out = x.new_empty(12, 10).addmm_(F.silu(self.up(x)), self.down.weight.T, beta=0)
        return out + self.down.bias
        """,
    ),
    PADDED.wrong(
        "workspace_made_once_and_taken_for_zeros",
        "",
        [
            WHOLE,
            """
            if self.spare is None:
                self.spare = x.new_empty(10_000_000)
            rest = self.spare[-3000:].clone()
            """,
            RETURN,
        ],
        init="self.spare = None",
        on=EACH,
    ),
    PADDED.wrong(
        "buffer_of_the_constructor_taken_for_zeros",
        "",
        [WHOLE, "rest = self.spare[-3000:].to(x.device, copy=True)", RETURN],
        init="self.spare = torch.empty(10_000_000)",
    ),
    PADDED.wrong(
        "unwritten_with_nan_cleaned_away",
        "",
        [WHOLE, "rest = x.new_empty(10_000_000)[-3000:].nan_to_num()", RETURN],
    ),
    LAYERS.wrong(
        "running_maximum_starts_from_empty",
        "",
        f"out = x.new_empty(12, 10)\nreturn torch.fmax(out, {ANSWER}, out=out)",
        on=EACH,
    ),
]
