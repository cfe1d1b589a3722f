"""Abstract Unix sockets have no path to hide, and X11 listens on one. Landlock bars them from Linux 6.12."""

import ctypes
import functools
import struct
import sys
from collections.abc import Callable

_CREATE_RULESET, _RESTRICT_SELF = 444, 446
_SCOPE_ABSTRACT_UNIX_SOCKET = 1
_PR_SET_NO_NEW_PRIVS = 38


@functools.cache
def bar_abstract_sockets() -> Callable[[], None] | None:
    """What a child must call before it starts its program, or None if this kernel cannot do it."""
    if not sys.platform.startswith("linux"):
        return None
    libc = ctypes.CDLL(None)
    syscall, prctl, word = libc.syscall, libc.prctl, ctypes.c_long
    attributes = struct.pack("QQQ", 0, 0, _SCOPE_ABSTRACT_UNIX_SOCKET)  # no rules on files or ports
    ruleset = syscall(word(_CREATE_RULESET), attributes, word(len(attributes)), word(0))
    if ruleset < 0:
        return None

    def restrict() -> None:
        prctl(_PR_SET_NO_NEW_PRIVS, word(1), word(0), word(0), word(0))
        syscall(word(_RESTRICT_SELF), word(ruleset), word(0))

    return restrict
