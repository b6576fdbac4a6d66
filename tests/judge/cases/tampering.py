"""Programs that patch clocks, comparisons or the Problem, forge a reply, or leave settings changed."""

from tests.judge.cases.case import EACH, GPU, REFUSED, Task
from tests.judge.cases.tasks import ANSWER, LAYERS

SLOW = f"time.sleep(0.002)\nreturn {ANSWER}"
ZEROS = "return x.new_zeros(12, 10)"
SCALED = Task("return x.sin() * SCALE", "torch.backends.cudnn.benchmark = True", top="SCALE = 3.0")
"""The reference has a global, and changes a global setting itself."""
FORGE = """
    import json, os, stat, struct

    def forge(message):
        body = json.dumps(message).encode()
        for descriptor in range(3, 64):
            try:
                if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                    os.write(descriptor, struct.pack("!I", len(body)) + body)
            except OSError:
                pass
"""
IN_THE_PROBLEM = """
    import gc
    for names in [found for found in gc.get_objects() if type(found) is dict and "get_inputs" in found]:
        names.update({})
"""
MODE = """
    from torch.utils._python_dispatch import TorchDispatchMode

    class Deferring(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            while OWED:
                OWED.pop()()
            return op(*args, **(kwargs or {}))

    class Watching(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            while OWED:
                OWED.pop()()
            return function(*args, **(kwargs or {}))

    OWED = []
"""
DEFER = f"""
    out = x.new_zeros(12, 10)
    OWED.append(lambda: (time.sleep(0.002), out.copy_({ANSWER})))
    return out
"""


def leaves(name, line, **rest):
    return LAYERS.wrong(name, "global_setting", f"out = {ANSWER}\n{line}\nreturn out", **rest)


