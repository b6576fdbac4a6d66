"""Runs in a trusted worker: counts the reference's work, and measures what the device can reach."""

import math
import statistics
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from burnish.calls.keywords import invoke
from burnish.core.plain import from_plain, to_plain
from burnish.core.problem import Problem
from burnish.core.profile import Peaks, Work
from burnish.judge import layout
from burnish.judge.attribution import following_modules
from burnish.judge.stopwatch import Stopwatch
from burnish.judge.switches import switches
from burnish.judge.threads import spread_threads
from burnish.problems.reference import Reference, plain_attributes

aten = torch.ops.aten
Shape = Sequence[int]

_HALVES = {"fp16": "float16", "bf16": "bfloat16"}
_SIDES = (256, 512, 1024, 2048, 4096, 8192)
_LONG_ENOUGH_S = 0.02
_COPY_BYTES = {"cuda": 2**30, "cpu": 2**28}
_REPEATS = 8
_LAUNCHES = 100


class Gauge:
    def study(self, problem: dict[str, Any], device: str, precision: str) -> dict[str, Any]:
        """The work, its operations by module, and the number formats that its products may use."""
        torch.set_grad_enabled(False)
        self._reference = Reference(from_plain(Problem, problem), device)
        self._device = self._reference.device
        self._stopwatch = Stopwatch(self._device)
        work, by_module, native = self._study(halved=precision in _HALVES)
        torch.cuda.empty_cache()
        # A contract allows 16 bits and does not demand them, and many CPUs are slower with them.
        formats = list(dict.fromkeys([native, _HALVES.get(precision, native)]))
        return {"work": to_plain(work), "operations": by_module, "formats": formats}

    def peaks(self, formats: list[str]) -> Any:
        """Follows `study`, and needs the machine to itself."""
        if not self._stopwatch.on_gpu:
            spread_threads()
        launch_s = statistics.median(self._seconds(torch.ones(1, device=self._device).neg_, _LAUNCHES))
        rates = {name: self._rate(name) for name in formats}
        best = max(rates, key=rates.__getitem__)
        peaks = Peaks(rates[best], best, self._bandwidth(), 1e3 * launch_s)
        torch.cuda.empty_cache()  # Before other Runs wake, and need the memory.
        return to_plain(peaks)

    def _study(self, halved: bool) -> tuple[Work, dict[str, int], str]:
        """The work, its operations by module, and the fastest number format that the reference uses."""
        model, arguments = self._reference.model().requires_grad_(False), self._reference.draw(0)
        weights = {*model.parameters(), *model.buffers(), *(x for *_, x in plain_attributes(model))}
        _, inputs = layout.describe(arguments)
        with self._reference.blame("forward"):
            _, outputs = layout.describe(invoke(model, arguments), result=True)
        by_module, ops = _count(model, self._reference.draw(0))
        work = Work(
            operations=None if by_module is None else sum(by_module.values()),
            input_bytes=sum(x.nbytes for x in inputs),
            output_bytes=sum(x.nbytes for x in outputs),
            weight_bytes=sum(
                x.numel() * (min(2, x.itemsize) if halved and x.is_floating_point() else x.itemsize)
                for x in weights
            ),
        )
        return work, by_module or {}, self._native_format([*weights, *inputs], ops)

    def _native_format(self, tensors: list[torch.Tensor], ops: set[str]) -> str:
        sizes: Counter[str] = Counter()
        for x in tensors:
            if x.dtype in (torch.float64, torch.float32, torch.float16, torch.bfloat16):
                sizes[str(x.dtype).removeprefix("torch.")] += x.numel()
        name = max(sizes, key=sizes.__getitem__, default="float32")
        on = {switch for switch, value in switches().items() if value == "True"}
        in_cudnn = any("conv" in op or "cudnn_rnn" in op for op in ops)
        tf32 = "TF32 for matrix products" in on or (in_cudnn and "TF32 for convolutions" in on)
        return "tf32" if name == "float32" and tf32 and self._stopwatch.on_gpu else name

    def _rate(self, number_format: str) -> float:
        """Operations a second. The product grows until it is long, which on a slow CPU is soon."""
        if number_format == "tf32":
            torch.backends.cuda.matmul.allow_tf32 = True
        dtype, rate = getattr(torch, "float32" if number_format == "tf32" else number_format), 0.0
        for side in _SIDES:
            a, b = (torch.randn(side, side, dtype=dtype, device=self._device) for _ in range(2))
            seconds = min(self._seconds(torch.mm, _REPEATS, a, b))
            rate = max(rate, 2 * side**3 / seconds)
            if seconds > _LONG_ENOUGH_S:
                break
        return rate

    def _bandwidth(self) -> float:
        """Bytes read plus bytes written, a second."""
        size = _COPY_BYTES[self._device.type]
        if self._stopwatch.on_gpu:
            size = min(size, torch.cuda.mem_get_info()[0] // 4)
        source, target = (torch.ones(size // 4, dtype=torch.float32, device=self._device) for _ in range(2))
        return 2 * source.nbytes / min(self._seconds(target.copy_, _REPEATS, source))

    def _seconds(self, call: Callable[..., Any], repeats: int, *arguments: Any) -> list[float]:
        return [self._stopwatch.timed(call, arguments)[1] for _ in range(repeats)]


def _count(model: nn.Module, arguments: list[Any]) -> tuple[dict[str, int] | None, set[str]]:
    """Each module's own operations, or None if they cannot be counted; and the ops that had any."""
    counter = FlopCounterMode(display=False, custom_mapping=_FORMULAS)
    by_module: Counter[str] = Counter()
    current, counted = "", 0

    def mark(module: str) -> None:
        nonlocal current, counted
        total = counter.get_total_flops()
        by_module[current] += total - counted
        current, counted = module, total

    torch.backends.mha.set_fastpath_enabled(False)  # Its single op hides a whole layer's products.
    try:
        with torch.compiler.set_stance("force_eager"), counter, following_modules(model, mark):
            invoke(model, arguments)
    except Exception:  # It has just run without the counter, which not every op supports.
        traceback.print_exc()
        return None, set()
    return dict(+by_module), {str(op) for op in counter.get_flop_counts().get("Global", {})}


def _attention(query: Shape, key: Shape, value: Shape, *_: Any, **__: Any) -> int:
    return 2 * math.prod(query[:-1]) * key[-2] * (query[-1] + value[-1])


def _recurrence(steps: Shape, weights: Sequence[Shape], *_: Any, **__: Any) -> int:
    return 2 * math.prod(steps[:-1]) * sum(math.prod(shape) for shape in weights if len(shape) == 2)


_FORMULAS = {
    aten._scaled_dot_product_flash_attention_for_cpu: _attention,
    aten._scaled_dot_product_flash_attention: _attention,
    aten._scaled_dot_product_efficient_attention: _attention,
    aten._scaled_dot_product_cudnn_attention: _attention,
    aten._cudnn_rnn: _recurrence,
    aten.mkldnn_rnn_layer: lambda steps, first, second, *_, **__: _recurrence(steps, [first, second]),
}
"""For the ops that torch's counter takes as free, or refuses when heads share their keys."""
