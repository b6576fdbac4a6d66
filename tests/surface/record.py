"""`surface.txt`, and how a surface differs from it. A surface is `{section: {name: Entry}}`."""

from pathlib import Path
from typing import NamedTuple

FILE = Path(__file__).with_name("surface.txt")
REQUIRED = "required"
_HEAD = """\
# Burnish's public surface. `python -m tests.surface` adds to it; nothing may be removed or changed.
# A line is `name: what it may be | or else; terms`. In a key, `[]` is a list's item and `*` any name.
"""


class Entry(NamedTuple):
    kinds: tuple[str, ...] = ()
    """Its types, its choices or the ways to pass it. There may come to be more."""
    terms: str = ""

    def __str__(self):
        return " | ".join(self.kinds) + f"; {self.terms}" * bool(self.terms)


def written(surface):
    lines = [_HEAD.rstrip()]
    for section, entries in surface.items():
        lines += ["", f"[{section}]", *(f"{name}: {entry}".rstrip() for name, entry in entries.items())]
    return "\n".join(lines) + "\n"


def parsed(text):
    surface = {}
    for line in text.splitlines():
        if line.startswith("["):
            entries = surface[line[1:-1]] = {}
        elif line and not line.startswith("#"):
            name, _, rest = line.partition(":")
            kinds, _, terms = rest.partition("; ")
            entries[name] = Entry(tuple(filter(None, kinds.strip().split(" | "))), terms)
    return surface


def breaks(old, new):
    for section, entries in old.items():
        if section not in new:
            yield f"[{section}] was removed"
            continue
        for name, was in entries.items():
            if (now := new[section].get(name)) is None:
                yield f"[{section}] {name} was removed"
            elif not set(was.kinds) <= set(now.kinds) or not _terms_hold(was.terms, now.terms):
                yield f"[{section}] {name} changed from `{was}` to `{now}`"
        for name, now in new[section].items():
            if name not in entries and now.terms.endswith(REQUIRED) and _owner(name) in ("", *entries):
                yield f"[{section}] {name} is new and required, so calls without it fail"


def additions(old, new):
    for section, entries in new.items():
        if section not in old:
            yield f"[{section}] is new"
            continue
        for name, now in entries.items():
            if (was := old[section].get(name)) is None:
                yield f"[{section}] {name} is new"
            elif _terms_hold(was.terms, now.terms) and (
                set(was.kinds) < set(now.kinds) or was.terms != now.terms
            ):
                yield f"[{section}] {name} grew from `{was}` to `{now}`"


def _terms_hold(was, now):
    return was == now or (was.endswith(REQUIRED) and now.startswith(was.removesuffix(REQUIRED)))


def _owner(name):
    """The function of a parameter, or the table of a key. Empty for what belongs to the section itself."""
    return name.partition("(")[0] if "(" in name else name.rpartition(".")[0]
