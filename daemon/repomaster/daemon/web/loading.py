"""The HTTP stack takes a fifth of a second to import, during which other users' answers must keep flowing."""

import asyncio
import importlib


async def load_http() -> None:
    await asyncio.to_thread(_load)


def _load() -> None:
    for module in ("repomaster.daemon.web.transfer", "httpcore2"):
        importlib.import_module(module)
