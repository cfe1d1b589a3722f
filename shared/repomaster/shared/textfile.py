"""Reading a small text file that the user wrote, on the path of a question."""

import os
import stat
from collections.abc import Callable


def read_start(path: str, chars: int, warn: Callable[[str], None]) -> str:
    """At most `chars` characters, with LF line ends. What is wrong with the file goes to `warn`."""
    try:
        # Without O_NONBLOCK, opening a FIFO waits for a writer.
        with open(
            path,
            encoding="utf-8-sig",
            errors="replace",
            opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK),
        ) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                warn(f"{path} is not an ordinary file, so it was not read.")
                return ""
            text = file.read(chars)
    except FileNotFoundError:
        return ""
    except OSError as error:
        warn(f"{path} was not read: {error.strerror}.")
        return ""
    if "\0" in text:
        warn(f"{path} is not UTF-8 text, so it was not read. Save it as UTF-8.")
        return ""
    if "\ufffd" in text:
        warn(f"{path} has characters that are not UTF-8. Save it as UTF-8.")
    return text
