"""Everything that a user can set. Each field of `Settings` is a section of the config file."""

import math
import re
from dataclasses import dataclass, field
from typing import Literal

from burnish.core.errors import UsageError
from burnish.core.feedback import CHANNELS, Channel

Precision = Literal["native", "fp16", "bf16"]
BaselineName = Literal["eager", "compile", "tuned", "autotune"]
ProtocolName = Literal["contract", "pike", "kernelbench"]
StrategyName = Literal["auto", "pike-b", "pike-o", "stitch"]
Form = Literal["off", "raw", "summary"]


def require_positive(section: str, *, or_zero: bool = False, **values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not (math.isfinite(value) and (value > 0 or (or_zero and value == 0))):
            wanted = "0 or more" if or_zero else "above 0"
            raise UsageError(f"{section}.{name} must be {wanted}, not {value}.")


@dataclass(frozen=True)
class JudgeSettings:
    device: str | None = None
    """`cuda` is every GPU, and `cuda:0,1` some. None picks `cuda` where there is a GPU, else `cpu`."""
    precision: Precision = "native"
    atol: float | None = None
    rtol: float | None = None
    baselines: tuple[BaselineName, ...] = ("eager", "compile", "tuned")
    """Eager is always measured, named or not."""
    program_timeout: float | None = None
    """Seconds for a Program to build and pass its checks. None leaves it to the judge."""
    protocol: ProtocolName = "contract"
    """A paper's looser check, in place of the accuracy contract."""
    cluster: str | None = None
    """The address of a Dask scheduler. Of `device`, only the kind then counts."""

    def __post_init__(self) -> None:
        if self.device is not None and not re.fullmatch(r"cpu|cuda(:\d+(,\d+)*)?", self.device):
            raise UsageError(f"The device must be cpu, cuda, cuda:N or cuda:N,M, not {self.device!r}.")
        if len(set(self.named_gpus)) < len(self.named_gpus):
            raise UsageError(f"The device {self.device} names a GPU twice.")
        if self.cluster and not re.fullmatch(
            r"((tcp|tls)://)?([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}", self.cluster
        ):
            raise UsageError(f"The cluster must be tcp://HOST:PORT or tls://HOST:PORT, not {self.cluster!r}.")
        require_positive("judge", or_zero=True, atol=self.atol, rtol=self.rtol)
        require_positive("judge", program_timeout=self.program_timeout)

    @property
    def device_kind(self) -> str | None:
        return self.device and self.device.partition(":")[0]

    @property
    def named_gpus(self) -> tuple[str, ...]:
        return tuple(f"cuda:{int(index)}" for index in re.findall(r"\d+", self.device or ""))

    @property
    def first_device(self) -> str | None:
        return self.named_gpus[0] if self.named_gpus else self.device


@dataclass(frozen=True)
class SearchSettings:
    strategy: StrategyName = "auto"
    rules: bool = True
    seed: int = 0
    cache: bool = True
    """Whether Region choices and stitched winners are read from, and written to, the user's cache."""

    def __post_init__(self) -> None:
        if abs(self.seed) >= 2**63:
            raise UsageError(f"search.seed must fit in 63 bits, and {self.seed} does not.")


@dataclass(frozen=True)
class Budget:
    """Hard caps on a whole Run, its resumes included."""

    max_queries: int = 300
    max_cost: float | None = None
    max_time: float | None = None

    def __post_init__(self) -> None:
        require_positive("budget", or_zero=True, max_queries=self.max_queries, max_cost=self.max_cost)
        require_positive("budget", max_time=self.max_time)


@dataclass(frozen=True)
class LlmSettings:
    """The model of every role (`[llm]`), or what differs for one role (`[roles.NAME]`)."""

    spec: str | None = None
    url: str | None = None
    key_env: str | None = None
    input_price: float | None = None
    """US dollars a million tokens, like `output_price`."""
    output_price: float | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    timeout: float | None = None
    concurrency: int | None = None
    retries: int | None = None
    backoff: float | None = None
    """Seconds before the first retry. Each further wait is twice as long."""

    def __post_init__(self) -> None:
        require_positive(
            "llm", max_tokens=self.max_tokens, timeout=self.timeout, concurrency=self.concurrency
        )
        require_positive("llm", or_zero=True, input_price=self.input_price, output_price=self.output_price)
        require_positive("llm", or_zero=True, temperature=self.temperature)
        require_positive("llm", or_zero=True, retries=self.retries, backoff=self.backoff)
        # The value stays out of the message: it is most likely a key.
        if self.key_env is not None and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", self.key_env):
            raise UsageError("llm.key_env must be the name of an environment variable, such as MY_API_KEY.")


@dataclass(frozen=True)
class PikeSettings:
    candidates: int = 10
    repairs: int = 5
    seeds: int = 4
    rank: Literal["round", "history"] = "round"
    brainstorm: bool = True

    def __post_init__(self) -> None:
        require_positive("pike", candidates=self.candidates, seeds=self.seeds)
        require_positive("pike", or_zero=True, repairs=self.repairs)


@dataclass(frozen=True)
class PikeOSettings:
    population: int = 25
    archive: int = 12
    islands: int = 3
    in_flight: int = 10
    explore: float = 0.2
    """The chance that a parent comes from its island. `exploit` is that of the archive."""
    exploit: float = 0.7
    crossover: bool = True
    """Whether a prompt holds other Programs beside the parent."""
    migration_interval: int = 50
    migration_share: float = 0.1

    def __post_init__(self) -> None:
        counts = ("population", "archive", "islands", "in_flight", "migration_interval")
        require_positive("pike_o", **{name: getattr(self, name) for name in counts})
        shares = {name: getattr(self, name) for name in ("explore", "exploit", "migration_share")}
        require_positive("pike_o", or_zero=True, **shares)
        if self.explore + self.exploit > 1 + 1e-9:
            raise UsageError("pike_o.explore and pike_o.exploit are chances, and may add up to 1 at most.")
        if self.migration_share > 1:
            raise UsageError(f"pike_o.migration_share must be 1 or less, not {self.migration_share}.")


@dataclass(frozen=True)
class StitchSettings:
    iterations: int = 15
    replans: int = 2
    language: Literal["any", "cuda", "triton"] = "any"
    """What the Coder writes its kernels in."""

    def __post_init__(self) -> None:
        require_positive("stitch", iterations=self.iterations)
        require_positive("stitch", or_zero=True, replans=self.replans)


@dataclass(frozen=True)
class AutoSettings:
    regions: int = 3
    """How many of the hottest Regions go to the agents."""
    candidates: int = 3
    """For each Region, in each round."""
    repairs: int = 3
    patience: int = 3
    """A Region is left after so many rounds in a row without a gain."""

    def __post_init__(self) -> None:
        require_positive("auto", candidates=self.candidates, patience=self.patience)
        require_positive("auto", or_zero=True, regions=self.regions, repairs=self.repairs)


@dataclass(frozen=True)
class Use:
    """One channel's place in a prompt."""

    channel: Channel
    form: Literal["raw", "summary"] = "raw"
    weight: float = 0.5
    """How reliably it helps, from 0 to 1. The heaviest comes first, and is the last to be shortened."""


@dataclass(frozen=True)
class FeedbackPolicy:
    """By a Verdict's status, the channels that report on an agent's or a person's Program.

    None leaves that to the search.
    """

    correct: tuple[Use, ...] | None = None
    wrong: tuple[Use, ...] | None = None
    failed: tuple[Use, ...] | None = None
    timeout: tuple[Use, ...] | None = None

    def __post_init__(self) -> None:
        for status, uses in vars(self).items():
            if len({use.channel for use in uses or ()}) < len(uses or ()):
                raise UsageError(f"feedback.policy.{status} names a channel twice.")
            if not all(0 <= use.weight <= 1 for use in uses or ()):
                raise UsageError(f"Each weight in feedback.policy.{status} must lie between 0 and 1.")

    def uses(self, status: str) -> list[Use] | None:
        found = vars(self).get(status)
        return None if found is None else sorted(found, key=lambda use: -use.weight)


@dataclass(frozen=True)
class FeedbackSettings:
    debugger: Form = "raw"
    analyzer: Form = "raw"
    profiler: Form = "raw"
    notes: Form = "raw"
    retrieval: bool = True
    docs: str | None = None
    """A folder of documents for the Planner and the Verifier. None is Burnish's own guide."""
    policy: FeedbackPolicy = field(default_factory=FeedbackPolicy)
    """As `burnish attribute` writes it. A channel that is `off` above stays off."""

    @property
    def has_summaries(self) -> bool:
        forms = {channel: getattr(self, channel) for channel in CHANNELS}
        uses = [use for found in vars(self.policy).values() for use in found or ()]
        return "summary" in (*forms.values(), *(use.form for use in uses if forms[use.channel] != "off"))


@dataclass(frozen=True)
class Settings:
    judge: JudgeSettings = field(default_factory=JudgeSettings)
    search: SearchSettings = field(default_factory=SearchSettings)
    budget: Budget = field(default_factory=Budget)
    llm: LlmSettings = field(default_factory=LlmSettings)
    roles: dict[str, LlmSettings] = field(default_factory=dict)
    pike: PikeSettings = field(default_factory=PikeSettings)
    pike_o: PikeOSettings = field(default_factory=PikeOSettings)
    stitch: StitchSettings = field(default_factory=StitchSettings)
    auto: AutoSettings = field(default_factory=AutoSettings)
    feedback: FeedbackSettings = field(default_factory=FeedbackSettings)

    @property
    def uses_llm(self) -> bool:
        return any(llm.spec for llm in (self.llm, *self.roles.values()))

    @property
    def reaches_out(self) -> bool:
        """If so, an error may quote an address or what a command printed, which no page should pass on."""
        return self.uses_llm or bool(self.judge.cluster)
