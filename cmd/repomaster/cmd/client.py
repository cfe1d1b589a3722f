"""Sends one request to the daemon and follows it to its end."""

import contextlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

import zmq

from repomaster.shared.errors import CommandInterrupted, RepoMasterError
from repomaster.shared.listener import is_listening
from repomaster.shared.paths import Paths, guard_socket_folder, locate
from repomaster.shared.protocol.events import EVENTS, Done, Failed, Notice, Progress, Retiring, Step
from repomaster.shared.protocol.turn import Cancel
from repomaster.shared.protocol.wire import MAX_REQUEST_BYTES, AnyMessage, encode
from repomaster.shared.report import Reporter, Silent
from repomaster.shared.version import VERSION

_SILENCE_SECONDS = 60  # a running request ticks four times a second
_CANCEL_SECONDS = 3
_PROBE_SECONDS = 10
_MAX_HANDOVERS = 5

Listener = Callable[[Any], AnyMessage | None]


class NoDaemon(RepoMasterError):
    """None is running, and the caller asked not to start one."""


class DaemonGone(RepoMasterError):
    """The connection ended before the request did."""


class DaemonSilent(RepoMasterError):
    """It is there, but stopped or stuck."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with the result that the daemon sent once it had stored what there was."""

    def __init__(self, result: Any) -> None:
        self.result = result


def _ignore(event: Any) -> None:
    pass


def request(
    paths: Paths,
    message: AnyMessage,
    reporter: Reporter,
    listener: Listener = _ignore,
    *,
    then: Iterable[AnyMessage] = (),
    start: bool = True,
    patience: float = _SILENCE_SECONDS,
) -> Any:
    """The request's result. `listener` gets the events that are no reports, and may return a reply."""
    request_id = os.urandom(8).hex()
    frames = [_frame(request_id, each) for each in (message, *then)]
    for _ in range(_MAX_HANDOVERS):
        guard_socket_folder(paths.socket)
        socket = paths.version_socket
        if not is_listening(socket):
            socket = _start(paths, reporter) if start else _any_running(paths)
        with contextlib.closing(_Connection(socket, request_id, patience)) as connection:
            last = connection.exchange(frames, reporter, listener)
        if isinstance(last, Done):
            return last.result
        if isinstance(last, Failed):
            error = RepoMasterError(last.message)
            error.exit_code = last.exit_code
            raise error
        # Only a request that a retiring daemon turned away is certain not to have run.
        _wait_for_exit(last.wait_for, reporter)
    raise RepoMasterError("No daemon takes the request; `repomaster daemon logs` may say why.")


def send(message: AnyMessage, **how: Any) -> Any:
    """The result of one request, with its progress and warnings on stderr."""
    from repomaster.cmd import render  # a hook shows nothing

    with contextlib.closing(render.open_display(answer=False)) as display:
        return request(locate(), message, display, **how)


def _any_running(paths: Paths) -> str:
    if not is_listening(paths.socket):
        raise NoDaemon("The daemon is not running.")
    return paths.socket


def _start(paths: Paths, reporter: Reporter) -> str:
    """The socket of a daemon of our version: systemd's, or else one that we start."""
    from repomaster.cmd import launch

    while is_listening(paths.socket) or launch.start_service(paths):
        version, retiring = _probe(paths.socket)
        if version == VERSION:
            return paths.version_socket if is_listening(paths.version_socket) else paths.socket
        if not retiring:
            break  # another installation's daemon, which ours runs beside
        _wait_for_exit(retiring, reporter)
    launch.start_daemon(paths)
    return paths.version_socket


def _probe(socket: str) -> tuple[str, int]:
    """The version of the daemon there, and its pid if it holds systemd's socket but is making way."""
    from repomaster.shared.protocol.requests import Ping, Status

    version = ""
    with (
        contextlib.suppress(RepoMasterError),
        contextlib.closing(_Connection(socket, "", _PROBE_SECONDS)) as peer,
    ):
        if isinstance(status := peer.exchange([encode("status", Status())], Silent(), _ignore), Done):
            version = status.result["version"]
        if version not in ("", VERSION):
            # Under its own version: at any other, a 0.1.0 daemon would retire from under its clients.
            last = peer.exchange([encode("ping", Ping(), version)], Silent(), _ignore)
            return version, last.wait_for if isinstance(last, Retiring) else 0
    return version, 0


