"""Pages are parsed in child processes, because only a process can be stopped or held to a memory limit."""

import asyncio
import signal
import subprocess
import time
import weakref
from typing import NamedTuple

from repomaster.daemon import child
from repomaster.daemon.web.values import Page, Unreadable
from repomaster.shared.messages import well_formed

SECONDS = 20.0
_MAX_PARSERS = 2
_MEMORY_BYTES = 1 << 30
_IDLE_SECONDS = 120.0


class ParsedPage(NamedTuple):
    page: Page | None = None
    problem: str = ""


# Parsers stay warm, as importing their libraries costs more than most pages do.
_idle: list[tuple[child.Child, float]] = []  # each with the time of its last page
_slots: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = weakref.WeakKeyDictionary()


async def parse(body: bytes, content_type: str, url: str) -> ParsedPage:
    async with _slots.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(_MAX_PARSERS)):
        parser = await _take_parser()
        try:
            async with asyncio.timeout(SECONDS):
                await parser.send((body, well_formed(content_type), well_formed(url)))
                parsed: ParsedPage = await parser.receive(ParsedPage)
        except child.ChildEnded:
            return ParsedPage(problem="the parser stopped, probably for want of memory")
        except TimeoutError:
            await parser.stop()
            return ParsedPage(problem="it takes too long to parse")
        except asyncio.CancelledError:
            await parser.stop()
            raise
        _idle.append((parser, time.monotonic()))
        return parsed


async def _take_parser() -> child.Child:
    while _idle:
        parser, used = _idle.pop()
        # One that is about to exit for idleness must not be given a page.
        if parser.alive and time.monotonic() - used < _IDLE_SECONDS - 10:
            return parser
        await parser.stop()
    return child.Child(__name__, log=subprocess.DEVNULL)


def _serve() -> None:
    from repomaster.daemon.web.extraction import extract

    child.limit_memory(_MEMORY_BYTES)
    while True:
        job = child.read_job(tuple[bytes, str, str], _IDLE_SECONDS)
        signal.alarm(int(SECONDS) + 5)  # in case the daemon is no longer there to stop us
        try:
            parsed = ParsedPage(extract(*job))
        except Unreadable as error:
            parsed = ParsedPage(problem=str(error))
        except Exception as error:  # on a damaged file, the parsers raise almost anything
            parsed = ParsedPage(problem=f"it is damaged or too complex ({type(error).__name__})")
        signal.alarm(0)
        child.report(parsed)


if __name__ == "__main__":
    _serve()
