"""Landlock: a process gives up every file but those on a list, and its reach into other processes."""

import os
import stat
import struct
from collections.abc import Iterable

from burnish.workers.confinement import kernel

_CREATE, _ADD_RULE, _RESTRICT = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_EXECUTE, _WRITE_FILE, _READ_FILE, LIST = 1, 2, 4, 8
_MAKE_DEVICES = 1 << 6 | 1 << 11
_REFER, _TRUNCATE, _CONNECT = 1 << 13, 1 << 14, 1 << 16
_OF_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _CONNECT
_FIRST_RIGHTS = (1 << 13) - 1
_ABSTRACT_SOCKETS, _SIGNALS = 1, 2

READ = _EXECUTE | _READ_FILE | LIST
OVERWRITE = READ | _WRITE_FILE | _TRUNCATE
"""Files that exist, and no new ones."""
WRITE = _FIRST_RIGHTS & ~_MAKE_DEVICES | _REFER | _TRUNCATE

LEAST_VERSION = 2
"""The first forbids every move between folders, which compilers' caches rely on."""
SCOPES_VERSION, SOCKETS_VERSION = 6, 9


def version() -> int:
    """0 where the system has no Landlock."""
    try:
        return kernel.call("syscall", _CREATE, None, 0, _ASK_VERSION)
    except OSError:
        return 0


def restrict(rules: Iterable[tuple[str, int]] | None, *, sockets: bool, signals: bool) -> None:
    """Holds for this thread and whatever it starts. Without `rules`, all files stay open to it."""
    if (found := version()) < LEAST_VERSION:
        return
    handled = 0 if rules is None else _FIRST_RIGHTS | _REFER | _TRUNCATE * (found >= 3)
    if sockets and found >= SOCKETS_VERSION:
        handled |= _CONNECT | _REFER
    scoped = _ABSTRACT_SOCKETS * sockets | _SIGNALS * signals if found >= SCOPES_VERSION else 0
    if not handled and not scoped:
        return
    attributes = struct.pack("QQQ", handled, 0, scoped)
    ruleset = kernel.call("syscall", _CREATE, attributes, len(attributes), 0)
    try:
        for path, rights in [("/", _REFER)] if rules is None else rules:
            _allow(ruleset, path, rights & handled)
        kernel.call("syscall", _RESTRICT, ruleset, 0)
    finally:
        os.close(ruleset)


def _allow(ruleset: int, path: str, rights: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH)
    except OSError:
        return  # The lists name what any system might have.
    try:
        if rights := rights if stat.S_ISDIR(os.fstat(descriptor).st_mode) else rights & _OF_FILES:
            kernel.call(
                "syscall", _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0
            )
    finally:
        os.close(descriptor)
