"""The `repomaster` executable: which code runs, and how its end becomes an exit status.

Importing Click takes longer than the daemon needs for a question. So a hook and a question without options, which
have nothing to parse, do without it.
"""

import contextlib
import gc
import os
import sys

from repomaster.shared.errors import EXIT_FAILED, EXIT_INTERRUPTED, RepoMasterError


def main() -> None:
    # A command lives for milliseconds; `chat` turns the collector back on.
    gc.disable()
    status = run(sys.argv[1:])
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, AttributeError):  # a closed pipe, or no such stream
            stream.flush()
    os._exit(status)  # taking the interpreter apart would cost a tenth of the command


def run(arguments: list[str]) -> int:
    try:
        return _dispatch(arguments)
    except (KeyboardInterrupt, EOFError):
        return EXIT_INTERRUPTED
    except BrokenPipeError:
        return 0
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 0
    except (RepoMasterError, OSError) as error:
        from repomaster.cmd import render

        with contextlib.suppress(OSError):
            render.echo(f"repomaster: {error}", err=True)
        return error.exit_code if isinstance(error, RepoMasterError) else EXIT_FAILED


def _dispatch(arguments: list[str]) -> int:
    match arguments:
        case ["hook", *rest] if rest not in (["-h"], ["--help"]):
            from repomaster.cmd import hook

            return hook.run(rest)
        case ["ask", *words] if not any(word.startswith("-") for word in words):
            from repomaster.cmd import asking

            asking.ask(words)
            return 0
    from repomaster.cmd import main

    return main.run(arguments)
