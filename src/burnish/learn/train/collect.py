"""Turns the coders' turns in Runs into samples."""

import hashlib
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from burnish.core.errors import UsageError
from burnish.core.plain import from_plain
from burnish.core.problem import Facts
from burnish.core.verdict import Judged
from burnish.learn.train.hacks import plain_hack
from burnish.learn.train.samples import TENSORS, Message, Sample, Samples, Skill, Subject
from burnish.learn.train.split import is_held_out
from burnish.runs import disk, strict_json
from burnish.runs.finding import runs_in
from burnish.runs.journal import Journal
from burnish.runs.run import Run, copy_of_journal, require_intact

_CODERS = ("coder", "optimizer", "fixer")
_OWN_KERNELS = "\nKernels of your own must do the work. PyTorch alone, compiled or not, earns nothing here.\n"
"""A search's prompts welcome what the reward refuses."""


@dataclass(frozen=True)
class Side:
    problems: int
    generate: int
    improve: int
    replies: int


@dataclass(frozen=True)
class Collected:
    runs: int
    train: Side
    test: Side
    left_out: dict[str, str]
    """Why, by Run."""


class _NoSamples(Exception):
    pass


def collect(folders: Sequence[Path], out: Path, test_share: float = 0.2, seed: int = 0) -> Collected:
    """The Runs in `folders` are only read."""
    if not 0 <= test_share < 1:
        raise UsageError(f"--test-share must be at least 0 and below 1, not {test_share}.")
    if Run.files_in(out):
        raise UsageError(f"{out} is occupied by other files. Choose a new or empty folder with -o.")
    subjects: dict[str, Subject] = {}
    samples: dict[str, Sample] = {}
    runs, left_out = runs_in(folders), {}
    for run in runs:
        with copy_of_journal(run) as journal:
            try:
                subject = _subject(journal, run, test_share, seed)
                found = _samples(journal, subject, key := _key(subject))
            except _NoSamples as why:
                left_out[str(run)] = str(why)
                continue
        require_intact(subject.problem)
        subjects.setdefault(key, subject)
        for sample in found:
            if sample.id not in samples or not samples[sample.id].reply:
                samples[sample.id] = sample
    _require_usable(subjects, left_out)
    train, test = (
        tuple(x for x in samples.values() if subjects[x.problem].held_out == side) for side in (False, True)
    )
    _write(Samples(subjects, train, test), out)
    return Collected(len(runs) - len(left_out), _side(train), _side(test), left_out)


def _subject(journal: Journal, run: Path, test_share: float, seed: int) -> Subject:
    judge, problem = journal.settings.judge, journal.problem
    if judge.protocol != "contract":
        raise _NoSamples(
            f"Its prompts describe the {judge.protocol} check, which hard-coded answers can pass. "
            "Search with --protocol contract."
        )
    if (facts := journal.note("facts")) is None or not journal.query_ids():
        raise _NoSamples("No LLM worked on it. Search with --llm.")
    problem = replace(problem.only(problem.buckets[0]), folder=str(run) if problem.files else "")
    held_out = is_held_out(problem, test_share, seed)
    return Subject(problem, from_plain(Facts, facts), held_out, judge.precision, judge.atol, judge.rtol)


def _key(subject: Subject) -> str:
    problem = replace(subject.problem, name="", made_from="", folder="")
    return _digest(problem, subject.device, subject.precision, subject.atol, subject.rtol)


def _samples(journal: Journal, subject: Subject, key: str) -> list[Sample]:
    prompts = {query.id: query.prompt for query in journal.queries() if query.role in _CODERS}
    replies = {call.query: call.reply.text for call in journal.calls() if call.reply}
    samples = []
    for judged, skill in _turns(journal):
        query = judged.program.query or ""
        if query not in prompts or (skill == "improve" and not judged.verdict.correct):
            continue
        is_model = judged.verdict.correct and not plain_hack(subject, judged)
        prompt = (Message("user", prompts[query] + _OWN_KERNELS * (subject.problem.kind != "cuda")),)
        samples.append(Sample(_digest(key, prompt), skill, key, prompt, replies[query] if is_model else ""))
    if not samples:
        raise _NoSamples(
            "No agent wrote a Program for the whole Problem. Search with --strategy stitch, pike-b or pike-o."
        )
    return samples


def _turns(journal: Journal) -> Iterator[tuple[Judged, Skill]]:
    """A Program improves if its prompt showed earlier code to work on. The rules' is only one to beat."""
    written = journal.all_judged(lambda key: key.startswith("agent/"))
    given = journal.all_judged(lambda key: key.startswith("person/"))
    workable = {judged.program.id for judged in (*written, *given)}
    for judged in written:
        yield judged, "improve" if judged.program.parent in workable else "generate"


def _require_usable(subjects: dict[str, Subject], left_out: dict[str, str]) -> None:
    if not subjects:
        run, why = next(iter(left_out.items()))
        raise UsageError(f"No Run gives a sample. {run}: {why}")
    if len(names := {subject.device: subject.problem.name for subject in subjects.values()}) > 1:
        raise UsageError(
            f"The Run of {names['cpu']} is for a CPU and that of {names['cuda']} for a GPU, but one training "
            "has one judge. Collect each kind into a folder of its own."
        )
    if all(subject.held_out for subject in subjects.values()):
        raise UsageError(
            "Every Problem is held out, so nothing is left to train on. "
            "Add Runs of other Problems, or give another --seed or --test-share."
        )


def _write(samples: Samples, out: Path) -> None:
    try:
        with disk.writing(out):
            out.mkdir(parents=True, exist_ok=True)
            for key, subject in samples.subjects.items():
                for name in subject.problem.files:
                    (out / TENSORS / key).mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(Path(subject.problem.folder, name), out / TENSORS / key / name)
        disk.write_atomically({out / name: text for name, text in samples.texts().items()})
    except BaseException:  # They would only block the next try.
        shutil.rmtree(out / TENSORS, ignore_errors=True)
        raise


def _side(samples: Sequence[Sample]) -> Side:
    skills = Counter(sample.skill for sample in samples)
    problems, replies = {sample.problem for sample in samples}, sum(bool(sample.reply) for sample in samples)
    return Side(len(problems), skills["generate"], skills["improve"], replies)


def _digest(*parts: object) -> str:
    return hashlib.sha256(strict_json.dumps(parts).encode()).hexdigest()[:16]
