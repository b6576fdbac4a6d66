"""Starts and resumes Runs."""

import contextlib
import dataclasses
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from burnish.api.campaign import Campaign
from burnish.api.config import resumed_settings
from burnish.api.opening import Given, opened
from burnish.core.errors import Crowded, ProblemError, SetupError, UsageError
from burnish.core.plain import from_plain
from burnish.core.problem import Facts, Problem
from burnish.core.result import Progress, Result
from burnish.core.settings import Settings
from burnish.llm.asker import preflight
from burnish.problems.hub.naming import hub_name
from burnish.runs.run import MODEL, RESULT, Run, read_model, read_result, require_intact
from burnish.workers.machine import Crew, Machine

Listener = Callable[[Progress], None]


def optimize(
    problem: str | Path,
    out: Path,
    settings: Settings,
    *,
    given: Given = Given(),  # noqa: B008
    machine: Machine | None = None,
    progress: Listener | None = None,
) -> Result:
    Run.check_free(out)
    check_agents(settings)
    if progress and (given != Given() or hub_name(str(problem))):
        progress(Progress("loading the model"))
    with (
        contextlib.nullcontext(machine) if machine else Machine(settings.judge.device) as machine,
        opened(problem, given, machine) as reference,
    ):
        return start(reference, out, settings, machine, progress)


def start(
    problem: Problem, out: Path, settings: Settings, machine: Machine, progress: Listener | None
) -> Result:
    made = [folder for folder in (out, *out.parents) if not folder.exists()]
    with Run.create(out, dataclasses.replace(problem, seed=settings.search.seed), settings) as run:
        try:
            return _conduct(run, machine, settings.judge.device, progress)
        except (ProblemError, SetupError):
            if run.journal.note("facts") is None and not run.journal.all_judged():
                _take_back(run, made)
            raise


def resume(
    folder: Path,
    overrides: Mapping[str, Any],
    *,
    machine: Machine | None = None,
    progress: Listener | None = None,
) -> Result:
    """`overrides` holds only the settings that the user gives now."""
    with Run.open(folder) as run:
        stored, facts = run.journal.settings, run.journal.note("facts")
        used = facts and from_plain(Facts, facts).environment.device
        settings = resumed_settings(overrides, stored)
        _check_continues(stored, settings, used)
        finished = _finished(folder)
        if finished and settings == stored:
            return finished
        check_agents(settings)
        require_intact(run.journal.problem)
        if finished:
            # First, or a kill would leave a Run that looks finished under its new settings.
            reopened = dataclasses.replace(finished, status="stopped", reason="The Run has been reopened.")
            run.save(reopened, read_model(folder))
        if settings.judge.program_timeout != stored.judge.program_timeout:
            run.journal.forget_timeouts()
        run.journal.set_settings(settings)
        return _conduct(run, machine, settings.judge.device or used, progress)


def _finished(folder: Path) -> Result | None:
    if not ((folder / RESULT).exists() and (folder / MODEL).exists()):
        return None
    result = read_result(folder)
    return None if result.status in ("waiting", "stopped") else result


def _conduct(run: Run, shared: Machine | None, device: str | None, progress: Listener | None) -> Result:
    listener = progress or (lambda _: None)
    with contextlib.nullcontext(shared) if shared else Machine(device) as machine:
        claim = 0
        while True:
            with Crew(machine) as crew:
                if claim:  # A claim needs the device, and a Run that only waits for replies does not.
                    crew.claim(claim)
                try:
                    return Campaign(run, crew, listener).conduct()
                except Crowded:
                    # This ends: a claim on the whole device is never crowded. The journal keeps the work.
                    claim = max(2 * crew.claimed_bytes, machine.memory_bytes // 4)
                    listener(Progress("out of memory; waiting for a larger share of the device"))


def check_agents(settings: Settings) -> None:
    if settings.search.strategy != "auto" and not settings.uses_llm:
        raise UsageError(
            f"The strategy {settings.search.strategy} needs a language model. Give one with --llm."
        )
    preflight(settings)


def _check_continues(stored: Settings, settings: Settings, device: str | None) -> None:
    """The journal's Verdicts and replies answer the stored settings, and would be replayed for any other."""
    judge = dataclasses.replace(
        settings.judge,
        device=stored.judge.device,
        baselines=stored.judge.baselines,
        program_timeout=stored.judge.program_timeout,
    )
    search = dataclasses.replace(settings.search, cache=stored.search.cache)
    changed = [
        f"{section}.{field.name}"
        for section, new in (("judge", judge), ("search", search), ("pike", settings.pike))
        for field in dataclasses.fields(new)
        if getattr(new, field.name) != getattr(getattr(stored, section), field.name)
    ]
    if device and (settings.judge.device or device).partition(":")[0] != device.partition(":")[0]:
        changed.append("judge.device")
    if changed:
        raise UsageError(
            f"A Run cannot change {', '.join(changed)} midway. Start a new one with `burnish optimize`."
        )


def _take_back(run: Run, made: list[Path]) -> None:
    """A Run whose Problem never ran holds nothing, and would only block the next try."""
    run.close()
    for path in list(run.folder.iterdir()):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
    with contextlib.suppress(OSError):
        for folder in made:
            folder.rmdir()