def _wait_for_exit(pid: int, reporter: Reporter) -> None:
    if not pid:
        return
    reporter.progress("Waiting for the daemon to finish its turns and restart")
    with contextlib.suppress(ProcessLookupError):
        while True:
            os.kill(pid, 0)
            time.sleep(0.05)


def _frame(request_id: str, message: AnyMessage) -> bytes:
    frame = encode(request_id, message)
    if len(frame) > MAX_REQUEST_BYTES:
        raise RepoMasterError(f"The request is larger than the limit of {MAX_REQUEST_BYTES >> 20} MiB.")
    return frame


class _Connection:
    def __init__(self, path: str, request_id: str, patience: float) -> None:
        self._id, self._patience = request_id, patience
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
        self._socket.setsockopt(zmq.LINGER, 0)
        # No high-water marks: a slow reader must lose nothing and must not hold the daemon up.
        self._socket.setsockopt(zmq.RCVHWM, 0)
        self._socket.setsockopt(zmq.SNDHWM, 0)
        # Reconnecting would replay the turn to a later daemon; turning it off would drop unread events.
        self._socket.setsockopt(zmq.RECONNECT_IVL, 2**30)
        self._monitor: zmq.Socket[bytes] = self._socket.get_monitor_socket(
            zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED,
            f"inproc://monitor-{os.urandom(8).hex()}",
        )
        self._socket.connect(f"ipc://{path}")
        self._greeted = False
        self._poller = zmq.Poller()
        self._poller.register(self._socket, zmq.POLLIN)
        self._poller.register(self._monitor, zmq.POLLIN)

    def exchange(
        self, frames: list[bytes], reporter: Reporter, listener: Listener
    ) -> Done | Failed | Retiring:
        try:
            for frame in frames:
                self._socket.send(frame)
            while True:
                event = self._receive(self._patience)
                if isinstance(event, Done | Failed | Retiring):
                    return event
                if isinstance(event, Notice):
                    reporter.notice(event.text)
                elif isinstance(event, Progress):
                    reporter.progress(*event)
                elif isinstance(event, Step):
                    if show_step := getattr(reporter, "step", None):
                        show_step(event.text)
                elif (reply := listener(event)) is not None:
                    self._socket.send(_frame(self._id, reply))
        except KeyboardInterrupt as interrupt:
            output = interrupt.output if isinstance(interrupt, CommandInterrupted) else ""
            raise Interrupted(self._cancel(output)) from None
        except BrokenPipeError:
            self._cancel()
            raise

    def close(self) -> None:
        self._socket.disable_monitor()
        self._monitor.close(0)
        self._socket.close()

    def _cancel(self, output: str = "") -> Any:
        """Wait a moment for the daemon to store the partial answer, so that the next command sees it."""
        self._socket.send(_frame(self._id, Cancel(output)))
        deadline = time.monotonic() + _CANCEL_SECONDS
        try:
            while time.monotonic() < deadline:
                event = self._receive(_CANCEL_SECONDS)
                if isinstance(event, Done | Failed | Retiring):
                    return event.result if isinstance(event, Done) else None
        except RepoMasterError:
            pass
        return None

    def _receive(self, seconds: float) -> Any:
        while True:
            # The second look is for a client that was itself stopped, by Ctrl-Z, for all that time.
            ready = dict(self._poller.poll(int(seconds * 1000)) or self._poller.poll(500))
            if not ready:
                raise DaemonSilent("The daemon does not answer; run `repomaster daemon restart`.")
            if self._socket not in ready and not self._greeted:
                event = int.from_bytes(self._monitor.recv_multipart()[0][:2], sys.byteorder)
                if event != zmq.EVENT_HANDSHAKE_SUCCEEDED:
                    return Retiring()  # it ended before its greeting, so the request never left us
                self._greeted = True
                continue
            # Events that arrived before a disconnection still count.
            if self._socket not in ready and not self._socket.poll(20):
                raise DaemonGone(
                    "The daemon stopped before it had finished; `repomaster daemon logs` may say why."
                )
            envelope = json.loads(self._socket.recv())
            return EVENTS[envelope["type"]](**envelope["body"])
