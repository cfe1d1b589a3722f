"""The providers, and where each is reached with which key."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from repomaster.shared.errors import UsageError, did_you_mean
from repomaster.shared.settings import EMBEDDED, ModelChoice


class Provider(NamedTuple):
    prefix: str  # of its variables; empty for a provider from config.toml
    url: str = ""
    model: str = ""
    needs_key: bool = True  # at its own address
    chosen_by_variable: bool = True  # its exported key or URL is enough to make it the default


# With several set up, the first wins.
PROVIDERS = {
    "openai": Provider("OPENAI", "https://api.openai.com/v1", "gpt-5.4-mini"),
    "anthropic": Provider("ANTHROPIC", "https://api.anthropic.com", "claude-sonnet-5-6"),
    "deepseek": Provider("DEEPSEEK", "https://api.deepseek.com", "deepseek-flash"),
    "gemini": Provider(
        "GEMINI", "https://generativelanguage.googleapis.com/v1beta/openai", "gemini-flash-latest"
    ),
    "azure": Provider("AZURE_OPENAI"),
    "ollama": Provider("OLLAMA", "http://127.0.0.1:11434", needs_key=False),
    # A key that was exported for another program does not move a user of the embedded model to these.
    "openrouter": Provider(
        "OPENROUTER", "https://openrouter.ai/api/v1", "openrouter/auto", chosen_by_variable=False
    ),
    "groq": Provider("GROQ", "https://api.groq.com/openai/v1", chosen_by_variable=False),
    "mistral": Provider(
        "MISTRAL", "https://api.mistral.ai/v1", "mistral-small-latest", chosen_by_variable=False
    ),
    "lmstudio": Provider("LMSTUDIO", "http://127.0.0.1:1234/v1", needs_key=False, chosen_by_variable=False),
    EMBEDDED: Provider("REPOMASTER_LOCAL", model="HuggingFaceTB/SmolLM2-1.7B-Instruct", needs_key=False),
}
_SPELLINGS = {"claude": "anthropic", "azure_openai": "azure", "google": "gemini", "lm_studio": "lmstudio"}
_OTHER_VARIABLES = {
    "AZURE_OPENAI_BASE_URL": "AZURE_OPENAI_ENDPOINT",
    "OLLAMA_BASE_URL": "OLLAMA_HOST",
    "GEMINI_API_KEY": "GOOGLE_API_KEY",
}
# What people paste after a base URL, and the API that it points to.
_API_PATHS = {"/chat/completions": "chat", "/responses": "responses", "/messages": "anthropic"}


def canonical_name(typed: str) -> str:
    name = typed.strip().lower()
    return _SPELLINGS.get(name.replace("-", "_"), name)


class Providers:
    """The known providers and the user's own, as the environment, config.toml and stored keys set them up."""

    def __init__(self, env: Mapping[str, str], config: dict[str, Any], keys: Mapping[str, str]) -> None:
        self.env, self.config, self.keys = env, config, keys
        self._sections: dict[str, dict[str, str]] = config.get("providers", {})
        self.all = PROVIDERS | {name: Provider("") for name in self._sections if name not in PROVIDERS}

    def named(self, typed: str) -> str:
        name = canonical_name(typed)
        if name not in self.all:
            raise UsageError(
                f"Unknown provider {typed!r}; write provider:model, as in ollama:llama3.2. "
                f"One of your own needs [providers.NAME] in config.toml. {did_you_mean(name, self.all)}"
            )
        return name

    def variable(self, provider: str, suffix: str) -> str:
        """The name of the provider's variable with that suffix, or "" when it is not set."""
        if suffix == "API_KEY" and (own := self._section(provider).get("api_key_env")):
            return own if own in self.env else ""
        if not self.all[provider].prefix:
            return ""
        usual = f"{self.all[provider].prefix}_{suffix}"
        return next((name for name in (usual, _OTHER_VARIABLES.get(usual, "")) if name in self.env), "")

    def setting(self, provider: str, key: str) -> str:
        """From the provider's variable, or else from its table in config.toml."""
        return self.env.get(self.variable(provider, key.upper())) or self._section(provider).get(key, "")

    def set_up(self) -> dict[str, str]:
        """The providers that have a key or a URL, those from the environment first, each with the reason."""
        found = {}
        for name in self.all:
            if variable := self.variable(name, "API_KEY") or self.variable(name, "BASE_URL"):
                found[name] = f"{variable} is set"
        for name in self.all:
            if name in self.keys:
                found.setdefault(name, "its key is stored")
            elif "base_url" in self._section(name):
                found.setdefault(name, "config.toml has its base_url")
        return found

    def default_model(self, provider: str) -> str:
        chosen, _, name = self.config.get("model", "").partition(":")
        return (
            self.env.get(self.variable(provider, "MODEL"))
            or (name.strip() if canonical_name(chosen) == provider else "")
            or self._section(provider).get("model")
            or pasted_deployment(self.url(provider))
            or self.all[provider].model
        )

    def configured(self) -> list[str]:
        """As `provider:model`: the default of each provider that is set up, and what config.toml names."""
        labels = [f"{name}:{self.default_model(name)}" for name in (*self.set_up(), EMBEDDED)]
        labels += [table.get("model", "") for table in (self.config, *self.config.get("roles", {}).values())]
        parts = [
            (canonical_name(typed), name.strip())
            for typed, _, name in (each.partition(":") for each in labels)
        ]
        return list(
            dict.fromkeys(f"{provider}:{name}" for provider, name in parts if name and provider in self.all)
        )

    def configured_for(self, model: str) -> list[str]:
        """The providers for which the user has named that model."""
        return [label.partition(":")[0] for label in self.configured() if label.partition(":")[2] == model]

    def url(self, provider: str) -> str:
        return self.setting(provider, "base_url") or self.all[provider].url

    def endpoint(self, provider: str) -> ModelChoice:
        """Where the provider is reached. The model's name is left empty."""
        known, url = self.all[provider], self.url(provider)
        key = self.env.get(self.variable(provider, "API_KEY")) or self.keys.get(provider, "")
        if not url:
            raise UsageError(
                "Azure needs its endpoint: set AZURE_OPENAI_BASE_URL=https://NAME.openai.azure.com."
            )
        if not key and known.needs_key and url == known.url:
            raise UsageError(
                f"No key for {provider}: set {known.prefix}_API_KEY or run `repomaster keys set {provider}`."
            )
        api, version = self._section(provider).get("api", ""), self.setting(provider, "api_version")
        return endpoint_at(provider, url, key, api, version)

    def _section(self, provider: str) -> dict[str, str]:
        return self._sections.get(provider, {})


