"""What a person gives to a search beside its settings: hints, and a Program to start from."""

import re
from dataclasses import dataclass
from pathlib import Path

from burnish.core.errors import UsageError
from burnish.core.feedback import Note
from burnish.core.problem import Problem
from burnish.core.program import Program
from burnish.core.query import Reply
from burnish.core.settings import Settings
from burnish.llm.code import find_code
from burnish.problems.cuda import as_program
from burnish.problems.files import read_program
from burnish.runs import person
from burnish.runs.journal import Journal
from burnish.runs.run import read_model

_HEADER = re.compile(r"\A# Written by Burnish\..*\n(#.*\n)*\n")


@dataclass(frozen=True)
class Additions:
    """`--hint` and `--start-from`, as typed."""

    hints: tuple[str, ...] = ()
    start_from: Path | None = None

    def check(self, settings: Settings) -> None:
        """Raises for what shows without the Problem, which can take minutes to load."""
        if not all(hint.strip() for hint in self.hints):
            raise UsageError("A hint is empty. Give --hint some text, or leave it out.")
        if self.hints and not settings.uses_llm:
            raise UsageError(
                "Only agents read a hint. Give a language model with --llm, or leave out --hint."
            )
        if self.hints and settings.feedback.notes == "off":
            raise UsageError("No agent reads a hint while feedback.notes is off. Set that to raw or summary.")
        if self.start_from and not self.start_from.exists():
            raise UsageError(f"The Program to start from, {self.start_from}, does not exist. Check the path.")

    def read(self, problem: Problem) -> "Added":
        program = program_at(self.start_from, problem) if self.start_from else None
        return Added(self.notes(program.id if program else ""), program)

    def notes(self, about: str = "") -> tuple[Note, ...]:
        return tuple(Note(hint.strip().encode(errors="replace").decode(), about) for hint in self.hints)


@dataclass(frozen=True)
class Added:
    """The same as a Run stores them."""

    notes: tuple[Note, ...] = ()
    program: Program | None = None

    def is_new_to(self, journal: Journal) -> bool:
        known = {program.id for program in person.programs(journal)}
        is_new_program = self.program is not None and self.program.id not in known
        return is_new_program or not set(self.notes) <= set(person.notes(journal))

    def store(self, journal: Journal) -> None:
        if self.program:
            person.add_program(journal, self.program)
        for note in self.notes:
            person.add_note(journal, note)


def program_at(path: Path, problem: Problem) -> Program:
    """From a Python file, a Run's folder or, for a CUDA kernel, another version of it."""
    if path.is_dir():
        source = read_model(path)
    elif path.suffix.lower() not in (".cu", ".toml"):
        source = read_program(path)
    elif problem.kind == "cuda":
        source = as_program(problem, path)
    else:
        raise UsageError(
            f"{path} is a CUDA kernel, and the Problem is a PyTorch model. "
            "Give a Python file that defines ModelNew, which may build and call the kernel."
        )
    if not source.strip():
        raise UsageError(f"The program file {path} is empty. It must define ModelNew.")
    # The figures atop an earlier model.py would be false inside the next one.
    return Program(with_reference(_HEADER.sub("", source), problem), label=path.resolve().name)


def with_reference(source: str, problem: Problem) -> str:
    """The prompts promise that the reference is pasted above a Program that uses its names."""
    code = find_code(Reply(source), problem.source) if problem.kind == "model" else None
    return code.source if code and source.strip() in code.source else source
