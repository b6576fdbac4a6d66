"""Opens a study's folder: its Logbook, and a frozen copy of each Run."""

import contextlib
import dataclasses
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from burnish.core.errors import UsageError
from burnish.core.problem import Environment
from burnish.core.settings import JudgeSettings, Settings
from burnish.llm.asker import preflight
from burnish.llm.endpoint import endpoint_for
from burnish.runs.finding import runs_in
from burnish.runs.journal import Journal
from burnish.runs.logbook import Logbook
from burnish.runs.run import copy_of_journal
from burnish.studies.attribution.cells import RECIPIENT
from burnish.studies.attribution.frozen import FrozenRun, environment_of, name_for, states_in
from burnish.studies.attribution.settings import Design, llm_settings, study_settings


@dataclass(frozen=True)
class Opened:
    logbook: Logbook
    runs: dict[str, FrozenRun]
    origins: tuple[Path, ...]
    """The Runs' own folders, in the same order."""
    environment: Environment
    """The first Run's."""
    design: Design
    settings: Settings
    """The judge's place, the models and the budget."""
    roles: tuple[str, ...]
    remarks: tuple[str, ...]
    """On the Runs and the Programs that are left out."""

    @property
    def transfer(self) -> bool:
        return RECIPIENT in self.roles


@contextlib.contextmanager
def opened(folders: Sequence[Path], out: Path, overrides: Mapping[str, Any]) -> Iterator[Opened]:
    """Whatever can be refused is refused before `out` is made."""
    given = study_settings(overrides)
    with contextlib.ExitStack() as held:
        with contextlib.ExitStack() as copies:
            found = {folder: copies.enter_context(copy_of_journal(folder)) for folder in runs_in(folders)}
            journals = {folder: journal for folder, journal in found.items() if states_in(journal, "")}
            if not journals:
                raise UsageError(
                    f"No agent's Program has been judged in {next(iter(found))}"
                    f"{' or the other Runs' * (len(found) > 1)}. Search with --llm first."
                )
            first, judge = next(iter(journals.values())), _judge(journals, given.judge)
            settings = dataclasses.replace(llm_settings(overrides, first.settings), judge=judge)
            roles = ("planner", "coder", *["summariser"] * ("summary" in given.attribute.forms))
            roles += (RECIPIENT,) * (RECIPIENT in settings.roles)
            preflight(settings, roles)

            logbook = held.enter_context(Logbook.at(out, "burnish attribute", settings))
            origins = _named(journals, logbook.journal.note("runs") or ())
            _require_same_study(logbook, list(origins), settings, roles)
            runs = {
                name: held.enter_context(FrozenRun.of(folder, journals[folder], out / "frozen" / name, judge))
                for name, folder in origins.items()
            }
            environment = environment_of(first)
            remarks = [
                f"{x.name} is left out: "
                + (
                    "it is a copy of another Run."
                    if x in journals
                    else "no agent's Program was judged in it."
                )
                for x in found
                if x not in origins.values()
            ] + [
                f"{folder.name} has newer Programs than this study. For those, choose another folder with -o."
                for name, folder in origins.items()
                if len(states_in(journals[folder], name)) > len(states_in(runs[name].journal, name))
            ]
        yield Opened(
            logbook,
            runs,
            tuple(origins.values()),
            environment,
            given.attribute,
            settings,
            roles,
            tuple(remarks),
        )


def _named(journals: Mapping[Path, Journal], known: Sequence[str]) -> dict[str, Path]:
    """Leaves out copies, whose Programs would count twice. A renamed Run keeps the name that is `known`."""
    names = {folder: name_for(folder, journal) for folder, journal in journals.items()}
    unclaimed = [name for name in known if name not in names.values()]
    origins: dict[str, Path] = {}
    seen = set()
    for folder in sorted(names, key=lambda folder: names[folder] not in known):
        name, digest = names[folder], names[folder].rpartition("-")[2]
        content = (digest, *(state.key for state in states_in(journals[folder], "")))
        if name not in known and (former := next((x for x in unclaimed if x.endswith(digest)), None)):
            unclaimed.remove(name := former)
        if name in known or content not in seen:
            origins.setdefault(name, folder)
        seen.add(content)
    return origins


def _judge(journals: Mapping[Path, Journal], given: JudgeSettings) -> JudgeSettings:
    kinds = {environment_of(journal).device.partition(":")[0]: folder for folder, journal in journals.items()}
    if len(kinds) > 1:
        raise UsageError(
            f"{kinds['cpu']} is a Run on a CPU and {kinds['cuda']} on a GPU, but a study has one judge. "
            "Study each kind by itself."
        )
    (kind,) = kinds
    if given.device_kind not in (None, kind):
        raise UsageError(f"The Runs' Programs are for {kind}, not for {given.device}. Leave out --device.")
    return dataclasses.replace(given, device=given.device or kind, cluster=given.cluster or None)


def _require_same_study(logbook: Logbook, runs: list[str], settings: Settings, roles: Sequence[str]) -> None:
    """Replies of two models in one role would pass for an effect of the feedback."""
    journal = logbook.journal
    answered = {call.query for call in journal.calls(texts=False) if call.reply}
    heard = {query.role for query in journal.queries() if query.id in answered}
    if answered and (missing := [name for name in journal.note("runs") or () if name not in runs]):
        raise UsageError(
            f"The study in {logbook.folder} is of other Runs, such as {missing[0].rpartition('-')[0]}. "
            "Name them all again, or choose another folder with -o."
        )
    models = journal.note("models") or {}
    for role in roles:
        endpoint = endpoint_for(settings, role)
        model = hashlib.sha256(ascii((endpoint.provider, endpoint.model, endpoint.temperature)).encode())
        if role in heard and models[role] != model.hexdigest():
            raise UsageError(
                f"The study in {logbook.folder} began with another model or temperature as its {role}. "
                "Give the same again, or choose another folder with -o."
            )
        models[role] = model.hexdigest()
    journal.set_note("runs", runs)
    journal.set_note("models", models)
    journal.set_settings(settings)
