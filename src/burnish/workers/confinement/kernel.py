"""Calls into Linux for which Python has no function."""

import ctypes
import os
import sys
from typing import Any

PARENT_DEATH_SIGNAL, ADOPT_ORPHANS, NO_NEW_PRIVILEGES = 1, 36, 38
"""Options of `prctl`."""


def call(function: str, *arguments: Any) -> int:
    """A function of the C library. Raises OSError where it fails, and on every other system."""
    if sys.platform != "linux":
        raise OSError(f"{function} needs Linux")
    wide = [ctypes.c_long(x) if isinstance(x, int) else x for x in arguments]
    if (result := int(getattr(ctypes.CDLL(None, use_errno=True), function)(*wide))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def set_option(option: int, value: int = 1) -> bool:
    try:
        call("prctl", option, value, 0, 0, 0)
    except OSError:
        return False
    return True
