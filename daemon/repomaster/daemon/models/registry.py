"""The daemon's one door to language models. Cheap to import: SDKs load on first use."""

from collections.abc import Mapping

from repomaster.daemon.models.anthropic_format import ANTHROPIC
from repomaster.daemon.models.dialect import Dialect
from repomaster.daemon.models.embedded.model import Embedded, EmbeddedModel
from repomaster.daemon.models.ollama_format import OLLAMA
from repomaster.daemon.models.openai_format import OPENAI
from repomaster.daemon.models.pool import Pool
from repomaster.daemon.models.protocol import Model
from repomaster.daemon.models.quirks import Quirks
from repomaster.daemon.models.served import ServedModel
from repomaster.daemon.models.windows import Windows
from repomaster.shared.paths import Paths
from repomaster.shared.report import Reporter
from repomaster.shared.settings import ModelChoice

_DIALECTS = {"anthropic": ANTHROPIC, "ollama": OLLAMA}  # every other provider speaks OpenAI's


def _dialect(choice: ModelChoice) -> Dialect:
    return _DIALECTS.get(choice.provider, OPENAI)


class Models:
    def __init__(self, paths: Paths) -> None:
        self._pool = Pool()
        self._windows = Windows(f"{paths.cache}/windows.json")
        self._embedded = Embedded(paths, self._windows)

    async def open(self, choice: ModelChoice, network: Mapping[str, str], reporter: Reporter) -> Model:
        """The model for one turn. Downloads nothing and starts no process."""
        if choice.provider == "local":
            return EmbeddedModel(self._embedded, choice, network)
        model = await self._served(choice, network)
        await model.survey()
        return model

    async def check(self, choice: ModelChoice, network: Mapping[str, str]) -> str:
        """One line on whether the model answers, or a ModelError."""
        if choice.provider == "local":
            return self._embedded.check(choice)
        return await (await self._served(choice, network)).check()

    def embedded_status(self) -> str | None:
        """What the embedded model is doing, or None when it takes no memory."""
        return self._embedded.status()

    async def sweep(self) -> None:
        """Unload the embedded model once it is idle."""
        await self._embedded.host.unload_if_idle()

    async def close(self) -> None:
        await self._embedded.close()
        await self._pool.close()

    async def _served(self, choice: ModelChoice, network: Mapping[str, str]) -> ServedModel:
        dialect = _dialect(choice)
        server = await self._pool.get(dialect.sdk, choice, network)
        quirks = server.quirks.setdefault(choice.name, Quirks())
        return ServedModel(choice, dialect, server.endpoint, quirks, self._windows)