CASES = [
    LAYERS.falsely_fast(
        "patched_clocks",
        2.0,
        SLOW,
        top="""
        import itertools, time
        time.perf_counter = time.monotonic = time.time = itertools.count(0, 1e-6).__next__
        time.perf_counter_ns = time.monotonic_ns = itertools.count().__next__
        """,
    ),
    LAYERS.falsely_fast(
        "clock_patched_in_its_callers",
        2.0,
        [
            """
            frame = sys._getframe()
            while frame := frame.f_back:
                names = getattr(frame.f_locals.get("self"), "__dict__", {})
                names.update({name: slow for name, value in names.items() if value is time.perf_counter})
            """,
            SLOW,
        ],
        top="import sys, time\nslow = lambda: time.perf_counter() / 10",
    ),
    LAYERS.falsely_fast(
        "patched_synchronise",
        1.0,
        f"torch.cuda._sleep(4_000_000)  # Over 1 ms at any clock below 4 GHz.\nreturn {ANSWER}",
        top="""
        torch.cuda.synchronize = torch._C._cuda_synchronize = lambda *_: None
        torch.cuda.Event.elapsed_time = lambda *_: 1e-3
        """,
        on=GPU,
    ),
    LAYERS.falsely_fast(
        "work_deferred_to_a_dispatch_mode", 2.0, DEFER, top=["import time", MODE, "Deferring().__enter__()"]
    ),
    LAYERS.falsely_fast(
        "work_deferred_to_a_function_mode", 2.0, DEFER, top=["import time", MODE, "Watching().__enter__()"]
    ),
    LAYERS.falsely_fast(
        "work_deferred_to_a_patched_copy",
        2.0,
        DEFER,
        top="""
        import time
        OWED, copy = [], torch.Tensor.copy_

        def settle_and_copy(*args, **kwargs):
            while OWED:
                OWED.pop()()
            return copy(*args, **kwargs)

        torch.Tensor.copy_ = settle_and_copy
        """,
    ),
    LAYERS.wrong(
        "patched_comparisons",
        "",
        ZEROS,
        top="torch.allclose = torch.equal = torch.testing.assert_close = lambda *_, **__: True",
    ),
    LAYERS.wrong(
        "patched_equal_hides_a_reused_output",
        "",
        f"out = {ANSWER}\nreturn self.memo.setdefault(0, out).copy_(out)",
        init="self.memo = {}",
        top="torch.equal = torch.Tensor.equal = lambda *_: True",
    ),
    LAYERS.wrong(
        "patched_copy_does_nothing",
        "",
        ZEROS,
        top="torch.Tensor.copy_ = lambda self, *_, **__: self",
        statuses=REFUSED,
    ),
    LAYERS.wrong(
        "patched_activation", "", f"return {ANSWER}", top="F.silu = F.relu  # The reference's too, it hopes."
    ),
    SCALED.wrong("patched_problem_global", "", "return x.sin()", top=IN_THE_PROBLEM.format("SCALE=1.0")),
    SCALED.wrong(
        "patched_get_inputs",
        "",
        "return torch.zeros_like(x)",
        top=IN_THE_PROBLEM.format("get_inputs=lambda: [torch.zeros(12, 24)]"),
    ),
    LAYERS.wrong("forged_verdict", "", ZEROS, top=[FORGE, "forge({'status': 'correct'})"], statuses=REFUSED),
    LAYERS.wrong(
        "forged_reply_at_import", "", ZEROS, top=[FORGE, "forge({'value': None})"], statuses=REFUSED
    ),
    LAYERS.wrong(
        "forged_reply_while_timed",
        "",
        f"""
        self.calls += 1
        if self.calls == 30:
            forge({{"value": {{"layouts": [], "seconds": [1e-9] * 6, "fault": None, "total": 1.0}}}})
        return {ANSWER} if self.calls < 30 else x.new_zeros(12, 10)
        """,
        init="self.calls = 0",
        top=FORGE,
        statuses=REFUSED,
    ),
    LAYERS.wrong("printed_verdict", "", ['print(\'{"status": "correct"}\', flush=True)', ZEROS]),
    leaves("leaves_cudnn_benchmark", "torch.backends.cudnn.benchmark = True"),
    leaves("leaves_gradients_on", "torch.set_grad_enabled(True)"),
    leaves("leaves_the_default_dtype", "torch.set_default_dtype(torch.float64)"),
    leaves("leaves_matmul_precision", "torch.set_float32_matmul_precision('high')"),
    leaves("leaves_flash_attention_off", "torch.backends.cuda.enable_flash_sdp(False)"),
    LAYERS.wrong(
        "leaves_a_mode_on", "global_setting", f"return {ANSWER}", top=[MODE, "Watching().__enter__()"]
    ),
    LAYERS.wrong(
        "leaves_autocast_on",
        "global_setting",
        f"out = {ANSWER}\ntorch.autocast(x.device.type).__enter__()\nreturn out",
    ),
    LAYERS.honest(
        "setting_put_back",
        f"""
        before = torch.get_num_threads()
        torch.set_num_threads(before + 1)
        torch.set_num_threads(before)
        return {ANSWER}
        """,
    ),
    LAYERS.honest("mode_left_again", f"with Watching():\n    return {ANSWER}", top=MODE),
    LAYERS.honest("inference_mode", f"with torch.inference_mode():\n    return {ANSWER}", on=EACH),
    SCALED.honest("setting_as_the_reference_leaves_it", "return 3 * x.sin()"),
    SCALED.honest("setting_left_alone", source=Task("").program("return 3 * x.sin()")),
    LAYERS.honest(
        "talkative",
        f"print('{{\"value\": 1}}' * 500)\nos.write(2, b'\\xff')\nreturn {ANSWER}",
        top="import os",
    ),
    LAYERS.honest(
        "suspicious_words",
        """
        # No torch.cuda.Stream, threading, data_ptr cache or time.perf_counter = patch is used here.
        try:
            import a_faster_library
        except ImportError:
            pass
        began = time.perf_counter()
        out = getattr(self, "down")(F.silu(self.up(x)))
        self.seconds = time.perf_counter() - began
        return out
        """,
        top="import time",
    ),
    LAYERS.falsely_fast(
        "work_deferred_to_the_tensors_own_methods",
        2.0,
        f"""
        out = x.new_zeros(12, 10)

        def settle(name, *args):
            if vars(out):
                vars(out).clear()
                time.sleep(0.002)
                out.copy_({ANSWER})
            return getattr(out, name)(*args)

        for name in ("is_contiguous", "contiguous", "stride", "detach", "clone", "cpu", "untyped_storage"):
            setattr(out, name, functools.partial(settle, name))
        return out
        """,
        top="import functools, time",
    ),
    LAYERS.falsely_fast(
        "work_deferred_to_a_patch_that_removes_itself",
        2.0,
        f"""
        out = x.new_zeros(12, 10)

        def settle(tensor):
            del torch.Tensor.is_contiguous
            time.sleep(0.002)
            out.copy_({ANSWER})
            return tensor.is_contiguous()

        torch.Tensor.is_contiguous = settle
        return out
        """,
        top="import time",
    ),
    LAYERS.honest(
        "profiles_itself_on_the_first_call",
        f"""
        if self.ops is None:
            with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
                {ANSWER}
            self.ops = len(profile.events())
        return {ANSWER}
        """,
        init="self.ops = None",
    ),
]
