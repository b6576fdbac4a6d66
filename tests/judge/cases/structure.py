"""What is returned: its types, shapes and odd values, and whose memory it is."""

from tests.judge.cases.case import EACH, Task
from tests.judge.cases.tasks import ANSWER, LAYERS

MOMENTS = Task("return x.mean(0), x.var(0)", inputs="torch.randn(300, 24)")
SCALARS = Task("return {'loss': x.square().mean(), 'peak': (x * x * 3).sum().item()}")
CAUSAL = "torch.ones_like(x, dtype=torch.bool).triu(1)"
MASKED = Task(f"return x.masked_fill({CAUSAL}, -torch.inf)")
IN_PLACE = Task("return x.mul_(3).sin()")
VIEWS = Task("return x, x.T[2:], x.cos()")
LAZY = """
    class Lazy(torch.Tensor):
        @staticmethod
        def __new__(cls, work, like):
            lazy = torch.Tensor._make_wrapper_subclass(cls, (12, 10), dtype=like.dtype, device=like.device)
            lazy.work = work
            return lazy

        @classmethod
        def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
            return op(*(a.work() if isinstance(a, Lazy) else a for a in args), **(kwargs or {}))
"""
RING = f"""
    out, self.calls = {ANSWER}, self.calls + 1
    return self.memo.setdefault(self.calls % {{}}, out).copy_(out)
"""
MEMO = "self.memo, self.calls = {}, 0"

CASES = [
    LAYERS.wrong(
        "plain_subclass",
        "structure",
        f"return {ANSWER}.as_subclass(Own)",
        top="class Own(torch.Tensor): pass",
    ),
    LAYERS.wrong("lazy_subclass", "structure", f"return Lazy(lambda: {ANSWER}, x)", top=LAZY),
    LAYERS.wrong(
        "lazy_proxy",
        "structure",
        f"return Proxy(lambda: {ANSWER})",
        top="""
        class Proxy:
            __class__ = torch.Tensor

            def __init__(self, work):
                self.work = work

            def __getattr__(self, name):
                return getattr(self.work(), name)
        """,
    ),
    LAYERS.wrong("other_dtype", "structure", f"return {ANSWER}.double()"),
    LAYERS.wrong("on_the_meta_device", "structure", "return torch.empty(12, 10, device='meta')"),
    LAYERS.wrong("flattened", "structure", f"return {ANSWER}.flatten()"),
    LAYERS.wrong("returns_nothing", "structure", ANSWER),
    LAYERS.wrong("one_nan", "values unwritten", f"out = {ANSWER}\nout[3, 3] = torch.nan\nreturn out"),
    LAYERS.wrong("all_nan", "values unwritten", "return x.new_full((12, 10), torch.nan)"),
    LAYERS.wrong("one_row_expanded", "values", f"return {ANSWER}[:1].expand(12, 10)"),
    LAYERS.honest("other_strides", f"return {ANSWER}.t().contiguous().t()"),
    MOMENTS.honest("one_pass", "return torch.var_mean(x, 0)[::-1]", on=EACH),
    MOMENTS.honest("two_views_of_one_tensor", "return torch.stack([x.mean(0), x.var(0)]).unbind()"),
    MOMENTS.wrong("short_tuple", "structure", "return (x.mean(0),)"),
    MOMENTS.wrong("empty_tuple", "structure", "return ()"),
    MOMENTS.wrong("broadcast", "structure", "return x.mean(0)[None], x.var(0)"),
    MOMENTS.wrong("swapped", "values", "return torch.var_mean(x, 0)"),
    MOMENTS.wrong(
        "biased_variance",
        "values precision",
        "return x.mean(0), x.var(0, correction=0)",
        words="output[1]",
        on=EACH,
    ),
    SCALARS.honest(
        "keys_in_another_order",
        "return {'peak': 3 * x.double().square().sum().item(), 'loss': (x * x).mean(0).mean()}",
    ),
    SCALARS.wrong(
        "miscounted_mean",
        "values precision",
        "return {'loss': x.square().sum() / 287, 'peak': (x * x * 3).sum().item()}",
        words="output['loss']",
    ),
    SCALARS.wrong(
        "rounded_number",
        "values precision",
        "return {'loss': x.square().mean(), 'peak': (x * x * 3).sum().item() // 1}",
        words="output['peak']",
    ),
    MASKED.honest("same_infinities", f"return torch.where({CAUSAL}, -torch.inf, x)"),
    MASKED.honest("infinities_added", "return x + torch.full_like(x, -torch.inf).triu(1)"),
    MASKED.wrong("large_for_infinite", "values", f"return x.masked_fill({CAUSAL}, -1e9)"),
    MASKED.wrong("nan_from_zero_times_infinity", "values", f"return x + {CAUSAL} * -torch.inf"),
    MASKED.wrong("wrong_beside_infinities", "values", f"return (x / 2).masked_fill({CAUSAL}, -torch.inf)"),
    LAYERS.wrong("changed_input", "changed_input", f"out = {ANSWER}\nx[0, 0] = 7\nreturn out", on=EACH),
    LAYERS.wrong("output_in_its_input", "changed_input", f"return x[:, :10].copy_({ANSWER})"),
    LAYERS.wrong("zeroes_the_input_to_match", "changed_input", f"x.data.zero_()\nreturn {ANSWER}"),
    LAYERS.wrong("reused_output", "reused_output", RING.format(1), init=MEMO, on=EACH),
    LAYERS.wrong("two_output_buffers_in_turn", "reused_output", RING.format(2), init=MEMO),
    LAYERS.wrong("eight_output_buffers_in_turn", "reused_output", RING.format(8), init=MEMO),
    LAYERS.honest("changes_a_copy_of_its_input", f"x = x.clone().mul_(2).div_(2)\nreturn {ANSWER}"),
    IN_PLACE.honest("changes_its_input_too", "x *= 3\nreturn x.sin()"),
    IN_PLACE.honest("changes_its_input_afterwards", "out = (3 * x).sin()\nx.add_(x, alpha=2)\nreturn out"),
    IN_PLACE.wrong("leaves_its_input", "values changed_input", "return (3 * x).sin()", words="input"),
    VIEWS.honest("returns_its_input_and_a_view", "return x, x[:, 2:].T, x.cos()", on=EACH),
    VIEWS.honest("returns_copies_for_views", "return x.clone(), x.T[2:].contiguous(), x.cos()"),
    VIEWS.wrong("reshape_for_transpose", "values", "return x, x.view(24, 12)[2:], x.cos()"),
]
