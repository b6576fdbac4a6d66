"""Temporary folders that go however this process ends. They may hold gigabytes of a user's weights."""

import contextlib
import subprocess
import tempfile
from collections.abc import Iterator

_SWEEPER = 'read _; rm -rf -- "$1"'
"""A shell waits on a pipe, which closes when this process dies."""


@contextlib.contextmanager
def scratch_folder(prefix: str) -> Iterator[str]:
    with contextlib.ExitStack() as sweeping, tempfile.TemporaryDirectory(prefix=prefix) as folder:
        sweeping.enter_context(removed_if_killed(folder))
        yield folder


@contextlib.contextmanager
def removed_if_killed(folder: str) -> Iterator[None]:
    with contextlib.ExitStack() as sweeping:
        with contextlib.suppress(OSError):  # With no shell, a kill leaves the folder behind.
            command = ["/bin/sh", "-c", _SWEEPER, "sweeper", folder]
            sweeper = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
            sweeping.enter_context(sweeper)
            sweeping.callback(sweeper.kill)  # Before its pipe closes.
        yield
