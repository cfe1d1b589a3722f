"""The `repomaster-daemon` executable."""

import asyncio
import logging
import os
import sys

import click

from repomaster.daemon import log, supervisor
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.listener import claim
from repomaster.shared.paths import Paths, locate
from repomaster.shared.version import VERSION

_log = logging.getLogger("repomaster.daemon")


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.option("--fd", type=int, hidden=True, help="A listening socket that the starting client made.")
@click.version_option(VERSION, prog_name="repomaster-daemon", message="%(prog)s %(version)s")
def main(fd: int | None) -> None:
    """Run the repomaster daemon in the foreground. `repomaster` starts one by itself when it needs to."""
    os.umask(0o077)
    paths = locate()
    activated = supervisor.activated_socket()
    log.start(paths, echo=fd is None)
    try:
        _serve(paths, activated or fd, activated is not None)
    except (RepoMasterError, OSError, ImportError) as error:
        _log.error("Cannot run: %s", error)
        sys.exit(1)
    logging.shutdown()
    os._exit(0)  # everything is stored; a thread that still parses a page must not keep us alive


def _serve(paths: Paths, listener: int | None, activated: bool) -> None:
    from repomaster.daemon.server import Server  # late, so that a broken installation reaches the log

    listener = listener or claim(paths)
    if listener is None:
        raise RepoMasterError(
            f"a daemon already listens on {paths.socket}; stop it with `repomaster daemon stop`."
        )
    os.chdir("/")
    asyncio.new_event_loop().run_until_complete(Server(paths, listener, activated).run())


if __name__ == "__main__":
    main()
