"""The settings that travel with each request. `config` works them out."""

from typing import NamedTuple

from repomaster.shared.messages import runs_locally

EMBEDDED = "local"  # the provider's name
APIS = ("chat", "responses", "anthropic")
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
RECALL_SCOPES = ("all", "project", "conversation")
NOTHING_SET_UP = "no provider is set up"  # the reason for which the embedded model is the default


class ModelChoice(NamedTuple):
    provider: str  # one of config.providers.PROVIDERS, or the user's own
    name: str
    reason: str = ""  # which setting chose it
    api_key: str = ""
    base_url: str = ""  # empty only for `local`; for Ollama, its root without /v1
    api_version: str = ""  # Azure only; empty for its version-free v1 API
    context_window: int = 0  # tokens; 0 finds out
    max_tokens: int = 0  # 0 leaves it to the provider
    temperature: float | None = None
    tools: bool | None = None  # None offers tools to every provider but `local`
    timeout: float = 180.0  # seconds of silence after which an answer has stalled
    api: str = ""  # one of APIS; empty for the one that the provider or the server prefers
    reasoning_effort: str = ""  # one of EFFORTS; empty leaves it to the provider

    @property
    def label(self) -> str:
        return f"{self.provider}:{self.name}"

    @property
    def is_embedded(self) -> bool:
        """It runs in a child of the daemon, so it has neither a URL nor a key."""
        return self.provider == EMBEDDED

    @property
    def is_local(self) -> bool:
        """Whether what it is told stays on this machine. Any other server here may be a proxy."""
        if not runs_locally(self.label) or self.is_embedded:
            return self.is_embedded
        from repomaster.shared.network import is_loopback

        return is_loopback(self.base_url)

    def __repr__(self) -> str:
        return f"ModelChoice({self.label})"  # keeps the key out of tracebacks and logs


class WebSettings(NamedTuple):
    enabled: bool = True
    searxng_url: str = ""
    serper_key: str = ""
    serper_url: str = "https://google.serper.dev/search"
    github_url: str = "https://api.github.com"
    allow: tuple[str, ...] = ()  # `host:port` that may be fetched although private

    def __repr__(self) -> str:
        return f"WebSettings(enabled={self.enabled})"


class Limits(NamedTuple):
    """Bounds on one turn of an agent."""

    steps: int = 200
    seconds: float = 7200.0
    command_seconds: float = 300.0


class McpServer(NamedTuple):
    """Either `command` or `url` is set."""

    name: str
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] | None = None
    url: str = ""
    allow: tuple[str, ...] = ()  # tools that run without asking
    headers: dict[str, str] | None = None  # sent to `url`
    timeout: float = 60.0  # seconds for one call
    unset: str = ""  # a ${NAME} in its settings that has no value, so that it must not start

    def __repr__(self) -> str:
        return f"McpServer({self.name})"  # its variables can hold keys


class Settings(NamedTuple):
    model: ModelChoice
    # The client's proxy, CA and HF_* variables, by the names that they have in its environment.
    network: dict[str, str]
    web: WebSettings = WebSettings()
    limits: Limits = Limits()
    history_chars: int = 0  # 0 is 24,000, or less where the model needs it
    embeddings: bool = True
    summaries: bool = True
    system: str = ""  # the user's own instructions
    recall: str = "all"  # one of RECALL_SCOPES, or "name": the conversation's name in every mode
    share_local: bool = False  # conversations held with local models may be recalled to other providers
    mcp: tuple[McpServer, ...] = ()
    allowed_commands: tuple[str, ...] = ()  # [permissions] allow
    command_network: bool = True  # [permissions] network
    zone: tuple[str, int] | None = None  # the client's TZ, and its seconds east of UTC now

    def __repr__(self) -> str:
        return f"Settings({self.model.label})"  # a proxy's address can hold a password
