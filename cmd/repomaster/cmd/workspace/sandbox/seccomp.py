"""A read-only mount does not keep a command from a Unix socket, and the service behind one can write."""

import ctypes
import errno
import functools
import os
import socket
import struct
from collections.abc import Callable

# The audit number of the calling convention, and its numbers for socket and socketpair.
_PROCESSORS = {"x86_64": (0xC000003E, 41, 53), "aarch64": (0xC00000B7, 198, 199)}
_IO_URING_SETUP = 425  # a ring makes sockets without those calls
_FIRST_X32_CALL = 0x40000000
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_CALL, _CONVENTION, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24  # offsets in seccomp_data
_ALLOW, _DENY = 0x7FFF0000, 0x00050000 | errno.EPERM
_SOCKET_TYPE_MASK = 0xF
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _MODE_FILTER = 22, 38, 2


@functools.cache
def bar_unix_sockets() -> Callable[[], None] | None:
    """What a child must call before it starts its program, or None on an unknown processor."""
    if not (numbers := _PROCESSORS.get(os.uname().machine)):
        return None
    steps = _filter(*numbers)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl, word = ctypes.CDLL(None, use_errno=True).prctl, ctypes.c_long

    def restrict() -> None:
        program = struct.pack("HP", len(steps), ctypes.addressof(code))
        prctl(_PR_SET_NO_NEW_PRIVS, word(1), word(0), word(0), word(0))
        if prctl(_PR_SET_SECCOMP, word(_MODE_FILTER), program, word(0), word(0)) != 0:
            raise OSError(ctypes.get_errno(), "seccomp")

    return restrict


def _filter(convention: int, new_socket: int, new_pair: int) -> list[tuple[int, int, int, int]]:
    """Each step is an operation, how many steps to skip if it holds and if it does not, and its operand."""
    allow, deny = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _DENY)
    return [
        *((_LOAD, 0, 0, _CONVENTION), (_IF_EQUAL, 1, 0, convention), deny),
        *((_LOAD, 0, 0, _CALL), (_IF_AT_LEAST, 0, 1, _FIRST_X32_CALL), deny),
        *((_IF_EQUAL, 0, 1, _IO_URING_SETUP), deny),
        (_IF_EQUAL, 0, 4, new_socket),
        *((_LOAD, 0, 0, _FIRST_ARGUMENT), (_IF_EQUAL, 0, 1, socket.AF_UNIX), deny, allow),
        # A pair of streams, as asyncio makes, reaches only itself. One of datagrams can send to any path.
        *((_IF_EQUAL, 1, 0, new_pair), allow),
        *((_LOAD, 0, 0, _SECOND_ARGUMENT), (_AND, 0, 0, _SOCKET_TYPE_MASK)),
        *((_IF_EQUAL, 2, 0, socket.SOCK_STREAM), (_IF_EQUAL, 1, 0, socket.SOCK_SEQPACKET), deny, allow),
    ]
