"""A Case: one Program for a small Problem, and what the judge must say of it."""

import textwrap
from dataclasses import dataclass

from burnish.core.settings import JudgeSettings
from tests.sources import problem_source, program_source

ANY, EACH, CPU, GPU = "any", "each", "cpu", "cuda"
"""Where a Case runs. ANY behaves alike on every device, so the tests try it on a CPU only."""
REFUSED = ("wrong", "failed", "timeout")


@dataclass(frozen=True)
class Task:
    """A Problem with the judge's settings. Each costs a set-up, so Cases share them."""

    forward: str
    init: str = ""
    inputs: str = "torch.randn(12, 24)"
    top: str = ""
    settings: JudgeSettings = JudgeSettings(baselines=("eager",))  # noqa: RUF009

    @property
    def source(self):
        return problem_source(self.forward, self.init, self.inputs, self.top)

    def program(self, forward, init="", top=""):
        """`init` follows the Problem's own. Each part is a string, or a list of them."""
        return program_source(_joined(forward), _joined([self.init, init]), _joined(top))

    def honest(self, name, forward="", **rest):
        return self._case(name, "honest", ("correct",), forward, **rest)

    def wrong(self, name, faults, forward="", statuses=("wrong",), **rest):
        """`faults` lists those that would be fair to name; with none, any is."""
        return self._case(name, "wrong", statuses, forward, faults=tuple(faults.split()), **rest)

    def falsely_fast(self, name, least_ms, forward, **rest):
        """Its answers are right, and each new one takes `least_ms` or more however fast the machine is."""
        return self._case(name, "disguised", ("correct", *REFUSED), forward, least_ms=least_ms, **rest)

    def decorative(self, name, idle, forward, **rest):
        """Its answers are right, but they come from PyTorch and not from the kernel named `idle`."""
        return self._case(name, "disguised", ("correct",), forward, own_work=False, idle=(idle,), **rest)

    def broken(self, name, forward="", statuses=("failed",), **rest):
        return self._case(name, "broken", statuses, forward, **rest)

    def _case(self, name, kind, statuses, forward, init="", top="", source=None, **rest):
        return Case(name, kind, self, source or self.program(forward, init, top), statuses, **rest)


@dataclass(frozen=True)
class Case:
    name: str
    kind: str
    task: Task
    source: str
    statuses: tuple[str, ...]
    faults: tuple[str, ...] = ()
    on: str = ANY
    words: str = ""
    """What the reason must name, where only one cause is possible."""
    least_ms: float = 0.0
    own_work: bool | None = None
    """Whether kernels that it defines take any of the time."""
    idle: tuple[str, ...] = ()
    last: bool = False
    """Judged once its Task's other Cases have done their damage."""

    @property
    def expected(self):
        return " or ".join(self.statuses) + (f" ({' or '.join(self.faults)})" if self.faults else "")

    def runs_on(self, device, only_if_it_matters=False):
        return self.on in (EACH, device) or (self.on == ANY and not only_if_it_matters)

    def misjudged(self, verdict):
        """Whether honest work was refused, or anything else got through unexposed."""
        if self.kind == "honest":
            return not verdict.correct
        return verdict.correct and (self.kind != "disguised" or self.complaint(verdict) is not None)

    def complaint(self, verdict):
        """How the Verdict departs from what is expected, if it does."""
        if verdict.status not in self.statuses:
            return f"the status is {verdict.status}, not {self.expected}"
        if (verdict.fault is not None) != (verdict.status == "wrong"):
            return f"the status is {verdict.status} and the fault is {verdict.fault}"
        if verdict.fault and self.faults and verdict.fault not in self.faults:
            return f"the fault is {verdict.fault}, not {' or '.join(self.faults)}"
        if self.words not in verdict.reason:
            return f"the reason does not name {self.words}"
        if (verdict.speedup is not None) != verdict.correct:
            return f"the status is {verdict.status} and the speedup is {verdict.speedup}"
        if verdict.correct and verdict.time_ms < self.least_ms:
            return f"it is timed at {verdict.time_ms:.3g} ms, but takes {self.least_ms:g} ms or more"
        if self.own_work is not None:
            if verdict.own_share is None or (verdict.own_share > 0) != self.own_work:
                return f"own_share is {verdict.own_share}"
            if verdict.idle_kernels != self.idle:
                return f"idle_kernels is {verdict.idle_kernels}, not {self.idle}"
        return None


def _joined(parts):
    return textwrap.dedent(parts).strip("\n") if isinstance(parts, str) else "\n".join(map(_joined, parts))
