"""The daemon's log: bounded, and free of keys and of what users wrote."""

import contextlib
import logging
import logging.handlers
import traceback
from typing import Any

from repomaster.shared.paths import Paths, make_private

MAX_BYTES = 512 * 1024


class _Formatter(logging.Formatter):
    def formatException(self, ei: Any) -> str:
        # An exception's message can quote anything, so only its type and place are kept.
        return f"{''.join(traceback.format_tb(ei[2]))}{type(ei[1]).__module__}.{type(ei[1]).__qualname__}"


def start(paths: Paths, echo: bool) -> None:
    handlers: list[logging.Handler] = [logging.StreamHandler()] if echo else []
    with contextlib.suppress(OSError):  # a read-only home costs the log, not the answers
        make_private(paths.cache)
        handlers.append(
            logging.handlers.RotatingFileHandler(
                paths.log_file, maxBytes=MAX_BYTES, backupCount=1, encoding="utf-8", errors="backslashreplace"
            )
        )
    ours = logging.getLogger("repomaster")
    ours.setLevel(logging.INFO)
    for handler in handlers:
        handler.setFormatter(_Formatter("%(asctime)s [%(process)d] %(levelname)s %(message)s"))
        ours.addHandler(handler)
    # Libraries log URLs, headers and pieces of pages.
    logging.getLogger().addHandler(logging.NullHandler())
    logging.raiseExceptions = False
