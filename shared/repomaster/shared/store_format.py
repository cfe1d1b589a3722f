"""The format that a data folder states. docs/storage-and-protocol.md describes each."""

import errno

FORMAT = 3


def format_file(data: str) -> str:
    return f"{data}/store_format"


def stated_format(data: str) -> int:
    """0 where none is stated, as in formats 1 and 2. Raises OSError for a later one than this version writes."""
    try:
        with open(format_file(data), "rb") as file:
            stated = int(file.read(20))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return 0
    if stated > FORMAT:
        cause = f"A later version of repomaster wrote this data folder (format {stated}); upgrade to use it"
        raise OSError(errno.EPERM, cause, data)
    return stated
