"""The system calls that sandboxed code is refused, as a filter for the kernel.

Most are ways to hold memory that no limit counts: a user namespace can mount a file system of any
size. The kernel's key rings are refused because they are shared with the user's other programs.
"""

import errno
import os
import platform
import struct
from collections.abc import Iterator
from contextlib import contextmanager

_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # column below, audit number
_CLONE = (56, 220)
_REFUSED = {
    "unshare": (272, 97),
    "clone3": (435, 435),  # its flags cannot be inspected, and libc falls back to clone
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    "shmget": (29, 194),
    "msgget": (68, 186),
    "semget": (64, 190),
    "io_uring_setup": (425, 425),
    "ptrace": (101, 117),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
}
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_SET, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _MACHINE, _FIRST_ARGUMENT = 0, 4, 16
_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | errno.ENOSYS
_X32_CALLS, _NEW_USER_NAMESPACE = 0x40000000, 0x10000000


@contextmanager
def system_call_filter() -> Iterator[int]:
    """A descriptor to read the filter from."""
    if platform.machine() not in _MACHINES:
        raise OSError(f"there is no system call filter for {platform.machine()}")
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb"):
        with os.fdopen(writing, "wb") as pipe:
            pipe.write(_program(*_MACHINES[platform.machine()]))
        yield reading


def _program(column: int, machine: int) -> bytes:
    # A step is: operation, steps to skip if true, steps to skip if false, operand.
    refuse = (_RETURN, 0, 0, _REFUSE)
    steps = [(_LOAD, 0, 0, _MACHINE), (_IF_EQUAL, 1, 0, machine), refuse]
    steps += [(_LOAD, 0, 0, _NUMBER), (_IF_AT_LEAST, 0, 1, _X32_CALLS), refuse]
    for numbers in _REFUSED.values():
        steps += [(_IF_EQUAL, 0, 1, numbers[column]), refuse]
    steps += [(_IF_EQUAL, 0, 3, _CLONE[column]), (_LOAD, 0, 0, _FIRST_ARGUMENT)]
    steps += [(_IF_SET, 0, 1, _NEW_USER_NAMESPACE), refuse, (_RETURN, 0, 0, _ALLOW)]
    return b"".join(struct.pack("HBBI", *step) for step in steps)
