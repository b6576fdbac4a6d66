"""The flags that several commands share, and the setting that each one stands for."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from burnish.cli.exits import Exit
from burnish.core.errors import UsageError

Command = Callable[..., Exit]

Json = Annotated[bool, Option("--json", help="Print one JSON object on standard output.")]
Device = Annotated[
    str | None,
    Option(
        metavar="cpu|cuda|cuda:N,M", help="cuda is every GPU. Default: cuda where there is one, else cpu."
    ),
]
ProgramTimeout = Annotated[
    float | None, Option(metavar="SECONDS", help="Time for one Program to build and pass its checks.")
]
Cluster = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="A Dask scheduler, such as tcp://HOST:8786, whose workers judge."),
]
Hints = Annotated[
    list[str] | None, Option("--hint", metavar="TEXT", help="Advice for the agents. Repeatable.")
]
StartFrom = Annotated[
    Path | None,
    Option(
        metavar="PROGRAM",
        help="A file with ModelNew, or a Run's folder. It competes, and the agents build on it.",
    ),
]
LlmUrl = Annotated[str | None, Option(metavar="URL", help="An OpenAI-compatible server.")]
LlmFor = Annotated[
    list[str] | None, Option(metavar="ROLE=SPEC", help="Another model for one role. Repeatable.")
]
Seed = Annotated[int | None, Option(metavar="N", help="Seeds the model's constructor. Default: 0.")]
Config = Annotated[Path | None, Option(metavar="FILE.toml", help="Settings from a file. Flags override it.")]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="SECTION.KEY=VALUE", help="Any setting; overrides flags. Repeatable."),
]
Runs = Annotated[list[Path], Argument(metavar="RUN...", help="Runs, or folders of them as bench writes.")]
ProblemSpec = Annotated[
    str,
    Argument(
        metavar="PROBLEM",
        help="A Python file with Model and get_inputs, hf:NAME[@REVISION][#SUBMODULE], timm:NAME, "
        "a CUDA kernel's TOML, or a Run's folder.",
    ),
]


def given_flags(
    inputs: Annotated[
        list[str] | None,
        Option(
            "--input",
            metavar="NAME=DTYPE[SIZES]",
            help="Such as 'input_ids=int64[batch,seq]'; add :LOW..HIGH for its values. Repeatable.",
        ),
    ] = None,
    dims: Annotated[
        list[str] | None,
        Option("--dim", metavar="NAME=SIZES", help="Such as batch=1,8,32 or seq=16..512. Repeatable."),
    ] = None,
    examples: Annotated[
        Path | None, Option(metavar="FILE", help="Real calls, from a .safetensors, .npz or .pt file.")
    ] = None,
    weights: Annotated[
        Path | None, Option(metavar="FILE", help="A state_dict, from a .safetensors or .pt file.")
    ] = None,
) -> dict[str, Any]:
    from burnish.api.opening import Given

    return {"given": Given(tuple(inputs or ()), tuple(dims or ()), examples, weights)}


def judge_flags(
    device: Device = None,
    precision: Annotated[
        str | None, Option(metavar="native|fp16|bf16", help="The accuracy contract. Default: native.")
    ] = None,
    atol: Annotated[
        float | None, Option(metavar="X", help="Add an element-wise test with this absolute tolerance.")
    ] = None,
    rtol: Annotated[
        float | None, Option(metavar="X", help="Add an element-wise test with this relative tolerance.")
    ] = None,
    baselines: Annotated[
        str | None,
        Option(
            metavar="NAMES",
            help="Comma-separated, from eager, compile, tuned and autotune. "
            "Default: the first three; for check, eager.",
        ),
    ] = None,
    protocol: Annotated[
        str | None,
        Option(
            metavar="contract|pike|kernelbench",
            help="A paper's looser check in place of the accuracy contract. Default: contract.",
        ),
    ] = None,
    program_timeout: ProgramTimeout = None,
    cluster: Cluster = None,
) -> dict[str, Any]:
    return {
        "judge.cluster": cluster,
        "judge.device": device,
        "judge.precision": precision,
        "judge.atol": atol,
        "judge.rtol": rtol,
        "judge.baselines": None if baselines is None else tuple(split_commas(baselines)),
        "judge.protocol": protocol,
        "judge.program_timeout": program_timeout,
    }


def profile_flags(
    device: Device = None,
    precision: Annotated[
        str | None,
        Option(
            metavar="native|fp16|bf16",
            help="The accuracy contract, which sets the roofline too. Default: a Run's own, else native.",
        ),
    ] = None,
    program_timeout: ProgramTimeout = None,
) -> dict[str, Any]:
    return {"judge.device": device, "judge.precision": precision, "judge.program_timeout": program_timeout}


def place_flags(
    device: Device = None, program_timeout: ProgramTimeout = None, cluster: Cluster = None
) -> dict[str, Any]:
    return {"judge.device": device, "judge.program_timeout": program_timeout, "judge.cluster": cluster}


def seed_flag(seed: Seed = None) -> dict[str, Any]:
    return {"search.seed": seed}


def llm_flags(
    llm: Annotated[str | None, Option(metavar="SPEC", help="PROVIDER:MODEL, command:CMD or files.")] = None,
    llm_url: LlmUrl = None,
    llm_for: LlmFor = None,
    max_queries: Annotated[
        int | None, Option(metavar="N", help="Hard cap on LLM queries, resumes included.")
    ] = None,
    max_cost: Annotated[
        float | None, Option(metavar="USD", help="Hard cap on the LLM cost, resumes included.")
    ] = None,
    config: Config = None,
    assignments: Assignments = None,
) -> dict[str, Any]:
    return {
        "llm.spec": llm,
        "llm.url": llm_url,
        **dict(map(_role_spec, llm_for or ())),
        "budget.max_queries": max_queries,
        "budget.max_cost": max_cost,
        "config": config,
        "assignments": assignments,
    }


def search_flags(
    llm: Annotated[
        str | None,
        Option(metavar="SPEC", help="PROVIDER:MODEL, command:CMD or files. Without it only the rules run."),
    ] = None,
    llm_url: LlmUrl = None,
    llm_for: LlmFor = None,
    strategy: Annotated[
        str | None, Option(metavar="auto|pike-b|pike-o|stitch", help="How the agents search. Default: auto.")
    ] = None,
    docs: Annotated[
        str | None,
        Option(metavar="DIR", help="Documents for the Planner and the Verifier. Default: Burnish's guide."),
    ] = None,
    no_rules: Annotated[bool, Option("--no-rules", help="Skip the deterministic rules.")] = False,
    max_queries: Annotated[
        int | None, Option(metavar="N", help="Hard cap on a Run's LLM queries. Default: 300.")
    ] = None,
    max_cost: Annotated[float | None, Option(metavar="USD", help="Hard cap on a Run's LLM cost.")] = None,
    max_time: Annotated[float | None, Option(metavar="SECONDS", help="Hard cap on a Run's search.")] = None,
    seed: Seed = None,
    no_cache: Annotated[
        bool, Option("--no-cache", help="Neither read nor write the cache of Regions' choices and winners.")
    ] = False,
    config: Config = None,
    assignments: Assignments = None,
) -> dict[str, Any]:
    return {
        **llm_flags(llm, llm_url, llm_for, max_queries, max_cost, config, assignments),
        **seed_flag(seed),
        "search.strategy": strategy,
        "search.rules": False if no_rules else None,
        "search.cache": False if no_cache else None,
        "feedback.docs": docs,
        "budget.max_time": max_time,
    }


def taking(
    *groups: Callable[..., dict[str, Any]], check: Callable[[dict[str, Any]], object] | None = None
) -> Callable[[Command], Command]:
    """Gives a command the flags of `groups`, and hands it what the user set as `overrides`.

    What `given_flags` holds is no setting, and arrives as `given`. `check` is for a config file with
    sections of its own.
    """

    def decorate(command: Command) -> Command:
        own = [
            p for p in inspect.signature(command).parameters.values() if p.name not in ("overrides", "given")
        ]
        shared = {group: inspect.signature(group).parameters for group in groups}

        @functools.wraps(command)
        def run(**arguments: Any) -> Exit:
            from burnish.api.config import read_overrides

            flags: dict[str, Any] = {}
            for group, names in shared.items():
                flags |= group(**{name: arguments.pop(name) for name in names})
            if "given" in flags:
                arguments["given"] = flags.pop("given")
            config, assignments = flags.pop("config", None), flags.pop("assignments", None)
            return command(overrides=read_overrides(config, assignments or (), flags, check), **arguments)

        parameters = [*own, *(p for group in shared.values() for p in group.values())]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in parameters}
        return run

    return decorate


def judge_overrides(overrides: dict[str, Any]) -> dict[str, Any]:
    """Refuses a bad value in the same words as the commands that take every setting."""
    from burnish.api.config import settings_from

    settings_from(overrides)
    return dict(overrides.get("judge", {}))


def split_commas(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _role_spec(text: str) -> tuple[str, str]:
    role, _, spec = (part.strip() for part in text.partition("="))
    if not (role.isidentifier() and spec):
        raise UsageError(f"--llm-for takes ROLE=SPEC, such as fixer=openai:MODEL, not {text!r}.")
    return f"roles.{role}.spec", spec
