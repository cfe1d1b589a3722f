"""The daemon's one embedding model: fetched and loaded when first needed, and run off the event loop."""

import asyncio
import contextlib
import functools
import importlib.util
import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from repomaster.daemon.models.downloads.hub import download, folder_of
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.recall.terms import gist
from repomaster.shared.report import Reporter, Silent

if TYPE_CHECKING:
    from repomaster.daemon.models.embeddings import Embedder
    from repomaster.shared.recall.columns import Array

Embed = Callable[[str], "Array"]

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_WEIGHTS, _TOKENIZER = "onnx/model_quantized.onnx", "tokenizer.json"
_RETRY_SECONDS = 1800.0
_CORES = min(os.cpu_count() or 1, 4)
_QUESTION_CHARS = 240  # each word costs a third of a millisecond

log = logging.getLogger(__name__)


def embedded_part(question: str) -> str:
    return gist(question, _QUESTION_CHARS)


async def load(models: Path, network: dict[str, str], reporter: Reporter) -> Embed:
    # The import comes first, so that nothing is downloaded where onnxruntime does not load.
    embedder = await asyncio.to_thread(_embedder_class)
    folder = await download(_REPOSITORY, [_WEIGHTS, _TOKENIZER], models, network, reporter)
    return (await asyncio.to_thread(embedder, folder / _WEIGHTS, folder / _TOKENIZER)).embed


class Encoder:
    def __init__(self, models: Path) -> None:
        self.failure = ""  # why the last attempt to load it failed
        self._models = models
        self._embed: Embed | None = None
        self._loading: asyncio.Task[None] | None = None
        self._retry_at = 0.0
        self._announced = self._failure_told = False
        self._latest: tuple[int, Future[Array]] | None = None  # question, by the hash of its text
        self._has_guessed = False
        self._questions = ThreadPoolExecutor(2, "questions")
        self._background = ThreadPoolExecutor(1, "embeddings", _lower_priority)

    @property
    def ready(self) -> bool:
        return self._embed is not None

    @property
    def downloaded(self) -> bool:
        folder = folder_of(_REPOSITORY, self._models)
        return all(os.path.isfile(folder / name) for name in (_WEIGHTS, _TOKENIZER))

    @functools.cached_property
    def _is_installed(self) -> bool:
        return importlib.util.find_spec("onnxruntime") is not None

    def start(self, network: dict[str, str], reporter: Reporter, *, insist: bool = False) -> None:
        """Begin to load it, unless that failed a short while ago. What the user should know is said now."""
        if self.ready or (self._loading and not self._loading.done()):
            return
        if not self._is_installed:  # `doctor` says so
            self.failure = "onnxruntime is not installed."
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

    def encode_ahead(self, question: str) -> None:
        """For the next `encode_question`. Once a guess has gone unused, none is made until that is called."""
        if not self._has_guessed:
            self.encode_question(question)
            self._has_guessed = True

    def encode_question(self, question: str) -> "Future[Array]":
        """Already running when this returns, so that it overlaps the keyword search."""
        assert self._embed
        text, self._has_guessed = embedded_part(question), False
        if not self._latest or self._latest[0] != hash(text):
            self._latest = hash(text), self._questions.submit(self._embed, text)
        return self._latest[1]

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
        self._questions.shutdown(wait=False)
        self._background.shutdown(wait=False, cancel_futures=True)

    def _encode(self, texts: list[str]) -> list[bytes]:
        from repomaster.shared.recall.vectors import quantized

        assert self._embed
        return [quantized(self._embed(text)) for text in texts]

    async def _load(self, network: dict[str, str]) -> None:
        try:
            self._embed = await load(self._models, network, Silent())
        except (RepoMasterError, OSError, ImportError) as error:
            log.warning("No embedding model: %s", error)
            self.failure, self._retry_at = str(error), time.monotonic() + _RETRY_SECONDS


def _embedder_class() -> "type[Embedder]":
    from repomaster.daemon.models.embeddings import Embedder

    return Embedder


def _lower_priority() -> None:
    if sys.platform == "linux":  # only there has each thread a priority of its own
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 15)
