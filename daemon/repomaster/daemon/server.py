"""The ROUTER socket: starts a task for each request, and decides when the daemon ends."""

import asyncio
import contextlib
import functools
import logging
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import cast

import zmq

from repomaster.daemon import handlers, supervisor
from repomaster.daemon.call import Call
from repomaster.daemon.decoding import Envelope, open_envelope, read_body
from repomaster.daemon.services import Services
from repomaster.shared import version
from repomaster.shared.disk import locked, remove, wait_listener
from repomaster.shared.errors import EXIT_FAILED, EXIT_INTERRUPTED, RepoMasterError
from repomaster.shared.listener import link
from repomaster.shared.paths import Paths, make_private
from repomaster.shared.protocol.events import Done, Failed, Retiring, Tick
from repomaster.shared.protocol.requests import Stop
from repomaster.shared.protocol.turn import Cancel
from repomaster.shared.protocol.wire import MAX_REQUEST_BYTES, AnyMessage, encode

_TICK_SECONDS = 0.25
_SWEEP_SECONDS = 5
_GRACE_SECONDS = 2  # how long running answers get to finish when the daemon is told to stop
_IN_FLIGHT = ("Cancel", "ToolResult", "Decision", "Typed", "Batch")
_ANY_VERSION = ("Status", "Stop")

_log = logging.getLogger(__name__)


