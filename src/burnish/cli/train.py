"""`burnish train collect` and `burnish train grpo`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from burnish.cli.exits import Exit
from burnish.cli.flags import Json, Runs, llm_flags, place_flags, taking


def collect(
    runs: Runs,
    out: Annotated[Path, Option("-o", metavar="SAMPLES", help="A new or empty folder.")] = Path(
        "runs/samples"
    ),
    test_share: Annotated[float, Option(metavar="X", help="A Problem's chance to be held out.")] = 0.2,
    seed: Annotated[int, Option(metavar="N", help="Decides which Problems are held out.")] = 0,
    as_json: Json = False,
) -> Exit:
    """Make samples for training from the agents' turns in Runs, split by Problem."""
    from burnish.learn.train.collect import collect as collect_samples
    from burnish.learn.train.views import collected_view
    from burnish.report.progress import spinner
    from burnish.report.terminal import show

    with spinner("reading the Runs"):
        collected = collect_samples(runs, out, test_share, seed)
    show(collected, collected_view(collected, out), as_json=as_json)
    return Exit.DONE


def _policy_flags(
    model: Annotated[
        str | None,
        Option(metavar="NAME", help="The model to train: a name on the Hugging Face hub, or a folder."),
    ] = None,
    reward: Annotated[
        str | None,
        Option(metavar="KIND", help="rubric (the default), no-rubric, no-anti-hacking or rule-only."),
    ] = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="Seeds the adapter and the rollouts. Default: 0.")
    ] = None,
    merge: Annotated[
        bool, Option("--merge", help="Also write OUT/model, for a server that takes no adapter.")
    ] = False,
) -> dict[str, Any]:
    return {"policy.model": model, "reward.kind": reward, "policy.seed": seed, "policy.merge": merge or None}


def _check_config(tables: dict[str, Any]) -> None:
    from burnish.learn.train.settings import checked

    checked(tables)


@taking(_policy_flags, place_flags, llm_flags, check=_check_config)
def grpo(
    overrides: dict[str, Any],
    samples: Annotated[
        Path, Argument(metavar="SAMPLES", help="A folder that `burnish train collect` wrote.")
    ],
    out: Annotated[
        Path, Option("-o", metavar="OUT", help="Holds the checkpoints, the rollouts and the adapter.")
    ] = Path("runs/coder"),
    as_json: Json = False,
) -> Exit:
    """Train a LoRA adapter with GRPO, rewarded by the judge. --llm is the rubric model.

    The same command again goes on from the last checkpoint.
    """
    from burnish.learn.train.settings import train_settings
    from burnish.learn.train.training import is_first_process, train
    from burnish.learn.train.views import training_view
    from burnish.report.progress import Board
    from burnish.report.terminal import show
    from burnish.runs.logbook import resumed_by_repeating

    with resumed_by_repeating():
        training = train(samples, out, train_settings(overrides), Board().log)
    if is_first_process():
        show(training, training_view(training, out), as_json=as_json)
    return Exit.DONE
