"""Numbers as people read them. A value that is missing is a dash."""

from burnish.core.problem import Environment
from burnish.core.verdict import Ratio

MISSING = "-"


def times(ratio: float | None) -> str:
    return MISSING if ratio is None else f"{ratio:.2f}x"


def interval(speedup: Ratio) -> str:
    return f"{speedup.low:.2f} to {speedup.high:.2f}"


def with_interval(speedup: Ratio | None) -> str:
    return MISSING if speedup is None else f"{times(speedup.ratio)} ({interval(speedup)})"


def milliseconds(value: float | None) -> str:
    if value is None:
        return MISSING
    return f"{value:,.0f} ms" if value >= 99.95 else f"{value:#.3g} ms"


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f} s"
    whole = round(seconds)
    if whole < 120:
        return f"{whole} s"
    hours, minutes = divmod(whole // 60, 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {whole % 60} s"


def size(count: int | None) -> str:
    if count is None:
        return MISSING
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count} B"


def metric(value: float, unit: str) -> str:
    for prefix, scale in (("P", 1e15), ("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if value >= scale:
            return f"{value / scale:.1f} {prefix}{unit}"
    return f"{value:.0f} {unit}"


def scientific(value: float | None) -> str:
    if value is None:
        return MISSING
    return f"{value:.1e}" if value else "0"


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count} {one if count == 1 else many or one + 's'}"


def spending(queries: int, cost_usd: float | None) -> str:
    """Empty while no model has been asked."""
    if not queries:
        return ""
    return f"{counted(queries, 'query', 'queries')}, {dollars(cost_usd)}"


def dollars(cost_usd: float | None) -> str:
    if cost_usd is None:
        return "unpriced"
    return f"${cost_usd:.4f}" if 0 < cost_usd < 0.1 else f"${cost_usd:.2f}"


def hardware(environment: Environment) -> str:
    triton = f", Triton {environment.triton}" if environment.triton and environment.on_gpu else ""
    return f"{environment.device_name} ({environment.device}), torch {environment.torch}{triton}"
