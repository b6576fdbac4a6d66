"""What a study's config file holds. Each field of `StudySettings` is a section."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from burnish.api.config import resumed_settings
from burnish.core.attribution import Shown
from burnish.core.errors import UsageError
from burnish.core.feedback import CHANNELS, Channel
from burnish.core.plain import PlainError, from_plain
from burnish.core.settings import Budget, JudgeSettings, LlmSettings, Settings, require_positive

Control = Literal["no-plan", "generic-plan", "other-plan"]


@dataclass(frozen=True)
class Design:
    samples: int = 5
    """Children in each cell."""
    programs: int | None = None
    """How many of the Runs' Programs to study. None is all."""
    channels: tuple[Channel, ...] = CHANNELS
    forms: tuple[Shown, ...] = get_args(Shown)
    controls: tuple[Control, ...] = get_args(Control)
    fast: float = 1.12
    seed: int = 0
    """Orders the Programs."""

    def __post_init__(self) -> None:
        require_positive("attribute", samples=self.samples, programs=self.programs, fast=self.fast)
        for name in ("channels", "forms"):
            if not getattr(self, name):
                raise UsageError(f"attribute.{name} is empty. Name at least one, or leave the setting out.")


@dataclass(frozen=True)
class StudySettings:
    attribute: Design = field(default_factory=Design)
    judge: JudgeSettings = field(default_factory=JudgeSettings)
    budget: Budget = field(default_factory=Budget)
    llm: LlmSettings = field(default_factory=LlmSettings)
    roles: dict[str, LlmSettings] = field(default_factory=dict)


def checked(tables: Mapping[str, Any]) -> StudySettings:
    """Raises `PlainError`."""
    settings = from_plain(StudySettings, tables)
    for key in tables.get("judge", {}).keys() - {"device", "cluster", "program_timeout"}:
        raise PlainError(f"judge.{key} is not for a study, where each Run keeps its contract")
    if settings.budget.max_time is not None:
        raise PlainError("budget.max_time is not for a study; set attribute.programs")
    return settings


def study_settings(tables: Mapping[str, Any]) -> StudySettings:
    try:
        return checked(tables)
    except PlainError as error:
        raise UsageError(f"Bad setting: {error}") from None


def llm_settings(tables: Mapping[str, Any], of_run: Settings) -> Settings:
    """The models and the budget. Without `--llm`, the Run's models answer, and its writer is the coder."""
    given, stored = {name: tables[name] for name in ("budget", "llm", "roles") if name in tables}, Settings()
    if "spec" not in given.get("llm", {}):
        writer = "coder" if of_run.search.strategy == "stitch" else "optimizer"
        heirs = {"summariser": "summariser", "planner": "planner", "coder": writer}
        roles = {role: of_run.roles[source] for role, source in heirs.items() if source in of_run.roles}
        stored = dataclasses.replace(stored, llm=of_run.llm, roles=roles)
    return resumed_settings(given, stored)
