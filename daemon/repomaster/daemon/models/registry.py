"""The daemon's one door to language models. Cheap to import: httpx2 loads on first use."""

import time
from collections.abc import Mapping

from repomaster.daemon.models.advice import explain
from repomaster.daemon.models.embedded.model import Embedded, EmbeddedModel
from repomaster.daemon.models.faults import Fault
from repomaster.daemon.models.protocol import Model, ModelError, ToolSpec
from repomaster.daemon.models.served import ServedModel
from repomaster.daemon.models.transport.pool import Pool
from repomaster.daemon.models.usage import UsageLedger
from repomaster.daemon.models.windows import Windows
from repomaster.shared.paths import Paths
from repomaster.shared.report import Reporter
from repomaster.shared.settings import ModelChoice


class Models:
    def __init__(self, paths: Paths) -> None:
        self.ledger = UsageLedger(f"{paths.data}/usage.jsonl")
        self._pool = Pool()
        self._windows = Windows(f"{paths.cache}/windows.json")
        self._embedded = Embedded(paths, self._windows, self.ledger)
        self._lists: dict[tuple[str, str], tuple[float, list[str]]] = {}

    async def open(self, choice: ModelChoice, network: Mapping[str, str], reporter: Reporter) -> Model:
        """The model for one turn. Downloads nothing and starts no process."""
        if choice.is_embedded:
            return EmbeddedModel(self._embedded, choice, network)
        return await self._surveyed(choice, network)

    async def check(self, choice: ModelChoice, network: Mapping[str, str], tools: list[ToolSpec]) -> str:
        """One line on whether the model answers, or a ModelError."""
        if choice.is_embedded:
            return self._embedded.check(choice)
        return await (await self._surveyed(choice, network)).check(tools)

    async def names(self, provider: ModelChoice, network: Mapping[str, str], max_age: float) -> list[str]:
        """The provider's models, as it listed them at most `max_age` seconds ago. Or a ModelError."""
        if provider.is_embedded:
            return self._embedded.downloaded()
        key = (provider.provider, provider.base_url)
        if key not in self._lists or time.monotonic() - self._lists[key][0] >= max_age:
            try:
                self._lists[key] = (
                    time.monotonic(),
                    await (await self._served(provider, network)).list_models(),
                )
            except Fault as fault:
                raise ModelError(explain(fault, provider)) from None
        return self._lists[key][1]

    def embedded_status(self) -> str | None:
        """What the embedded model is doing, or None when it takes no memory."""
        return self._embedded.status()

    async def sweep(self) -> None:
        """Unload the embedded model once it is idle."""
        await self._embedded.host.unload_if_idle()

    async def close(self) -> None:
        self.ledger.flush()
        await self._embedded.close()
        await self._pool.close()

    async def _served(self, choice: ModelChoice, network: Mapping[str, str]) -> ServedModel:
        return ServedModel(choice, await self._pool.get(choice, network), self._windows, self.ledger)

    async def _surveyed(self, choice: ModelChoice, network: Mapping[str, str]) -> ServedModel:
        model = await self._served(choice, network)
        await model.survey()
        return model
