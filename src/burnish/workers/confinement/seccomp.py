"""A seccomp filter for what Landlock leaves open: the network, and leaving the process group."""

import contextlib
import ctypes
import errno
import platform
import socket
import struct

from burnish.workers.confinement import kernel

_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
"""The column in `_NUMBERS`, and the kernel's name for the calling convention."""
_NUMBERS = {
    "seccomp": (317, 277),
    "socket": (41, 198),
    "connect": (42, 203),
    "io_uring_setup": (425, 425),
    "setpgid": (109, 154),
    "setsid": (112, 157),
    "ptrace": (101, 117),
    "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271),
    "pidfd_getfd": (438, 438),
    "keyctl": (250, 219),
}
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _CONVENTION, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24
_X32 = 0x40000000
_NETLINK = 16
_SOCKET_KIND = 0xF
_SET_FILTER, _KEEP_SPECULATION = 1, 4
_PR_SET_SECCOMP, _FILTER_MODE = 22, 2

_Step = tuple[int, int, int, int]
"""An operation, the steps to skip if its test holds and if it does not, and an operand."""
_ALLOW: _Step = (_RETURN, 0, 0, 0x7FFF0000)


def restrict(
    *, network: bool = False, connections: bool = False, groups: bool = False, prying: bool = False
) -> None:
    """Holds for this thread and whatever it starts. Does nothing where the system has no seccomp."""
    if platform.machine() not in _MACHINES or not kernel.set_option(kernel.NO_NEW_PRIVILEGES):
        return
    answers = {"socket": _sockets(network, connections)}
    if network:
        answers["io_uring_setup"] = [_fail(errno.ENOSYS)]  # A ring opens sockets without a system call.
    if connections:
        answers["connect"] = [_fail(errno.ENOENT)]  # What CUDA expects where no MPS server runs.
    if groups:
        # They report success and do nothing, since ninja gives up if it cannot give a compiler its own group.
        answers |= {"setpgid": [_fail(0)], "setsid": [_fail(0)]}
    if prying:
        for name in ("ptrace", "process_vm_readv", "process_vm_writev", "pidfd_getfd", "keyctl"):
            answers[name] = [_fail(errno.EPERM)]
    column, convention = _MACHINES[platform.machine()]
    steps = [(_LOAD, 0, 0, _CONVENTION), (_IF_EQUAL, 1, 0, convention), _fail(errno.ENOSYS)]
    steps += [(_LOAD, 0, 0, _NUMBER), (_IF_AT_LEAST, 0, 1, _X32), _fail(errno.ENOSYS)]
    for name, answer in answers.items():
        steps += [(_IF_EQUAL, 0, len(answer), _NUMBERS[name][column]), *answer]
    _install([*steps, _ALLOW], _NUMBERS["seccomp"][column])


def _sockets(network: bool, connections: bool) -> list[_Step]:
    """CUDA does not start without a Unix socket to listen on. One for datagrams could send unconnected."""
    refusal = _fail(errno.EACCES)
    local = [(_LOAD, 0, 0, _SECOND_ARGUMENT), (_AND, 0, 0, _SOCKET_KIND)]
    local += [(_IF_EQUAL, 0, 1, socket.SOCK_DGRAM), refusal if connections else _ALLOW, _ALLOW]
    other = [(_IF_EQUAL, 1, 0, _NETLINK), refusal if network else _ALLOW, _ALLOW]
    return [(_LOAD, 0, 0, _FIRST_ARGUMENT), (_IF_EQUAL, 0, len(local), socket.AF_UNIX), *local, *other]


def _fail(number: int) -> _Step:
    return (_RETURN, 0, 0, 0x00050000 | number)


def _install(steps: list[_Step], number: int) -> None:
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    try:
        # Without the flag, kernels before 5.16 slow a filtered process down to guard it against Spectre.
        kernel.call("syscall", number, _SET_FILTER, _KEEP_SPECULATION, program)
    except OSError:
        with contextlib.suppress(OSError):
            kernel.call("prctl", _PR_SET_SECCOMP, _FILTER_MODE, program, 0, 0)
