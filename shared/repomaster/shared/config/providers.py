"""The providers, and which of them a request goes to."""

import os
from collections.abc import Mapping
from typing import Any

from repomaster.shared.config.keys import read_keys
from repomaster.shared.errors import UsageError, did_you_mean
from repomaster.shared.paths import Paths
from repomaster.shared.settings import ModelChoice

# name: (prefix of its variables, endpoint, model). With several set up, the first wins.
PROVIDERS = {
    "openai": ("OPENAI", "https://api.openai.com/v1", "gpt-5.4-mini"),
    "anthropic": ("ANTHROPIC", "https://api.anthropic.com", "claude-sonnet-5-6"),
    "deepseek": ("DEEPSEEK", "https://api.deepseek.com", "deepseek-flash"),
    "gemini": ("GEMINI", "https://generativelanguage.googleapis.com/v1beta/openai", "gemini-flash-latest"),
    "azure": ("AZURE_OPENAI", "", ""),
    "ollama": ("OLLAMA", "http://127.0.0.1:11434", ""),
    "local": ("REPOMASTER_LOCAL", "", "HuggingFaceTB/SmolLM2-1.7B-Instruct"),
}
_SPELLINGS = {"claude": "anthropic", "azure_openai": "azure", "google": "gemini"}
_OTHER_URL_VARIABLES = {"azure": "AZURE_OPENAI_ENDPOINT", "ollama": "OLLAMA_HOST"}


def provider_named(typed: str) -> str:
    name = typed.strip().lower().replace("-", "_")
    name = _SPELLINGS.get(name, name)
    if name not in PROVIDERS:
        raise UsageError(
            f"Unknown provider {typed!r}; write provider:model, as in openai:gpt-4o. {did_you_mean(name, PROVIDERS)}"
        )
    return name


def choose_model(
    flag: str | None, env: Mapping[str, str], config: dict[str, Any], paths: Paths
) -> ModelChoice:
    keys = read_keys(paths)
    wanted, reason = _wanted(flag, env, config, keys)
    typed, _, name = wanted.partition(":")
    provider = provider_named(typed)
    prefix, default_url, default_name = PROVIDERS[provider]
    section = config.get("providers", {}).get(provider, {})

    configured, _, configured_name = config.get("model", "").partition(":")
    if not configured or provider_named(configured) != provider:
        configured_name = ""
    name = (
        name.strip() or env.get(f"{prefix}_MODEL") or configured_name or section.get("model") or default_name
    )
    if not name:
        raise UsageError(
            f"Name the {provider} model to use ({reason}): set REPOMASTER_MODEL={provider}:NAME."
        )
    if provider == "local":
        is_file = name.lower().endswith(".gguf") and (":" not in name or os.path.exists(name))
        on_disk = is_file or name.startswith(("/", "./", "../", "~"))
        # The daemon's folder is not the user's.
        return ModelChoice(provider, os.path.abspath(os.path.expanduser(name)) if on_disk else name, reason)

    url = base_url(provider, env, config)
    key = env.get(f"{prefix}_API_KEY") or keys.get(provider, "")
    if not url:
        raise UsageError("Azure needs its endpoint: set AZURE_OPENAI_BASE_URL=https://NAME.openai.azure.com.")
    if not key and url == default_url and provider != "ollama":
        raise UsageError(
            f"No key for {provider}: set {prefix}_API_KEY or run `repomaster keys set {provider}`."
        )
    version = env.get(f"{prefix}_API_VERSION") or section.get("api_version", "")
    return ModelChoice(
        provider, name, reason, checked_key(key, provider), checked_url(url, provider), version
    )


def base_url(provider: str, env: Mapping[str, str], config: dict[str, Any]) -> str:
    configured = config.get("providers", {}).get(provider, {}).get("base_url")
    return env.get(_url_variable(provider, env)) or configured or PROVIDERS[provider][1]


def checked_key(key: str, provider: str) -> str:
    if not (key.isascii() and key.isprintable()) or " " in key:
        raise UsageError(f"The {provider} key holds a space or a character that no key has; copy it again.")
    return key


def checked_url(url: str, provider: str) -> str:
    url = url.strip().rstrip("/").removesuffix("/chat/completions")
    if provider == "ollama":
        url = url.removesuffix("/v1")
        if "://" not in url:  # OLLAMA_HOST is usually a bare host, host:port or :port
            host = f"127.0.0.1{url}" if url.startswith(":") else url
            url = f"http://{host}" if ":" in host.rpartition("]")[2] else f"http://{host}:11434"
        return url.replace("://0.0.0.0", "://127.0.0.1")
    if not url.lower().startswith(("http://", "https://")):
        raise UsageError(f"The {provider} base URL must begin with http:// or https://.")
    return url


def _wanted(
    flag: str | None, env: Mapping[str, str], config: dict[str, Any], keys: dict[str, str]
) -> tuple[str, str]:
    """`provider` or `provider:model`, and the setting that asks for it."""
    if flag:
        return flag, "named with --model"
    for variable in ("REPOMASTER_MODEL", "DEFAULT_API_PROVIDER"):
        if variable in env:
            return env[variable], f"{variable} is set"

    set_up = {}
    for provider, (prefix, _, _) in PROVIDERS.items():
        variables = [name for name in (f"{prefix}_API_KEY", _url_variable(provider, env)) if name in env]
        if variables:
            set_up[provider] = f"{variables[0]} is set"
    for provider, (prefix, _, _) in PROVIDERS.items():
        if provider in keys:
            set_up.setdefault(provider, "its key is stored")
        elif "base_url" in config.get("providers", {}).get(provider, {}):
            set_up.setdefault(provider, "config.toml has its base_url")
        if provider in set_up and f"{prefix}_MODEL" in env:
            return provider, f"{prefix}_MODEL is set"

    # A key that was exported for some other program does not overrule a model chosen for this one.
    if config.get("model"):
        return config["model"].partition(":")[0], "named in config.toml"
    return next(iter(set_up.items()), ("local", "no provider is set up"))


def _url_variable(provider: str, env: Mapping[str, str]) -> str:
    usual = f"{PROVIDERS[provider][0]}_BASE_URL"
    return usual if usual in env else _OTHER_URL_VARIABLES.get(provider, usual)
