"""Takes from a process of root's what sets it above other users."""

import contextlib
import ctypes
import os
import struct

from burnish.workers.confinement import kernel

_CAPABILITIES_VERSION = 0x20080522
_OVERRIDE_FILE_MODES = 1 << 1
"""Kept, since root's Python may belong to another user. Landlock still decides which files it opens."""
_READ_COUNTERS = 1 << 21 | 1 << 38
"""CAP_SYS_ADMIN and CAP_PERFMON, one of which NVIDIA's driver asks of a profiler."""
_OWN_MOUNTS = 0x20000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _FOLLOWER = 1, 1 << 5, 1 << 12, 1 << 14, 1 << 19
_KERNEL_SETTINGS = ("sys", "sysrq-trigger", "irq", "bus", "fs", "acpi", "scsi")


def drop(*, keep_counters: bool) -> None:
    """With no new privileges allowed, a program that it starts does not get them back."""
    kept = _OVERRIDE_FILE_MODES | _READ_COUNTERS * keep_counters
    header, sets = (
        ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITIES_VERSION, 0)),
        (ctypes.c_uint32 * 6)(),
    )
    with contextlib.suppress(OSError):
        kernel.call("capget", header, sets)
        for index in range(len(sets)):  # Three sets' low words, then their high words.
            sets[index] &= kept >> 32 * (index // 3)
        kernel.call("capset", header, sets)


def shield_kernel_settings() -> None:
    """Root writes these without any capability. Where it may not mount, a container has shielded them."""
    with contextlib.suppress(OSError):
        kernel.call("unshare", _OWN_MOUNTS)
        kernel.call(
            "mount", None, b"/", None, _RECURSIVE | _FOLLOWER, None
        )  # No mount below is seen outside.
        for path in filter(os.path.exists, (f"/proc/{name}".encode() for name in _KERNEL_SETTINGS)):
            kernel.call("mount", path, path, None, _BIND | _RECURSIVE, None)
            kernel.call("mount", None, path, None, _BIND | _REMOUNT | _READ_ONLY, None)