def endpoint_at(provider: str, url: str, key: str, api: str = "", api_version: str = "") -> ModelChoice:
    """Takes the URL as people paste it: with the path of a call, and for Azure a deployment and a version."""
    url, _, query = url.strip().partition("?")
    if provider == "azure":
        pasted_version = f"&{query}".partition("&api-version=")[2].partition("&")[0]
        api_version = api_version or ("" if pasted_version in ("v1", "preview") else pasted_version)
    url = url.rstrip("/")
    for path, pasted_api in _API_PATHS.items():
        if url.endswith(path):
            # Azure's portal shows a Chat Completions URL even for models that need Responses.
            url, api = url.removesuffix(path), api or ("" if pasted_api == "chat" else pasted_api)
    if provider == "ollama":
        url = _ollama_root(url)
    elif not url.lower().startswith(("http://", "https://")):
        raise UsageError(f"The {provider} base URL must begin with http:// or https://.")
    elif provider == "azure":
        url = url.partition("/openai/deployments")[0]
    if not _has_valid_host(url):
        raise UsageError(f"The {provider} base URL has a malformed host or port.")
    if query and provider != "azure":
        url = f"{url}?{query}"
    return ModelChoice(provider, "", "", checked_key(key, provider), url, api_version, api=api)


def pasted_deployment(url: str) -> str:
    """The deployment in an Azure URL, or ""."""
    return url.partition("/openai/deployments/")[2].partition("?")[0].partition("/")[0]


def checked_key(key: str, provider: str) -> str:
    if not (key.isascii() and key.isprintable()) or " " in key:
        raise UsageError(f"The {provider} key holds a space or a character that no key has; copy it again.")
    return key


def _has_valid_host(url: str) -> bool:
    """Without urllib, whose import would slow every question."""
    host = url.partition("://")[2].partition("/")[0].partition("?")[0].rpartition("@")[2]
    if host.startswith("["):
        if not re.fullmatch(r"\[[0-9a-fA-F.]*:[0-9a-fA-F:.]*(%\w+)?\](:.*)?", host):
            return False
        host = f"ipv6{host.partition(']')[2]}"
    name, _, port = host.partition(":")
    is_port = not port or (port.isascii() and port.isdecimal() and len(port) < 6 and int(port) < 65536)
    return bool(name) and is_port and not {"[", "]", " "} & set(name)


def _ollama_root(url: str) -> str:
    url = re.sub(r"(?<!/)/(v1|api|api/chat|api/generate)$", "", url)
    if "://" not in url:  # OLLAMA_HOST is usually a bare host, host:port or :port
        host = f"127.0.0.1{url}" if url.startswith(":") else url
        url = f"http://{host}" if ":" in host.rpartition("]")[2] else f"http://{host}:11434"
    return url.replace("://0.0.0.0", "://127.0.0.1")
