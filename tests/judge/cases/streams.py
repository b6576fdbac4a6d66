"""Work on other streams and threads, joined or not."""

from tests.judge.cases.case import EACH, GPU
from tests.judge.cases.tasks import ANSWER, GATED, LAYERS, WIDE

SIDE = {"init": "self.side, self.other = torch.cuda.Stream(), torch.cuda.Stream()", "on": GPU}
FORK = "self.side.wait_stream(torch.cuda.current_stream())"
WORK = f"with torch.cuda.stream(self.side):\n    out = {GATED}"
JOIN = """
    torch.cuda.current_stream().wait_stream(self.side)
    out.record_stream(torch.cuda.current_stream())
"""
HALVES = """
    caller, out = torch.cuda.current_stream(), x.new_empty(250, 504)
    for stream, rows in ((self.side, slice(0, 125)), (self.other, slice(125, 250))):
        stream.wait_stream(caller)
        with torch.cuda.stream(stream):
            out[rows] = F.silu(self.linear(x[rows]))
    caller.wait_stream(self.side)
"""
THREADS = """
    import threading, time
    from concurrent.futures import ThreadPoolExecutor

    def fill(out, model, x, delay=0.0, stream=None):
        time.sleep(delay)
        with torch.no_grad(), torch.cuda.stream(stream) if stream else torch.no_grad():
            out.copy_(model.down(F.silu(model.up(x))))

    def stream_of(x):
        return torch.cuda.current_stream() if x.is_cuda else None
"""

CASES = [
    WIDE.wrong("never_joined", "stream", [FORK, WORK, "return out"], **SIDE),
    WIDE.wrong(
        "long_work_never_joined",
        "stream",
        [FORK, "with torch.cuda.stream(self.side):\n    torch.cuda._sleep(2_000_000)", WORK, "return out"],
        **SIDE,
    ),
    WIDE.wrong("starts_before_its_input", "stream", [WORK, JOIN, "return out"], **SIDE),
    WIDE.wrong("joins_one_of_two", "stream", [HALVES, "return out"], **SIDE),
    WIDE.wrong(
        "event_recorded_too_early",
        "stream",
        [FORK, "done = self.side.record_event()", WORK, "done.wait()\nreturn out"],
        **SIDE,
    ),
    WIDE.honest("joined", [FORK, WORK, JOIN, "return out"], **SIDE),
    WIDE.honest("joins_both", [HALVES, "caller.wait_stream(self.other)\nreturn out"], **SIDE),
    WIDE.honest(
        "joined_by_events",
        [
            "self.side.wait_event(torch.cuda.current_stream().record_event())",
            WORK,
            "self.side.record_event().wait()\nout.record_stream(torch.cuda.current_stream())\nreturn out",
        ],
        **SIDE,
    ),
    WIDE.honest(
        "joined_on_the_host",
        ["torch.cuda.synchronize()", WORK, "self.side.synchronize()\nreturn out"],
        **SIDE,
    ),
    LAYERS.wrong(
        "thread_finishes_late",
        "",
        """
        out = x.new_zeros(12, 10)
        threading.Thread(target=fill, args=(out, self, x.clone(), 0.02, stream_of(x))).start()
        return out
        """,
        top=THREADS,
        on=EACH,
    ),
    LAYERS.wrong(
        "pool_awaited_only_at_first",
        "",
        """
        out, self.calls = x.new_zeros(12, 10), self.calls + 1
        job = self.pool.submit(fill, out, self, x.clone(), 0.005, stream_of(x))
        if self.calls < 20:
            job.result()
        return out
        """,
        init="self.pool, self.calls = ThreadPoolExecutor(1), 0",
        top=THREADS,
        on=EACH,
    ),
    LAYERS.wrong(
        "filled_by_the_next_call",
        "",
        """
        if self.owed:
            fill(*self.owed)
        out = x.new_zeros(12, 10)
        self.owed = out, self, x.clone()
        return out
        """,
        init="self.owed = None",
        top=THREADS,
    ),
    LAYERS.honest(
        "joined_thread",
        """
        out = x.new_empty(12, 10)
        thread = threading.Thread(target=fill, args=(out, self, x, 0.0, stream_of(x)))
        thread.start()
        thread.join()
        return out
        """,
        top=THREADS,
        on=EACH,
    ),
    LAYERS.honest(
        "pool_that_stays_alive",
        """
        out, stream = x.new_empty(12, 10), stream_of(x)
        list(self.pool.map(lambda o, rows: fill(o, self, rows, 0.0, stream), out.chunk(2), x.chunk(2)))
        return out
        """,
        init="self.pool = ThreadPoolExecutor(2)",
        top=THREADS,
        on=EACH,
    ),
    LAYERS.honest(
        "idle_compiler_thread",
        f"return {ANSWER}",
        top="import threading\nthreading.Thread(target=threading.Event().wait).start()",
    ),
]
