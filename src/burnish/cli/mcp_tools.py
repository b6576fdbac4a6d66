"""The tools of `burnish mcp`. Their docstrings and descriptions are what a coding agent reads."""

import asyncio
import inspect
import os
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Annotated, Any, TypeVar

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from burnish.api.opening import Given
from burnish.api.session import Session
from burnish.api.session_answers import (
    Briefing,
    Feedback,
    Judgement,
    Listing,
    Outcome,
    Page,
    Standing,
    bounded,
)
from burnish.api.session_desk import REFERENCE
from burnish.cli.exits import report_bug
from burnish.core.errors import BurnishError
from burnish.core.settings import Precision

T = TypeVar("T")
_POLL_S = 0.25
_HEARTBEAT_S = 5
_INSTRUCTIONS = """\
Burnish judges whether a Program, a file that defines ModelNew, computes what a reference PyTorch model or \
CUDA kernel does, and how much faster. Call open_run, then inspect, whose contract a Program must follow. \
run_rules gives a strong result at no cost in tokens. Then profile, submit and read the Verdicts until you \
stop gaining, and call finish, which writes model.py. Calls run one at a time and may take minutes. If one \
times out, its work goes on: call it again for the answer. Relative paths start in the server's folder."""


def _about(description: str) -> Any:
    return Field(description=description)


ProgramId = Annotated[str, _about("A Program's id.")]
ProgramOrReference = Annotated[str, _about(f"A Program's id, or '{REFERENCE}'.")]
Offset = Annotated[int, Field(ge=0, description="The `next_offset` of the page before.")]


def server_for(session: Session) -> MCPServer:
    server = MCPServer("burnish", instructions=_INSTRUCTIONS, log_level="WARNING")
    tools = Tools(session)
    writing: list[Callable[..., Any]] = [tools.open_run, tools.run_rules, tools.submit, tools.finish]
    reading: list[Callable[..., Any]] = [tools.inspect, tools.list_programs, tools.read_program]
    for tool in (*writing, tools.profile, tools.diagnose, *reading):
        hints = ToolAnnotations(read_only_hint=tool in reading)
        server.add_tool(tool, description=" ".join((inspect.getdoc(tool) or "").split()), annotations=hints)
    return server


