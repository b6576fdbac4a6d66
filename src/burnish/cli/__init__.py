"""The `burnish` command. Each command imports its machinery when it runs, so that `--help` is quick."""

import gc
import io
import sys
from typing import Annotated

import typer

from burnish.cli.attribute import attribute
from burnish.cli.audit import audit
from burnish.cli.bench import bench
from burnish.cli.check import check
from burnish.cli.doctor import doctor
from burnish.cli.exits import exiting, treat_sigterm_as_interrupt
from burnish.cli.mcp import mcp
from burnish.cli.optimize import optimize
from burnish.cli.play import play
from burnish.cli.profile import profile
from burnish.cli.report import report
from burnish.cli.resume import resume
from burnish.cli.train import collect, grpo

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

for _command in (optimize, resume, check, audit, profile, bench, report, attribute, play, mcp, doctor):
    app.command()(exiting(_command))

_train = typer.Typer(no_args_is_help=True, help="Train a coder on the judge's rewards.")
app.add_typer(_train, name="train")
for _command in (collect, grpo):
    _train.command()(exiting(_command))


def _show_version(wanted: bool) -> None:
    if not wanted:
        return
    from importlib import metadata

    try:
        typer.echo(f"burnish {metadata.version('burnish')}")
    except metadata.PackageNotFoundError:
        typer.echo("burnish (run from its source, not installed)")
    raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """A PyTorch model in, a faster checked program out."""


def main() -> None:
    treat_sigterm_as_interrupt()
    gc.set_threshold(50_000)  # A resume reads millions of objects that all stay alive.
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A Program's output or a file's name may hold what the terminal's encoding cannot.
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="burnish")
