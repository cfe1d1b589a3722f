"""Which model a request goes to."""

import os
import re

from repomaster.shared.config.providers import PROVIDERS, Providers, canonical_name
from repomaster.shared.errors import UsageError
from repomaster.shared.settings import EMBEDDED, NOTHING_SET_UP, ModelChoice

_FAMILIES = {"openai": r"gpt-\d|o\d", "anthropic": "claude-", "gemini": "gemini-", "deepseek": "deepseek-"}


def choose_model(providers: Providers, wanted: str | None, reason: str) -> ModelChoice:
    """`wanted` is `provider`, `provider:model` or a bare model, asked for by `reason`. None takes the default."""
    if not wanted:
        wanted, reason = _default(providers)
    if is_bare_name(providers, wanted):
        provider, name = _provider_of(providers, wanted.strip()), wanted
    else:
        typed, _, name = wanted.partition(":")
        provider = providers.named(typed)
    name = name.strip() or providers.default_model(provider)
    if not name:
        raise UsageError(
            f"Name the {provider} model to use ({reason}): set REPOMASTER_MODEL={provider}:NAME. "
            "`repomaster models` lists them."
        )
    if provider == EMBEDDED:
        is_file = name.lower().endswith(".gguf") and (":" not in name or os.path.exists(name))
        on_disk = is_file or name.startswith(("/", "./", "../", "~"))
        # The daemon's folder is not the user's.
        return ModelChoice(provider, os.path.abspath(os.path.expanduser(name)) if on_disk else name, reason)
    return providers.endpoint(provider)._replace(name=name, reason=reason)


def is_bare_name(providers: Providers, typed: str) -> bool:
    return canonical_name(typed.partition(":")[0]) not in providers.all


def sole_owner(model: str, owners: list[str]) -> str:
    if len(owners) > 1:
        raise UsageError(
            f"Several providers have {model!r}: write {' or '.join(f'{each}:{model}' for each in owners)}."
        )
    return owners[0]


def _provider_of(providers: Providers, model: str) -> str:
    """Whose model a bare name can only be, as far as the settings tell."""
    from difflib import get_close_matches

    if owners := providers.configured_for(model):
        return sole_owner(model, owners)
    if model.lower().endswith(".gguf"):
        return EMBEDDED
    typed, colon, _ = model.partition(":")
    if colon or not model or get_close_matches(typed.lower(), providers.all, cutoff=0.85):
        return providers.named(typed)  # most likely a misspelt provider, which this reports
    set_up = list(providers.set_up())
    family = next((name for name, pattern in _FAMILIES.items() if re.match(pattern, model)), "")
    if family in set_up:
        return family
    if len(set_up) == 1:
        known = PROVIDERS.get(set_up[0])
        serves_any_family = not known or providers.url(set_up[0]) != known.url
        if serves_any_family or not family:
            return set_up[0]
    if not family:
        raise UsageError(
            f"Cannot tell which provider has {model!r}; write provider:model, as in "
            f"{set_up[0] if set_up else 'ollama'}:{model}. `repomaster models` lists them."
        )
    return family


def _default(providers: Providers) -> tuple[str, str]:
    """The model to use when no flag names one, and the setting that asks for it."""
    if "REPOMASTER_MODEL" in providers.env:
        return providers.env["REPOMASTER_MODEL"], "REPOMASTER_MODEL is set"
    if typed := providers.env.get("DEFAULT_API_PROVIDER"):
        providers.named(typed.partition(":")[0])
        return typed, "DEFAULT_API_PROVIDER is set"

    set_up = providers.set_up()
    for name in providers.all:
        if name in set_up and (variable := providers.variable(name, "MODEL")):
            return name, f"{variable} is set"

    # A key that was exported for some other program does not overrule a model chosen for this one.
    if configured := providers.config.get("model"):
        typed, colon, _ = configured.partition(":")
        return typed if colon and not is_bare_name(
            providers, configured
        ) else configured, "named in config.toml"

    for name, reason in set_up.items():
        known = providers.all[name]
        if known.prefix and known.chosen_by_variable:
            return name, reason
    for name, reason in set_up.items():
        if name in providers.keys or providers.setting(name, "model"):
            return name, reason
    return EMBEDDED, NOTHING_SET_UP
