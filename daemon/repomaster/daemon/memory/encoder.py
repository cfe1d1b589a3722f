"""The daemon's one embedding model: fetched and loaded when first needed, and run off the event loop."""

import asyncio
import contextlib
import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from repomaster.daemon.models.hub import download, folder_of
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.report import Reporter, Silent

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_WEIGHTS, _TOKENIZER = "onnx/model_quantized.onnx", "tokenizer.json"
_RETRY_SECONDS = 1800.0
_CORES = min(os.cpu_count() or 1, 4)

log = logging.getLogger(__name__)


class Encoder:
    def __init__(self, models: Path) -> None:
        self.failure = ""  # why the last attempt to load it failed
        self._models = models
        self._embed: Callable[[str], bytes] | None = None
        self._loading: asyncio.Task[None] | None = None
        self._retry_at = 0.0
        self._announced = self._failure_told = False
        self._background = ThreadPoolExecutor(1, "embeddings", _lower_priority)

    @property
    def ready(self) -> bool:
        return self._embed is not None

    @property
    def downloaded(self) -> bool:
        folder = folder_of(_REPOSITORY, self._models)
        return all(os.path.isfile(folder / name) for name in (_WEIGHTS, _TOKENIZER))

    def start(self, network: dict[str, str], reporter: Reporter, *, insist: bool = False) -> None:
        """Begin to load it, unless that failed a short while ago. What the user should know is said now."""
        if self.ready or (self._loading and not self._loading.done()):
            return
        if self.failure and not insist and not self._failure_told:
            reporter.notice(f"Earlier messages are recalled by keywords only. {self.failure}")
        self._failure_told = bool(self.failure) or insist
        if not insist and time.monotonic() < self._retry_at:
            return
        if not self._announced and not self.downloaded:
            reporter.notice(
                f"Downloading {_REPOSITORY} (24 MB, once) to recall earlier messages by meaning; "
                "REPOMASTER_EMBEDDINGS=off turns this off."
            )
        self._announced = True
        self._loading = asyncio.create_task(self._load(network))

    async def wait(self, seconds: float | None = None) -> bool:
        """Whether it is ready once loading has ended, or that time has passed."""
        if self._loading and not self.ready:
            await asyncio.wait([self._loading], timeout=seconds)
        return self.ready

    def encode_question(self, text: str) -> "asyncio.Future[list[bytes]]":
        """Already running when this returns, so that it overlaps the keyword search."""
        return asyncio.get_running_loop().run_in_executor(None, self._encode, [text])

    async def encode(self, texts: list[str], *, awaited: bool) -> list[bytes]:
        """On several cores if the user waits for it, and otherwise on one, at a low priority."""
        if not awaited:
            return await asyncio.get_running_loop().run_in_executor(self._background, self._encode, texts)
        share = max(-(-len(texts) // _CORES), 1)
        parts = [
            asyncio.to_thread(self._encode, texts[at : at + share]) for at in range(0, len(texts), share)
        ]
        return [vector for part in await asyncio.gather(*parts) for vector in part]

    async def close(self) -> None:
        if self._loading:
            self._loading.cancel()
            await asyncio.wait([self._loading])
        self._background.shutdown(wait=False, cancel_futures=True)

    def _encode(self, texts: list[str]) -> list[bytes]:
        assert self._embed
        return [self._embed(text) for text in texts]

    async def _load(self, network: dict[str, str]) -> None:
        try:
            folder = await download(_REPOSITORY, [_WEIGHTS, _TOKENIZER], self._models, network, Silent())
            self._embed = await asyncio.to_thread(_open, folder)
        except (RepoMasterError, OSError, ImportError) as error:
            log.warning("No embedding model: %s", error)
            self.failure, self._retry_at = str(error), time.monotonic() + _RETRY_SECONDS


def _open(folder: Path) -> Callable[[str], bytes]:
    from repomaster.daemon.memory.vectors import to_bytes
    from repomaster.daemon.models.embeddings import Embedder

    embedder = Embedder(folder / _WEIGHTS, folder / _TOKENIZER)
    return lambda text: to_bytes(embedder.embed(text))


def _lower_priority() -> None:
    if sys.platform == "linux":  # only there has each thread a priority of its own
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 15)
