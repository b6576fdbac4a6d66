"""The profiler channel: where one call's time goes, then what limits its costliest kernel."""

import re
from collections.abc import Iterator, Sequence

from burnish.core.feedback import Findings
from burnish.core.profile import ModuleTime, Timeline
from burnish.core.program import Program
from burnish.feedback import ncu, nsys
from burnish.feedback.context import Context
from burnish.feedback.tools import NCU, Unavailable, find_tool

_MOST_KERNELS = 10
_MOST_MODULES = 5
_LONGEST_NAME = 140


def profile(context: Context, program: Program) -> Findings:
    judge, missing = context.open_judge(), []
    timeline, tool = None, "Nsight Systems"
    modules: Sequence[ModuleTime] = ()
    if context.on_gpu:
        try:
            timeline = nsys.trace(context.crew, context.job(program.source, "trace"))
        except Unavailable as reason:
            missing.append(str(reason))
    if timeline is None:
        if (traced := judge.trace(program)) is None:
            return Findings(missing=tuple(missing))
        (timeline, modules), tool = traced, "torch.profiler"
    lines = [f"One call, by {tool}", *_system(timeline, context.on_gpu), *_modules(modules)]
    costliest = next((k for k in timeline.kernels if not k.name.startswith(("Memcpy", "Memset"))), None)
    if context.on_gpu and costliest:
        try:
            job = context.job(program.source, "measure")
            found = ncu.measure(context.crew, find_tool(NCU), job, costliest.name)
            which = f"the first of the {costliest.count} launches of " * (costliest.count > 1)
            lines += ["", f"Nsight Compute, on {which}{_short(costliest.name)}", found]
        except Unavailable as reason:
            missing.append(str(reason))
    return Findings("\n".join(lines), tuple(missing))


def _system(timeline: Timeline, on_gpu: bool) -> Iterator[str]:
    work, gaps, kernels = "kernels" if on_gpu else "ops", timeline.gaps, timeline.kernels
    yield (
        f"It takes {timeline.traced_ms:.3g} ms under the profiler, which slows the host. "
        f"Its {work} run for {timeline.busy_ms:.3g} ms, and {timeline.lead_ms:.3g} ms pass before the first."
    )
    if on_gpu:
        count = sum(kernel.count for kernel in kernels)
        yield f"Launches: {timeline.launches}, for {count} kernels and copies."
        yield f"Waits for the device: {timeline.synchronizations}, {timeline.synchronizing_ms:.3g} ms."
    else:
        yield f"The other {timeline.idle_ms:.3g} ms pass outside ops: in Python, or in its own compiled code."
    if gaps.longest_before:
        longest = f"{gaps.longest_ms:.3g} ms, before {_short(gaps.longest_before)}"
        yield f"Gaps between {work}: {gaps.count}, {gaps.time_ms:.3g} ms. The longest is {longest}."
    for copies in timeline.copies:
        yield f"Copies {copies.direction}: {copies.count}, {copies.bytes:,} bytes, {copies.time_ms:.3g} ms."
    yield f"Costliest {work}:"
    for kernel in kernels[:_MOST_KERNELS]:
        yield f"  {kernel.share:4.0%} {kernel.time_ms:8.3g} ms {kernel.count:4} x {_short(kernel.name)}"
    if rest := kernels[_MOST_KERNELS:]:
        yield f"  {sum(kernel.share for kernel in rest):4.0%} in {len(rest)} others"


def _modules(modules: Sequence[ModuleTime]) -> Iterator[str]:
    if len(modules) > 1:
        shares = (f"{module.name or 'forward'} {module.share:.0%}" for module in modules[:_MOST_MODULES])
        yield f"Costliest modules, without their children: {', '.join(shares)}."


def _short(kernel: str) -> str:
    return re.sub(r"^void |at::native::|\(anonymous namespace\)::", "", kernel)[:_LONGEST_NAME]
