"""Who gets to listen on the daemon's socket. Clients and the daemon decide it by this one rule."""

import _socket  # `socket` builds enums for a millisecond or two, and every command comes through here
import os

from repomaster.shared.errors import RepoMasterError
from repomaster.shared.paths import Paths, guard_socket_folder


def is_listening(path: str) -> bool:
    """ZeroMQ cannot tell: it would connect to nothing, and deliver the request to some later daemon."""
    probe = _socket.socket(_socket.AF_UNIX)
    try:
        probe.setblocking(False)
        probe.connect(path)
    except BlockingIOError:
        return True  # its backlog is full
    except (FileNotFoundError, ConnectionRefusedError, NotADirectoryError):
        return False
    finally:
        probe.close()
    return True


def claim(paths: Paths) -> int | None:
    """A descriptor that listens at this version's socket, or None when somebody already does.

    Unless another version's daemon has it, the common socket becomes a link to that one.
    """
    from repomaster.shared.disk import locked, remove

    path = paths.version_socket
    guard_socket_folder(path)
    with locked(os.path.dirname(path)):
        if is_listening(path):
            return None
        remove(path)
        listener = _socket.socket(_socket.AF_UNIX)
        try:
            listener.bind(path)
        except OSError as error:
            raise RepoMasterError(f"Cannot create the daemon's socket {path}: {error.strerror}.") from error
        os.chmod(path, 0o600)
        listener.listen(512)
        link(paths.socket, path)
        return listener.detach()


def link(name: str, socket: str) -> None:
    """Give a socket a second name in its folder, if nobody listens there. Hold the folder's lock."""
    from repomaster.shared.disk import remove

    if not is_listening(name):
        remove(name)
        os.symlink(os.path.basename(socket), name)
