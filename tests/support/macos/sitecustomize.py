"""With this folder on PYTHONPATH, the product meets what is known to differ on macOS.

Only our own modules see it: libraries would load their macOS builds, which are not here.
"""

import errno
import fcntl
import os
import resource
import select
import signal
import socket
import sys
import types

import zmq

F_FULLFSYNC = 51
LINUX_ONLY = {
    os: "fdatasync sched_getaffinity O_PATH O_TMPFILE O_NOATIME getxattr setxattr listxattr pipe2 waitid "
    "pidfd_open memfd_create eventfd posix_fadvise posix_fallocate getresuid unshare setns",
    fcntl: "F_SETLEASE F_SETSIG F_SETPIPE_SZ F_OFD_SETLK",
    resource: "prlimit",
    select: "epoll poll",
    signal: "SIGRTMIN SIGPWR sigtimedwait sigwaitinfo",
    socket: "SO_PEERCRED SOCK_CLOEXEC SOCK_NONBLOCK",
}


def is_ours(frame):
    return getattr(frame.f_globals.get("__spec__"), "name", "").startswith("repomaster")


class Disguised(types.ModuleType):
    def __getattribute__(self, name):
        if name in DISGUISES and is_ours(sys._getframe(1)):
            if name == "platform":
                return "darwin"
            raise AttributeError(f"macOS has no {name}")
        return super().__getattribute__(name)


def refuse_proc(event, arguments):
    if (
        event in ("open", "os.listdir")
        and str(arguments[0]).startswith("/proc")
        and is_ours(sys._getframe(1))
    ):
        raise FileNotFoundError(errno.ENOENT, "macOS has no /proc", arguments[0])


def control(descriptor, command, *arguments, real=fcntl.fcntl):
    if command != F_FULLFSYNC:
        return real(descriptor, command, *arguments)
    with open(os.path.expanduser("~/full-syncs"), "a") as record:
        print(os.readlink(f"/proc/self/fd/{descriptor}"), file=record)
    return os.fsync(descriptor)


def set_option(self, option, value, real=zmq.Socket.setsockopt):
    if option == zmq.IPC_FILTER_UID:
        raise zmq.ZMQError(errno.EINVAL)
    return real(self, option, value)


def no_peer_address(self, option):
    raise zmq.ZMQError(errno.EINVAL)


DISGUISES = {"platform", *" ".join(LINUX_ONLY.values()).split()}
for module in (sys, *LINUX_ONLY):
    module.__class__ = Disguised
sys.addaudithook(refuse_proc)
fcntl.F_FULLFSYNC, fcntl.fcntl = F_FULLFSYNC, control
zmq.Socket.setsockopt = set_option
zmq.Frame.get = no_peer_address
