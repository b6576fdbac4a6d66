"""What a person has added to a Run: hints, and Programs of their own."""

from burnish.core.feedback import Note
from burnish.core.plain import from_plain, to_plain
from burnish.core.program import Program
from burnish.runs.journal import Journal


def notes(journal: Journal) -> list[Note]:
    return [from_plain(Note, note) for note in journal.note("person/notes") or ()]


def programs(journal: Journal) -> list[Program]:
    return [from_plain(Program, program) for program in journal.note("person/programs") or ()]


def add_note(journal: Journal, note: Note) -> None:
    if note not in (known := notes(journal)):
        journal.set_note("person/notes", to_plain([*known, note]))


def add_program(journal: Journal, program: Program) -> None:
    if program.id not in {other.id for other in programs(journal)}:
        journal.set_note("person/programs", to_plain([*programs(journal), program]))
