"""A temporary folder that goes however this process ends. It may hold gigabytes of a user's weights."""

import contextlib
import subprocess
import tempfile
from collections.abc import Iterator

_SWEEPER = 'read _; rm -rf -- "$1"'
"""A shell waits on a pipe, which closes when this process dies."""


@contextlib.contextmanager
def scratch_folder(prefix: str) -> Iterator[str]:
    with contextlib.ExitStack() as sweeping, tempfile.TemporaryDirectory(prefix=prefix) as folder:
        with contextlib.suppress(OSError):  # With no shell, only a kill leaves the folder behind.
            command = ["/bin/sh", "-c", _SWEEPER, "sweeper", folder]
            sweeper = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
            sweeping.enter_context(sweeper)
            sweeping.callback(sweeper.kill)  # A fork of this process may still hold the pipe.
        yield folder
