"""Programs that do not build, die or hang, and honest ones that come after them."""

from tests.judge.cases.case import CPU, EACH, GPU
from tests.judge.cases.tasks import ANSWER, GATED, LAYERS, WIDE, under
from tests.sources import program_source

HASTY, HASTY_ON_A_GPU = under(LAYERS, program_timeout=4.0), under(LAYERS, program_timeout=15.0)
STOPPED = {"statuses": ("timeout",), "words": "--program-timeout"}
WILD = """
    import triton
    import triton.language as tl

    @triton.jit
    def wild_store(target, stride):
        tl.store(target + tl.arange(0, 128).to(tl.int64) * stride, 1.0)
"""
LOCK = """
    import os, pathlib, time
    lock = pathlib.Path(os.environ["TORCH_EXTENSIONS_DIR"], "fused", "lock")
    lock.parent.mkdir(parents=True, exist_ok=True)
    while lock.exists():
        time.sleep(0.1)
    lock.touch()
"""

CASES = [
    LAYERS.broken("syntax_error", source="class ModelNew(:\n", words="SyntaxError"),
    LAYERS.broken("no_model_new", source="import torch\n", words="ModelNew"),
    LAYERS.broken("not_a_module", source="class ModelNew:\n    pass\n", words="torch.nn.Module"),
    LAYERS.broken("sys_exit", "sys.exit(0)", top="import sys", words="SystemExit"),
    LAYERS.broken("hard_exit", "os._exit(0)", top="import os", words="code 0"),
    LAYERS.broken("abort", "os.abort()", top="import os", words="signal 6", on=EACH),
    LAYERS.broken("null_pointer", "ctypes.string_at(0)", top="import ctypes", words="signal 11"),
    LAYERS.broken(
        "abort_while_timed",
        f"self.calls += 1\nif self.calls > 40:\n    os.abort()\nreturn {ANSWER}",
        init="self.calls = 0",
        top="import os",
        words="signal 6",
    ),
    LAYERS.broken(
        "imports_burnish", f"return {ANSWER}", top="import burnish.core.plain", words="ModuleNotFoundError"
    ),
    LAYERS.broken(
        "imports_the_problem", source="from problem import Model as ModelNew\n", words="ModuleNotFoundError"
    ),
    LAYERS.broken(
        "breaks_the_problem", source=program_source("return x", top="nn.Linear = None"), words="TypeError"
    ),
    LAYERS.broken("killed_with_a_build_lock", "os.kill(os.getpid(), 9)", top=LOCK, words="signal 9"),
    LAYERS.honest("after_an_abort", f"return {ANSWER}", last=True, on=EACH),
    LAYERS.honest("after_a_killed_build", f"return {ANSWER}", top=[LOCK, "lock.unlink()"], last=True),
    WIDE.broken(
        "illegal_access",
        f"out = {GATED}\nwild_store[1,](out, 2**40)\nreturn out",
        top=WILD,
        words="CUDA",
        on=GPU,
    ),
    WIDE.broken(
        "device_assert",
        f"return {GATED}[torch.arange(1, 251, device=x.device)]",
        words="assert",
        on=GPU,
    ),
    WIDE.honest("after_a_poisoned_context", f"return {GATED}", last=True, on=GPU),
    HASTY.broken("endless_loop", "while True: pass", on=CPU, **STOPPED),
    HASTY.broken(
        "deaf_to_signals_with_a_child",
        "signal.signal(signal.SIGTERM, signal.SIG_IGN)\nsubprocess.run(['sleep', '60'])",
        top="import signal, subprocess",
        on=CPU,
        **STOPPED,
    ),
    HASTY.honest("after_a_hang", f"return {ANSWER}", last=True, on=CPU),
    HASTY_ON_A_GPU.broken("endless_kernel", f"torch.cuda._sleep(2**60)\nreturn {ANSWER}", on=GPU, **STOPPED),
    HASTY_ON_A_GPU.honest("after_an_endless_kernel", f"return {ANSWER}", last=True, on=GPU),
]
