"""A folder of samples: single turns of a coder, and the Problems on which replies to them are judged."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from burnish.core.errors import UsageError
from burnish.core.plain import from_plain
from burnish.core.problem import Facts, Problem
from burnish.core.settings import JudgeSettings, Precision
from burnish.runs import strict_json

FORMAT = 1
MANIFEST, TRAIN, TEST, TENSORS = "samples.json", "train.jsonl", "test.jsonl", "tensors"

Skill = Literal["generate", "improve"]


@dataclass(frozen=True)
class Message:
    role: str
    content: str


@dataclass(frozen=True)
class Sample:
    id: str
    skill: Skill
    problem: str
    """The key of its Subject."""
    prompt: tuple[Message, ...]
    reply: str = ""
    """For a warm start: the Run's own reply, if its Program was correct and had a kernel."""


@dataclass(frozen=True)
class Subject:
    """A Problem, under the contract that its prompts describe."""

    problem: Problem
    facts: Facts
    held_out: bool
    precision: Precision = "native"
    atol: float | None = None
    rtol: float | None = None

    @property
    def device(self) -> str:
        return self.facts.environment.device.partition(":")[0]

    def judged_under(self, settings: JudgeSettings) -> JudgeSettings:
        return replace(
            settings, precision=self.precision, atol=self.atol, rtol=self.rtol, baselines=("eager",)
        )


@dataclass(frozen=True)
class Manifest:
    format: int
    problems: dict[str, Subject]


@dataclass(frozen=True)
class Samples:
    subjects: dict[str, Subject]
    train: tuple[Sample, ...]
    test: tuple[Sample, ...]

    @property
    def device(self) -> str:
        return next(iter(self.subjects.values())).device

    def texts(self) -> dict[str, str]:
        """By file name."""
        stored = {key: replace(x, problem=replace(x.problem, folder="")) for key, x in self.subjects.items()}
        return {
            TRAIN: _lines(self.train),
            TEST: _lines(self.test),
            MANIFEST: strict_json.dumps(Manifest(FORMAT, stored), indent=1) + "\n",
        }


def read_samples(folder: Path) -> Samples:
    subjects = {}
    for key, subject in _manifest(folder).problems.items():
        tensors = str((folder / TENSORS / key).absolute()) if subject.problem.files else ""
        subjects[key] = replace(subject, problem=replace(subject.problem, folder=tensors))
    seen: set[str] = set()
    return Samples(subjects, *(_side(folder, name, subjects, seen) for name in (TRAIN, TEST)))


def _lines(samples: Sequence[Sample]) -> str:
    return "".join(strict_json.dumps(sample) + "\n" for sample in samples)


def _manifest(folder: Path) -> Manifest:
    try:
        data = strict_json.loads(_text(folder, MANIFEST))
        if strict_json.format_of(data) > FORMAT:
            raise UsageError(
                f"{folder} has format {data['format']}, and this Burnish reads samples up to format "
                f"{FORMAT}. Upgrade Burnish."
            )
        manifest = from_plain(Manifest, data)
    except (ValueError, TypeError) as error:
        raise UsageError(f"{folder / MANIFEST} is damaged: {error}. Collect the samples again.") from None
    if not manifest.problems:
        raise UsageError(f"{folder / MANIFEST} lists no Problem. Collect the samples again.")
    return manifest


def _side(folder: Path, name: str, subjects: dict[str, Subject], seen: set[str]) -> tuple[Sample, ...]:
    """People filter and edit these files, so each line is checked."""
    samples = []
    for number, line in enumerate(_text(folder, name).split("\n"), 1):
        if not line.strip():
            continue
        where = f"Line {number} of {folder / name}"
        try:
            sample = from_plain(Sample, json.loads(line))
        except (ValueError, TypeError) as error:
            raise UsageError(f"{where} is no sample: {error}. Mend it or remove it.") from None
        if not sample.prompt:
            raise UsageError(f"{where} has an empty prompt. Mend it or remove it.")
        if sample.problem not in subjects:
            raise UsageError(f"{where} names the Problem {sample.problem!r}, which {MANIFEST} lacks.")
        if subjects[sample.problem].held_out != (name == TEST):
            raise UsageError(f"{where} is for a Problem on the other side of the split. Remove it.")
        if sample.id in seen:
            raise UsageError(f"{where} repeats the id {sample.id!r}. Give each sample its own.")
        seen.add(sample.id)
        samples.append(sample)
    return tuple(samples)


def _text(folder: Path, name: str) -> str:
    try:
        return (folder / name).read_text(encoding="utf-8-sig")
    except (FileNotFoundError, NotADirectoryError):
        cause = f"has no {name}" if folder.exists() else "does not exist"
        raise UsageError(f"{folder} {cause}. Give a folder that `burnish train collect` wrote.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {folder / name}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{folder / name} is not UTF-8 text. Save it as UTF-8.") from None