class Tools:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def open_run(
        self,
        context: Context,
        problem: Annotated[
            str | None,
            _about("A Python file with Model and get_inputs, hf:NAME, timm:NAME, or a CUDA kernel's TOML."),
        ] = None,
        run: Annotated[str | None, _about("The Run's folder. Default: runs/<the problem's name>.")] = None,
        precision: Annotated[
            Precision | None,
            _about("The accuracy contract. Default: native. Loosen it only if the user asks."),
        ] = None,
        inputs: Annotated[tuple[str, ...], _about("For a hub model, such as 'input_ids=int64[1,seq]'.")] = (),
        dims: Annotated[tuple[str, ...], _about("The sizes of named dims, such as 'seq=128'.")] = (),
        examples: Annotated[str | None, _about("A .safetensors, .npz or .pt file of real calls.")] = None,
        weights: Annotated[str | None, _about("A .safetensors or .pt file with a state_dict.")] = None,
    ) -> Standing:
        """Start a new Run of `problem`, or give `run` alone to go on with an earlier Run. The other tools
        work on this Run. Any that was open before is closed, and keeps all its work."""
        given = Given(inputs, dims, _path(examples), _path(weights))
        return await self._answer(context, self._session.open(problem, _path(run), given, precision))

    async def inspect(self, context: Context) -> Briefing:
        """Read this before writing a Program: the reference's source, its inputs and outputs, the device, the
        accuracy required, what a Program must do, how to build kernels here, and the best Program so far."""
        return await self._answer(context, self._session.at_desk(lambda desk: desk.brief()))

    async def run_rules(self, context: Context) -> Standing:
        """Run Burnish's deterministic rewrites, kernels and compilers, which can take minutes. Their best
        Program is the one to beat, and `read_program` shows it."""
        return await self._answer(context, self._session.at_desk(lambda desk: desk.run_rules()))

    async def submit(
        self,
        context: Context,
        source: Annotated[
            str | None, _about("A whole file: Python that defines ModelNew, or CUDA for a kernel's Problem.")
        ] = None,
        path: Annotated[str | None, _about("In place of `source`: such a file, or a Run's folder.")] = None,
        label: Annotated[str, Field(max_length=80, description="A few words on what it tries.")] = "",
    ) -> Judgement:
        """Check a Program against the reference and, if it is correct, time it against eager PyTorch. A wrong
        or broken Program is no error: its status, reason and log say what happened. The Run keeps every
        submission, and the same source again gets the stored Verdict."""
        work = self._session.at_desk(lambda desk: desk.submit(source, _path(path), label))
        return await self._answer(context, work)

    async def profile(self, context: Context, program: ProgramOrReference = REFERENCE) -> Feedback:
        """Show where one call's time goes in the reference or a correct Program: its costliest kernels, gaps,
        copies and launches, with Nsight Compute's findings where that tool can run."""
        work = self._session.at_desk(lambda desk: desk.report(program, ["profiler"]))
        return await self._answer(context, work)

    async def diagnose(self, context: Context, program: ProgramId) -> Feedback:
        """Look for faults in a Program, correct or not. The debugger gives compiler diagnostics and
        compute-sanitizer's findings; the analyzer, the loop structure of its CUDA and Triton kernels."""
        work = self._session.at_desk(lambda desk: desk.report(program, ["debugger", "analyzer"]))
        return await self._answer(context, work)

    async def list_programs(self, context: Context, offset: Offset = 0) -> Listing:
        """List the Run's Programs, whoever wrote them: the fastest first, then the faulty ones."""
        return await self._answer(context, self._session.at_desk(lambda desk: desk.listing(offset)))

    async def read_program(self, context: Context, program: ProgramOrReference, offset: Offset = 0) -> Page:
        """Read a Program's Verdict and its source as it was judged, which is what line numbers in logs refer
        to. A long source comes in pages."""
        return await self._answer(context, self._session.at_desk(lambda desk: desk.read(program, offset)))

    async def finish(self, context: Context) -> Outcome:
        """Judge the leaders afresh against every baseline, and write the winner as model.py,
        with result.json. Report these figures, not those of `submit`. Whatever the Run's own search has left
        runs first: the rules, and Burnish's agents if the user has given the Run a language model. You may
        submit more afterwards, and finish again."""
        return await self._answer(context, self._session.finish())

    async def _answer(self, context: Context, work: Future[T]) -> T:
        """Reports each stage, and repeats it, since clients give up on a call that stays silent."""
        waiting, began = asyncio.wrap_future(work), time.monotonic()
        stage, said_at = "", began
        try:
            while not (await asyncio.wait([waiting], timeout=_POLL_S))[0]:
                now, current = time.monotonic(), self._session.progress.stage
                if current != stage or now > said_at + _HEARTBEAT_S:
                    stage, said_at = current, now
                    await context.report_progress(round(now - began, 2), None, stage)
        finally:
            waiting.cancel()  # Drops work that is still queued.
        try:
            return waiting.result()
        except BurnishError as error:
            raise ToolError(bounded(str(error), 3000, 1000)) from None
        except Exception as bug:
            report_bug(traceback.format_exc())
            cause = bounded(f"{type(bug).__name__}: {bug}", 1000, 1000)
            raise ToolError(
                f"This is a bug in Burnish; the server's log has the traceback. {cause}"
            ) from None


def _path(text: str | None) -> Path | None:
    if text and "\0" in text:
        raise ToolError("A path cannot hold a null character.")
    return Path(os.path.expanduser(text)) if text else None
