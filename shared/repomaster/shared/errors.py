"""Errors that the user reads: one line with the cause and the next step."""

from collections.abc import Iterable

EXIT_FAILED = 1
EXIT_USAGE = 2
EXIT_INCOMPLETE = 3
EXIT_INTERRUPTED = 130


class RepoMasterError(Exception):
    """A failure whose message is written for the user."""

    exit_code = EXIT_FAILED


class UsageError(RepoMasterError, ValueError):
    """An argument or setting that cannot be right."""

    exit_code = EXIT_USAGE


class IncompleteAnswer(RepoMasterError):
    """The answer was cut short. `answer` holds what arrived."""

    exit_code = EXIT_INCOMPLETE

    def __init__(self, message: str, answer: str = "") -> None:
        super().__init__(message)
        self.answer = answer


class CommandInterrupted(KeyboardInterrupt):
    """Ctrl-C during a command, with what it had printed."""

    def __init__(self, output: str) -> None:
        self.output = output


def abridged(lines: Iterable[str], most: int = 5) -> list[str]:
    """The first few of a list of problems."""
    unique = list(dict.fromkeys(lines))
    return unique[:most] + ([f"The same goes for {len(unique) - most:,} more."] if len(unique) > most else [])


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest right spelling, or else all of them."""
    from difflib import get_close_matches

    choices = sorted(known)
    nearest = get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"The choices are {', '.join(choices)}."
