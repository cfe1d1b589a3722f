"""The `local:` provider."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from repomaster.daemon.models import carried
from repomaster.daemon.models.advice import explain
from repomaster.daemon.models.downloads import hub
from repomaster.daemon.models.embedded import source
from repomaster.daemon.models.embedded.host import ModelHost
from repomaster.daemon.models.embedded.process import Weights
from repomaster.daemon.models.faults import Fault, Kind
from repomaster.daemon.models.formats.chat import CHAT
from repomaster.daemon.models.formats.wire_format import Request
from repomaster.daemon.models.protocol import ModelError, Policy, Prompt, Reply
from repomaster.daemon.models.quirks import Quirks
from repomaster.daemon.models.served import ServedModel
from repomaster.daemon.models.transport.pool import Server, connect
from repomaster.daemon.models.usage import UsageLedger
from repomaster.daemon.models.windows import Windows
from repomaster.shared.paths import Paths
from repomaster.shared.report import Reporter
from repomaster.shared.settings import ModelChoice

# Two cores read about 130 characters a second with the default model. Recent turns come from the prompt
# cache, but recalled passages are new to it: their share, a fifth of this, costs up to five seconds.
HISTORY_CHARS = 3000
_WINDOW = 4096  # each token of it costs the default model 0.2 MB
_WINDOW_WITH_TOOLS = 16_384
# The small models that we convert ramble at llama.cpp's default temperature, and can loop for minutes.
_CONVERTED_TEMPERATURE = 0.2
_CONVERTED_MAX_TOKENS = 1024


def _request(choice: ModelChoice, prompt: Prompt, quirks: Quirks) -> Request:
    # A question ends with a line break only while recalled passages precede it. llama.cpp moves up
    # its cache as far as the first difference, so that one would make it read the whole answer again.
    messages = [
        replace(each, content=each.content.rstrip("\n")) if each.role == "user" else each
        for each in prompt.messages
    ]
    request = CHAT.request(choice, replace(prompt, messages=messages), quirks)
    # Progress on the prompt shows that a slow start is no stall, and lets the server notice a hang-up.
    return replace(request, body={**(request.body or {}), "return_progress": True})


_LLAMA_CPP = replace(CHAT, request=_request)


class Embedded:
    """What outlives a turn."""

    def __init__(self, paths: Paths, windows: Windows, ledger: UsageLedger) -> None:
        self.host = ModelHost(paths)
        self.windows = windows
        self.models_dir = f"{paths.cache}/models"
        self.wanted: source.ModelSource | None = None  # by the last question
        self._ledger = ledger
        self._server: Server | None = None

    async def served(self, choice: ModelChoice) -> ServedModel:
        self._server = self._server or Server(await connect(choice, {}, self.host.socket))
        self._server.quirks_of(choice).refused.add("images")
        return ServedModel(choice, self._server, self.windows, self._ledger, _LLAMA_CPP)

    def status(self) -> str | None:
        if process := self.host.running:
            state = "loaded" if process.listening else "loading"
            return f"{process.weights.label} is {state} (pid {process.pid})"
        if self.wanted and (progress := hub.progress_in(self.wanted.folder)):
            label, done, total = progress
            return f"{label}: {done / total:.0%}" if total else label
        return None

    def downloaded(self) -> list[str]:
        """The names that need no download."""
        return source.names_in(self.models_dir)

    def check(self, choice: ModelChoice) -> str:
        found = source.locate(choice.name, self.models_dir)
        source.require_usable(found)
        if not found.ready:
            return f"{choice.label} is not downloaded yet; the first question fetches {found.download}"
        try:
            with open(found.gguf, "rb") as file:
                magic = file.read(4)
        except OSError as error:
            raise ModelError(
                f"Cannot read {found.gguf} ({error.strerror}); check its permissions."
            ) from error
        if magic != b"GGUF":
            raise ModelError(f"{found.gguf} is not a GGUF file; remove it, or choose another model with -m.")
        process = self.host.running
        loaded = process and process.listening and process.weights.gguf == found.gguf
        return f"{choice.label} is {'loaded' if loaded else 'on disk, and loads at the next question'}"

    async def close(self) -> None:
        await self.host.unload()
        if self._server:
            await self._server.endpoint.retire()


class EmbeddedModel:
    """Lives for one turn, and touches neither disk nor network before `complete`."""

    def __init__(self, embedded: Embedded, choice: ModelChoice, network: Mapping[str, str]) -> None:
        self._embedded = embedded
        self._network = network
        self._source = source.locate(choice.name, embedded.models_dir)
        window = choice.context_window or (_WINDOW_WITH_TOOLS if choice.tools else _WINDOW)
        choice = choice._replace(base_url="http://embedded/v1", api_key="", context_window=window)
        if self._source.convert:
            choice = choice._replace(
                temperature=_CONVERTED_TEMPERATURE if choice.temperature is None else choice.temperature,
                max_tokens=choice.max_tokens or _CONVERTED_MAX_TOKENS,
            )
        self._choice = choice
        self._weights = Weights(choice.label, self._source.gguf, window)
        self._served: ServedModel | None = None
        self.label = choice.label
        self.policy = Policy(keep_prompt_prefix=True, timed=False, unreliable=True)
        self.uses_tools = bool(choice.tools)

    @property
    def prompt_chars(self) -> int:
        return (
            self._served.prompt_chars if self._served else self._embedded.windows.prompt_chars(self._choice)
        )

    @property
    def history_chars(self) -> int:
        return min(HISTORY_CHARS, self.prompt_chars // 2)

    async def complete(self, prompt: Prompt, on_text: Callable[[str], None], reporter: Reporter) -> Reply:
        async def call() -> Reply:
            self._served = self._served or await self._embedded.served(self._choice)
            return await self._served.complete(prompt, on_text, reporter)

        if carried.has_new_images(prompt.messages):  # before gigabytes are fetched or loaded for nothing
            raise ModelError(explain(Fault(Kind.BLIND), self._choice))
        if prompt.background:
            return await self._embedded.host.answer_if_free(self._weights, call)
        self._embedded.wanted = self._source
        await source.obtain(self._source, self._network, reporter)
        return await self._embedded.host.answer(self._weights, call, reporter)
