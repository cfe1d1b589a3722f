"""Errors that the user reads: one line with the cause and the next step."""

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
