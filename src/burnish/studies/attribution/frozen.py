"""A Run as it stood when its study began: a copy, so that nothing of the study re-enters the search."""

import hashlib
import itertools
import os
import random
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from burnish.core.plain import from_plain
from burnish.core.problem import Environment, Facts
from burnish.core.settings import JudgeSettings
from burnish.core.verdict import Judged
from burnish.runs import disk, strict_json
from burnish.runs.journal import Journal
from burnish.runs.run import Run, require_intact

_STATES = "attribute/states"
_WRITTEN = ("agent/", "person/")


class FrozenRun(Run):
    """Its journal takes the study's reports and Verdicts, and has a name that no other command opens."""

    journal_name = "frozen.db"

    @classmethod
    def of(cls, origin: Path, journal: Journal, folder: Path, judge: JudgeSettings) -> Self:
        """Copies `origin`, whose `journal` is given, unless `folder` holds that copy already."""
        if not (path := folder / cls.journal_name).exists():
            require_intact(replace(journal.problem, folder=str(origin)))
            with disk.writing(folder):
                folder.mkdir(parents=True, exist_ok=True)
                for name in journal.problem.files:
                    _link_or_copy(origin / name, folder / name)
                journal.set_note(_STATES, [state.key for state in states_in(journal, "")])
                journal.copy_to(disk.draft_of(path))
                disk.publish(path)
        frozen = cls._hold(folder)
        stored = frozen.journal.settings
        here = replace(
            stored.judge,
            device=judge.device,
            cluster=judge.cluster,
            program_timeout=judge.program_timeout or stored.judge.program_timeout,
        )
        frozen.journal.set_settings(replace(stored, judge=here, search=replace(stored.search, cache=False)))
        return frozen


@dataclass(frozen=True)
class State:
    """A Program that an agent or a person wrote, as the search left it."""

    run: str
    region: str
    """The fingerprint of the Region that it is for. Empty for the whole Problem."""
    judged: Judged
    generation: int
    """1 for a first draft, and one more for each revision or repair since. 0 for a person's Program."""

    @property
    def key(self) -> str:
        return f"{self.region}/{self.judged.program.id}"

    @property
    def id(self) -> str:
        """Starts the ids of its Queries."""
        return hashlib.sha256(f"{self.run}/{self.key}".encode()).hexdigest()[:10]


def states_in(journal: Journal, run: str) -> list[State]:
    """In a frozen journal, only those from before the study."""
    regions = [key.split("/")[1] for key in journal.note_keys("region/") if key.endswith("/facts")]
    states = [state for region in ("", *regions) for state in _lineage(journal, run, region)]
    frozen = journal.note(_STATES)
    return states if frozen is None else [state for state in states if state.key in frozen]


def shuffled(states: Sequence[State], seed: int) -> list[State]:
    """The generations take turns, so that any first part is a fair sample of each."""
    generations = defaultdict(list)
    for state in sorted(states, key=lambda state: random.Random(f"{seed}/{state.id}").random()):
        generations[state.generation].append(state)
    turns = itertools.zip_longest(*(generations[number] for number in sorted(generations)))
    return [state for turn in turns for state in turn if state]


def peers(order: Sequence[State]) -> dict[str, State]:
    """By id, whose plan each borrows: a neighbour's in the order, of its Problem if there is one."""
    problems = defaultdict(list)
    for state in order:
        problems[state.run, state.region].append(state)
    return {
        state.id: group[abs(at - 1)]
        for group in (order, *problems.values())
        if len(group) > 1
        for at, state in enumerate(group)
    }


def name_for(origin: Path, journal: Journal) -> str:
    """Its digest holds when the Run is moved or resumed, and tells two Runs with one folder name apart."""
    first = journal.all_judged(lambda key: not key.startswith("final/"))[:1]
    identity = strict_json.dumps([replace(journal.problem, folder=""), journal.settings.search.seed, first])
    stem = re.sub(r"[^\w-]", "_", origin.resolve().name, flags=re.ASCII)[:60]
    return f"{stem}-{hashlib.sha256(identity.encode()).hexdigest()[:6]}"


def environment_of(journal: Journal) -> Environment:
    return from_plain(Facts, journal.note("facts")).environment


def _lineage(journal: Journal, run: str, region: str) -> Iterator[State]:
    starts = tuple(f"region/{region}/{kind}" if region else kind for kind in _WRITTEN)
    written = {x.program.id: x for x in reversed(journal.all_judged(lambda key: key.startswith(starts)))}
    for judged in reversed(written.values()):
        generation, seen, ancestor = 0, set(), written.get(judged.program.id)
        while ancestor and ancestor.program.origin == "agent" and ancestor.program.id not in seen:
            seen.add(ancestor.program.id)
            generation, ancestor = generation + 1, written.get(ancestor.program.parent or "")
        if judged.verdict.status != "unverifiable":
            yield State(run, region, judged, generation)


def _link_or_copy(source: Path, target: Path) -> None:
    """Weights can take gigabytes, and nothing writes to them."""
    target.unlink(missing_ok=True)
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
