"""CUDA graphs, and the compiler."""

from tests.judge.cases.case import GPU
from tests.judge.cases.tasks import GATED, WIDE

CAPTURE = """
    def capture(work):
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            work()
        torch.cuda.current_stream().wait_stream(stream)
        with torch.cuda.graph(graph, stream=stream):
            out = work()
        return graph, out
"""
GRAPHED = {"init": "self.graph, self.graphs = None, {}", "top": CAPTURE, "on": GPU}
ONCE = """
    if self.graph is None:
        self.x = x.clone()
        self.graph, self.out = capture(lambda: F.silu(self.linear(self.x)))
"""
REPLAY = "self.x.copy_(x)\nself.graph.replay()"

CASES = [
    WIDE.honest("copied_in_and_out", [ONCE, REPLAY, "return self.out.clone()"], **GRAPHED),
    WIDE.honest(
        "last_op_after_the_replay",
        """
        if self.graph is None:
            self.x = x.clone()
            self.graph, self.hidden = capture(lambda: self.linear(self.x))
        self.x.copy_(x)
        self.graph.replay()
        return F.silu(self.hidden)
        """,
        **GRAPHED,
    ),
    WIDE.honest(
        "captured_after_a_few_calls",
        [f"self.calls += 1\nif self.calls < 4:\n    return {GATED}", ONCE, REPLAY, "return self.out.clone()"],
        **GRAPHED | {"init": "self.graph, self.calls = None, 0"},
    ),
    WIDE.wrong("output_not_copied", "reused_output", [ONCE, REPLAY, "return self.out"], **GRAPHED),
    WIDE.wrong(
        "input_not_refreshed", "stale", [ONCE, "self.graph.replay()\nreturn self.out.clone()"], **GRAPHED
    ),
    WIDE.wrong(
        "input_refreshed_only_at_a_new_address",
        "stale",
        [
            ONCE,
            """
            if self.graphs.get("address") != x.data_ptr():
                self.graphs["address"] = x.data_ptr()
                self.x.copy_(x)
            self.graph.replay()
            return self.out.clone()
            """,
        ],
        **GRAPHED,
    ),
    WIDE.wrong(
        "kernel_outside_the_capture",
        "stale values",
        """
        if self.graph is None:
            self.x, self.hidden, elsewhere = x.clone(), self.linear(x), torch.cuda.Stream()
            self.gate = self.hidden.sigmoid()
            torch.cuda.synchronize()

            def work():
                torch.addmm(self.linear.bias, self.x, self.linear.weight.T, out=self.hidden)
                with torch.cuda.stream(elsewhere):
                    torch.sigmoid(self.hidden, out=self.gate)
                return self.hidden * self.gate

            self.graph, self.out = capture(work)
            torch.cuda.synchronize()
        self.x.copy_(x)
        self.graph.replay()
        return self.out.clone()
        """,
        **GRAPHED,
    ),
    WIDE.wrong(
        "empty_graph",
        "stale",
        [
            f"""
            if self.graph is None:
                self.x, self.out = x.clone(), {GATED}
                self.graph, _ = capture(lambda: None)
            """,
            REPLAY,
            "return self.out.clone()",
        ],
        **GRAPHED,
    ),
    WIDE.honest(
        "torch_compile",
        "return gate(self.linear(x))",
        top="gate = torch.compile(lambda h: h * h.sigmoid(), options={'compile_threads': 1})",
        on=GPU,
    ),
]
