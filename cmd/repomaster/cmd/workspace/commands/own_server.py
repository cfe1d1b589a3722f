"""Fetches from a server that a background command opened.

The daemon's address guard stays shut. A child process joins the commands' network, finds the socket among
theirs, and sends one request to that very address, with no proxy and no redirect.
"""

import contextlib
import http.client
import ipaddress
import json
import os
import sys
from collections.abc import Sequence
from urllib.parse import quote, urlsplit

import psutil

from repomaster.cmd import process
from repomaster.cmd.workspace.commands.background import Jobs
from repomaster.cmd.workspace.outcome import Outcome, Refusal

_SECONDS = 25
_MAX_BYTES = 200_000
_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def fetch(jobs: Jobs, url: str) -> Outcome:
    job = json.dumps([url, [job.pid for job in jobs.running().values()]])
    line = [sys.executable, "-P", "-c", f"from {__name__} import main; main()", job]
    join = jobs.network.join if jobs.network else None
    finished = process.run(process.Program(line, os.environ, contained=True, before_exec=join), _SECONDS)
    if finished.status is None:
        raise Refusal(f"{url} did not answer within {_SECONDS} s.")
    if finished.status:
        raise Refusal(finished.output.rpartition("\n")[2])
    return Outcome(finished.output)


def _listening_address(leaders: Sequence[int], port: int) -> str | None:
    """Where one of these processes, or a descendant, listens on the loopback."""
    for leader in leaders:
        with contextlib.suppress(psutil.Error):
            for each in (psutil.Process(leader), *psutil.Process(leader).children(recursive=True)):
                with contextlib.suppress(psutil.Error):
                    for found in each.net_connections("tcp"):
                        if found.status == psutil.CONN_LISTEN and found.laddr.port == port:
                            address = _LOOPBACK_OF.get(found.laddr.ip, found.laddr.ip)
                            if _is_loopback(address):
                                return address
    return None


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback  # as Java binds 127.0.0.1


def _get(url: str, leaders: Sequence[int]) -> str:
    parts = urlsplit(url)
    port = parts.port or 80
    if not (address := _listening_address(leaders, port)):
        raise Refusal(f"No background command of yours listens on port {port}, so it is not fetched.")
    target = quote(f"{parts.path or '/'}?{parts.query}".removesuffix("?"), safe="%/?=&:@+,;")
    with contextlib.closing(http.client.HTTPConnection(address, port)) as connection:
        connection.request("GET", target, headers={"Host": parts.netloc.rpartition("@")[2]})
        reply = connection.getresponse()
        body = reply.read(_MAX_BYTES + 1)
    text = body[:_MAX_BYTES].decode(errors="replace")
    if "\0" in text:
        text = "[The body is binary.]"
    elif len(body) > _MAX_BYTES:
        text += f"\n[Only the first {_MAX_BYTES:,} bytes.]"
    headers = [
        f"{name}: {reply.headers[name]}" for name in ("Content-Type", "Location") if name in reply.headers
    ]
    return "\n".join([f"HTTP {reply.status} {reply.reason}", *headers, "", text])


def main() -> None:
    """The child process."""
    url, leaders = json.loads(sys.argv[1])
    try:
        sys.stdout.buffer.write(_get(url, leaders).encode())
    except Refusal as refusal:
        sys.exit(str(refusal))
    except (OSError, ValueError, http.client.HTTPException) as error:
        sys.exit(f"Cannot read {url}: {error}.")
