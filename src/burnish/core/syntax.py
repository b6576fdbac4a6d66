"""Parses Python in the driver, where several threads may do so at once."""

import ast
import threading

_PARSING = threading.RLock()


def parse(source: str) -> ast.Module:
    """In some releases of Python 3.11 and 3.12, two threads in `ast.parse` can raise a SystemError."""
    with _PARSING:
        return ast.parse(source)