class Server:
    """`listener` is a listening Unix socket; `activated` says that systemd owns it."""

    def __init__(self, paths: Paths, listener: int, activated: bool) -> None:
        self._paths, self._activated = paths, activated
        self._services = Services(paths)
        self._calls: dict[tuple[bytes, str], Call] = {}
        self._code = _identity(version.__file__)
        if activated:
            with contextlib.suppress(OSError), locked(os.path.dirname(paths.socket)):
                link(paths.version_socket, paths.socket)
        # The names that lead to our socket and are ours to remove.
        self._socket_file = _identity(paths.socket if activated else paths.version_socket)
        names = [paths.version_socket] if activated else [paths.socket, paths.version_socket]
        self._names = [name for name in names if _identity(name) == self._socket_file]
        self._retiring = False
        self._wake = asyncio.Event()
        self._stop_at: float | None = None

        os.set_blocking(listener, False)
        os.set_inheritable(listener, False)
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.ROUTER)
        self._socket.setsockopt(zmq.ROUTER_MANDATORY, 1)
        self._socket.setsockopt(zmq.SNDHWM, 0)  # an unbounded queue per client: an answer's size bounds it
        self._socket.setsockopt(zmq.LINGER, 1000)
        self._socket.setsockopt(zmq.MAXMSGSIZE, MAX_REQUEST_BYTES)
        # Beside the socket's private folder. A libzmq that cannot ask for a peer's uid lacks the option.
        with contextlib.suppress(zmq.ZMQError):
            self._socket.setsockopt(zmq.IPC_FILTER_UID, os.getuid())
        self._socket.setsockopt(zmq.USE_FD, listener)
        self._socket.bind(f"ipc://{paths.version_socket}")
        self._signal = self._socket.fileno()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(32))
        loop.set_exception_handler(lambda _, info: _log.error("Task failed", exc_info=info.get("exception")))
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            loop.add_signal_handler(number, self._stop)
        loop.add_reader(self._signal, self._read)
        loop.call_soon(self._read)
        self._write_pid()
        _log.info("Version %s listens on %s", version.VERSION, self._paths.socket)
        supervisor.notify("READY=1")

        sweeper = asyncio.create_task(self._sweep())
        while self._calls or not self._retiring:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_TICK_SECONDS if self._calls else 1):
                    await self._wake.wait()
            self._tick(send=not self._wake.is_set() or self._retiring)
            self._wake.clear()

        supervisor.notify("STOPPING=1")
        sweeper.cancel()
        await self._services.close()
        loop.remove_reader(self._signal)
        self._socket.close()
        self._context.term()
        with contextlib.suppress(OSError):
            if Path(self._paths.pid_file).read_text() == str(os.getpid()):
                remove(self._paths.pid_file)
        _log.info("Stopped")

    def _tick(self, send: bool) -> None:
        overdue = self._stop_at is not None and time.monotonic() >= self._stop_at
        for call in list(self._calls.values()):
            if overdue:
                call.cancel("The daemon was stopped.")
            elif send:
                call.send(Tick())
        self._retire_if_replaced()

    def _retire_if_replaced(self) -> None:
        if _identity(version.__file__) != self._code:
            self._retire("it was upgraded")
        elif not self._activated and any(self._has_lost(name) for name in self._names):
            self._retire("its socket was deleted or taken over")

    def _has_lost(self, name: str) -> bool:
        return self._socket_file is None or _identity(name) != self._socket_file

    def _give_up(self, name: str) -> None:
        if name in self._names:
            self._names.remove(name)
            if not self._has_lost(name):
                with contextlib.suppress(OSError):
                    remove(name)

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            try:
                await self._services.sweep()
            except Exception:  # housekeeping goes on, whatever one round ran into
                _log.exception("Sweep failed")

    def _stop(self) -> None:
        self._stop_at = self._stop_at or time.monotonic() + _GRACE_SECONDS
        self._retire("it was told to stop")

    def _retire(self, reason: str) -> None:
        """Take no new request, and free the path so that a successor can start while the rest finish."""
        if not self._retiring:
            _log.info("Retiring: %s", reason)
            self._retiring = True
            self._wake.set()
            for name in list(self._names):
                self._give_up(name)

    def _write_pid(self) -> None:
        with contextlib.suppress(OSError):
            make_private(self._paths.run)
            Path(self._paths.pid_file).write_text(str(os.getpid()))

    def _read(self) -> None:
        # ZeroMQ's descriptor signals only a change, so take everything that is there.
        while not self._socket.closed and cast(int, self._socket.EVENTS) & zmq.POLLIN:
            client, *frames = self._socket.recv_multipart(zmq.DONTWAIT, copy=False)
            request_id = ""
            try:
                envelope = open_envelope(frames[0].bytes)
                request_id = envelope.id
                self._dispatch(client.bytes, envelope)
            except Exception as error:  # no request may end the daemon
                self._transmit(client.bytes, request_id, _failure(error))

    def _dispatch(self, client: bytes, envelope: Envelope) -> None:
        key = (client, envelope.id)
        if call := self._calls.get(key):
            message = read_body(envelope)
            if isinstance(message, Cancel):
                call.cut_off_output = message.output
                call.cancel("Interrupted.")
            else:
                call.inbox.put_nowait(message)
        elif envelope.type in _IN_FLIGHT:
            return  # its request has ended, or was turned away
        elif envelope.type not in _ANY_VERSION and self._turns_away(envelope.version):
            self._transmit(client, envelope.id, Retiring(os.getpid() if self._activated else 0))
        else:
            message = read_body(envelope)
            call = self._calls[key] = Call(functools.partial(self._transmit, client, envelope.id))
            call.task = asyncio.create_task(self._answer(key, call, message))
            if len(self._calls) == 1:
                self._wake.set()

    def _turns_away(self, client_version: str) -> bool:
        self._retire_if_replaced()
        if self._retiring or client_version == version.VERSION:
            return self._retiring
        if self._activated:  # systemd would only start this same version again
            raise RepoMasterError(
                f"The service runs version {version.VERSION}; `repomaster daemon install` moves it to this one."
            )
        # A 0.1.0 client knows only the common socket, and will start a daemon of its own there.
        self._give_up(self._paths.socket)
        return True

    async def _answer(self, key: tuple[bytes, str], call: Call, message: AnyMessage) -> None:
        loop = asyncio.get_running_loop()

        def report_wait(label: str) -> None:
            if key in self._calls:  # work that a request began can outlive it
                loop.call_soon_threadsafe(call.progress, label)

        wait_listener.set(report_wait)
        try:
            result = await handlers.handle(message, call, self._services)
            if isinstance(message, Stop):
                self._stop()
            call.send(Done(result))
        except asyncio.CancelledError:
            call.send(Failed(call.cancelled_because, EXIT_INTERRUPTED))
        except Exception as error:  # no handler may end the daemon
            call.send(_failure(error))
        finally:
            del self._calls[key]
            call.task = None  # or the two would keep each other until the next full collection
            if self._retiring:
                self._wake.set()

    def _transmit(self, client: bytes, request_id: str, event: AnyMessage) -> bool:
        if self._socket.closed:
            return False
        # A send can swallow the signal that a request has come in.
        asyncio.get_running_loop().call_soon(self._read)
        try:
            self._socket.send_multipart([client, encode(request_id, event)], zmq.DONTWAIT)
        except zmq.ZMQError:
            return False
        return True


def _failure(error: Exception) -> Failed:
    if isinstance(error, RepoMasterError):
        return Failed(str(error), error.exit_code)
    if isinstance(error, OSError):
        return Failed(str(error), EXIT_FAILED)
    _log.error("A request failed", exc_info=error)
    return Failed(f"Internal error ({type(error).__name__}); see `repomaster daemon logs`.", EXIT_FAILED)


def _identity(path: str) -> tuple[int, int] | None:
    try:
        info = os.stat(path)
    except OSError:
        return None
    return info.st_ino, info.st_mtime_ns
