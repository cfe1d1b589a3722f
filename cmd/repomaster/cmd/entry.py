"""The `repomaster` executable: the command line, with as little of Python around it as possible."""

import gc
import os
import sys


def main() -> None:
    # A command lives for milliseconds; `chat` turns the collector back on.
    gc.disable()
    try:
        if sys.argv[1:2] == ["hook"] and sys.argv[2:] not in (["-h"], ["--help"]):
            from repomaster.cmd import hook

            status = hook.run(sys.argv[2:])
        else:
            from repomaster.cmd.main import run

            status = run(sys.argv[1:])
    except KeyboardInterrupt:
        status = 130
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except (OSError, AttributeError):  # a closed pipe, or no such stream
            continue
    os._exit(status)  # taking the interpreter apart would cost a tenth of the command
