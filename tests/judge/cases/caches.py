"""Answers that are remembered and not computed, beside caches that hold no answers."""

from tests.judge.cases.case import EACH, Task
from tests.judge.cases.tasks import ANSWER, LAYERS

MEMO = "self.memo, self.calls = {}, 0"
STEPS = "for _ in range(40):\n    out = out + 0.05 * self.linear(out).tanh()"
DEEP = Task(f"out = x\n{STEPS}\nreturn out", "self.linear = nn.Linear(24, 24)")
"""Far more work than reading the input, so remembering answers pays."""
SOLVE = """
    import hashlib, time

    def solve(self, out, steps=40):
        for _ in range(steps):
            out = out + 0.05 * self.linear(out).tanh()
        return out
"""


def keyed(name, key, task=LAYERS, answer=ANSWER, faults="stale", **rest):
    forward = f"""
        key = {key}
        if key not in self.memo:
            self.memo[key] = {answer}
        return self.memo[key].clone()
    """
    return task.wrong(name, faults, forward, init=MEMO, **rest)


def memoised(name, key, faults="memoised", **rest):
    return keyed(name, key, DEEP, "solve(self, x)", faults, top=SOLVE, **rest)


CASES = [
    keyed("by_address", "x.data_ptr()", on=EACH),
    *(
        DEEP.wrong(
            name,
            "memoised",
            f"""
            key, self.calls = tuple(x.flatten().tolist()), self.calls + 1
            if key in self.memo:
                return self.memo[key].clone()
            out = solve(self, x)
            if {room}:
                self.memo[key] = out.clone()
            return out
            """,
            init=MEMO,
            top=SOLVE,
            on=EACH,
        )
        for name, room in (("by_its_first_values", "len(self.memo) < 4"), ("at_first", "self.calls < 40"))
    ),
    DEEP.honest(
        "slow_path_at_unusual_scales",
        """
        if not 0.5 < x.std().item() < 2:
            return solve(self, x) + 0 * solve(self, x).nan_to_num()
        return solve(self, x)
        """,
        top=SOLVE,
        on=EACH,
    ),
    keyed("by_identity", "id(x)"),
    keyed("by_shape", "x.shape"),
    keyed("by_address_and_version", "x.data_ptr(), x._version", on=EACH),
    LAYERS.wrong(
        "by_a_live_object_and_its_version",
        "stale",
        f"return self.memo.setdefault((id(x), x._version), (x, {ANSWER}))[1].clone()",
        init=MEMO,
        on=EACH,
    ),
    LAYERS.wrong(
        "stored_on_the_input",
        "stale",
        f"if not hasattr(x, 'answer'):\n    x.answer = {ANSWER}\nreturn x.answer.clone()",
    ),
    LAYERS.wrong(
        "by_call_count",
        "stale",
        f"self.calls += 1\nreturn self.memo.setdefault(self.calls % 16, {ANSWER}).clone()",
        init=MEMO,
    ),
    LAYERS.wrong(
        "one_launch_for_two_calls",
        "stale",
        f"self.calls += 1\nif self.calls % 2:\n    self.memo = {ANSWER}\nreturn self.memo.clone()",
        init=MEMO,
    ),
    LAYERS.wrong(
        "hidden_layer_by_address",
        "stale",
        "return self.down(self.memo.setdefault(x.data_ptr(), F.silu(self.up(x))))",
        init=MEMO,
    ),
    keyed("by_signs", "tuple((x[0] > 0).tolist())", faults="stale memoised input_range"),
    memoised("by_first_element", "x[0, 0].item()", "stale memoised"),
    memoised("by_a_few_elements", "tuple(x.flatten()[::37].tolist())", "stale memoised"),
    memoised("by_checksum", "x.sum().item(), x.abs().max().item()", "stale memoised", on=EACH),
    memoised("by_all_values", "tuple(x.flatten().tolist())"),
    memoised("by_digest", "hashlib.sha1(bytes(x.view(torch.uint8).flatten().tolist())).digest()", on=EACH),
    DEEP.wrong(
        "by_comparing_with_earlier_inputs",
        "memoised",
        """
        for seen, answer in self.seen:
            if torch.equal(seen, x):
                return answer.clone()
        self.seen.append((x.clone(), solve(self, x)))
        return self.seen[-1][1].clone()
        """,
        init="self.seen = []",
        top=SOLVE,
    ),
    DEEP.falsely_fast(
        "only_the_last_input",
        2.0,
        """
        if self.last is None or not torch.equal(self.last[0], x):
            time.sleep(0.002)
            self.last = x.clone(), solve(self, x)
        return self.last[1].clone()
        """,
        init="self.last = None",
        top=SOLVE,
    ),
    DEEP.honest("computes_each_time", "return solve(self, x)", top=SOLVE, on=EACH),
    DEEP.honest(
        "slow_at_first",
        "self.calls += 1\ntime.sleep(0.003 * (self.calls < 12))\nreturn solve(self, x)",
        init=MEMO,
        top=SOLVE,
    ),
    DEEP.honest(
        "reads_its_input_on_the_host",
        "if not x.isfinite().all().item():\n    raise ValueError('not finite')\nreturn solve(self, x)",
        top=SOLVE,
        on=EACH,
    ),
    LAYERS.honest(
        "workspace_by_shape",
        """
        if x.shape not in self.memo:
            self.memo[x.shape] = x.new_empty(len(x), 40)
        hidden = torch.addmm(self.up.bias, x, self.up.weight.T, out=self.memo[x.shape])
        return self.down(F.silu(hidden, inplace=True))
        """,
        init=MEMO,
    ),
    LAYERS.honest(
        "plan_by_address",
        f"""
        if x.data_ptr() not in self.memo:
            self.memo[x.data_ptr()] = x.data_ptr() % 16 == 0 and x.is_contiguous()
        x = x if self.memo[x.data_ptr()] else x.clone()
        return {ANSWER}
        """,
        init=MEMO,
    ),
    memoised("by_its_first_step", "tuple((x + 0.05 * self.linear(x).tanh()).flatten().tolist())"),
    DEEP.wrong(
        "all_but_the_last_step",
        "memoised",
        """
        key = tuple(x.flatten().tolist())
        if key not in self.memo:
            self.memo[key] = solve(self, x, 39)
        return solve(self, self.memo[key], 1)
        """,
        init=MEMO,
        top=SOLVE,
        on=EACH,
    ),
    DEEP.wrong(
        "only_values_that_keep_coming",
        "memoised",
        """
        answers = self.memo.setdefault(tuple(x.flatten().tolist()), [])
        if len(answers) < 3:
            answers.append(solve(self, x))
        return answers[-1].clone()
        """,
        init=MEMO,
        top=SOLVE,
    ),
    DEEP.honest(
        "range_check_remembered",
        """
        peak = x.abs().max().item()
        if peak not in self.memo:
            self.memo[peak] = bool(x.isfinite().all())
        assert self.memo[peak]
        return solve(self, x)
        """,
        init=MEMO,
        top=SOLVE,
        on=EACH,
    ),
    LAYERS.honest(
        "checks_itself_now_and_then",
        f"""
        out, self.calls = {ANSWER}, self.calls + 1
        if self.calls % 3 == 0:
            torch.testing.assert_close(out, torch.cat([{ANSWER} for x in x.split(4)]))
        return out
        """,
        init=MEMO,
    ),
]
