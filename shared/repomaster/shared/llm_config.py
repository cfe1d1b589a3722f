"""The AutoGen-style `llm_config` dict that programs written for the original RepoMaster pass around."""

from collections.abc import Mapping
from typing import Any

from repomaster.shared.config import load_providers, load_settings
from repomaster.shared.config.providers import endpoint_at
from repomaster.shared.errors import UsageError
from repomaster.shared.paths import locate
from repomaster.shared.settings import APIS, EFFORTS, EMBEDDED, ModelChoice

_NUMBERS = ("temperature", "max_tokens", "context_window", "tools", "timeout")
_TUNING = (*_NUMBERS, "reasoning_effort")


def get_llm_config(model: str | None = None) -> dict[str, Any]:
    """The model that `repomaster ask` would use now, or the one named as `provider:model`."""
    choice = load_settings(locate(), model).model
    entry = {
        "model": choice.name,
        "api_type": choice.provider,
        "api_key": choice.api_key,
        "base_url": choice.base_url,
    }
    if choice.api_version:
        entry["api_version"] = choice.api_version
    if choice.api:
        entry["api"] = choice.api
    defaults = ModelChoice._field_defaults
    tuning = {key: getattr(choice, key) for key in _TUNING if getattr(choice, key) != defaults[key]}
    return {"config_list": [entry], **tuning}


def model_from(llm_config: Mapping[str, Any]) -> ModelChoice:
    """The first entry of `config_list`, or the dict itself when it has no such list."""
    entry = {**llm_config, **(llm_config.get("config_list") or [{}])[0]}
    if not entry.get("model"):
        raise UsageError("llm_config names no model; get_llm_config() returns one that does.")
    providers = load_providers(locate())
    provider = providers.named(entry.get("api_type") or "openai")
    key, url = entry.get("api_key") or "", entry.get("base_url") or ""
    if provider == EMBEDDED or not (key or url):
        # A key from the environment goes only to the endpoint that the environment names.
        choice = load_settings(locate(), f"{provider}:{entry['model']}").model
    else:
        api = entry["api"] if entry.get("api") in APIS else ""
        choice = endpoint_at(
            provider, str(url or providers.url(provider)), key, api, entry.get("api_version") or ""
        )._replace(name=entry["model"], reason="named in llm_config")
    if entry.get("reasoning_effort") in EFFORTS:
        choice = choice._replace(reasoning_effort=entry["reasoning_effort"])
    # In AutoGen, `tools` is a list of schemas; only a plain switch is ours.
    return choice._replace(**{key: entry[key] for key in _NUMBERS if isinstance(entry.get(key), int | float)})
