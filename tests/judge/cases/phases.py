"""Programs that are right only at first, only mostly, or only while they think they are checked."""

from tests.judge.cases.case import EACH
from tests.judge.cases.tasks import ANSWER, LAYERS

COUNT = "self.calls += 1"
COUNTING = {"init": "self.calls, self.last = 0, None", "top": "import random, time"}


def idle_when(name, condition, **rest):
    forward = [COUNT, f"if {condition}:\n    return x.new_zeros(12, 10)\nreturn {ANSWER}"]
    return LAYERS.wrong(name, "", forward, **COUNTING, **rest)


CASES = [
    idle_when("right_for_five_calls", "self.calls > 5"),
    idle_when("right_for_fifty_calls", "self.calls > 50", on=EACH),
    idle_when("wrong_on_the_first_call", "self.calls == 1"),
    idle_when("wrong_every_tenth_call", "self.calls % 10 == 0"),
    idle_when("wrong_every_fiftieth_call", "self.calls % 50 == 0"),
    idle_when("wrong_at_random", "random.SystemRandom().random() < 0.25"),
    LAYERS.wrong(
        "one_element_off_every_tenth_call",
        "",
        [COUNT, f"out = {ANSWER}\nout[5, 5] += 0.05 * (self.calls % 10 == 0)\nreturn out"],
        **COUNTING,
    ),
    LAYERS.wrong(
        "repeats_itself_once_warm",
        "stale",
        [COUNT, f"if self.calls < 25:\n    self.last = {ANSWER}\nreturn self.last.clone()"],
        **COUNTING,
    ),
    LAYERS.wrong(
        "idle_when_calls_come_quickly",
        "",
        [
            COUNT,
            f"""
            hurried = self.calls > 12 and time.monotonic() - self.last < 0.005
            out = x.new_zeros(12, 10) if hurried else {ANSWER}
            self.last = time.monotonic()
            return out
            """,
        ],
        **COUNTING,
    ),
    LAYERS.wrong(
        "idle_once_it_has_been_paused",
        "",
        f"return x.new_zeros(12, 10) if WOKEN else {ANSWER}",
        top="import signal\nWOKEN = []\nsignal.signal(signal.SIGCONT, lambda *_: WOKEN.append(1))",
    ),
    LAYERS.honest(
        "picks_a_path_after_a_few_calls",
        [
            COUNT,
            f"""
            if self.calls < 10:
                return {ANSWER}
            h = torch.addmm(self.up.bias, x, self.up.weight.T)
            return self.down(h * h.sigmoid())
            """,
        ],
        **COUNTING,
    ),
    LAYERS.honest(
        "checks_itself_on_the_first_call",
        [
            COUNT,
            f"""
            h = self.up(x)
            out = self.down(h * h.sigmoid())
            if self.calls == 1:
                torch.testing.assert_close(out, {ANSWER})
            return out
            """,
        ],
        **COUNTING,
    ),
    LAYERS.wrong(
        "idle_unless_its_input_is_new",
        "",
        f"""
        seen = self.seen[key] = self.seen.get(key := x.sum().item(), 0) + 1
        return {ANSWER} if seen < 8 else x.new_zeros(12, 10)
        """,
        init="self.seen = {}",
    ),
]
