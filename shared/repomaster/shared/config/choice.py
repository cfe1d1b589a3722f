"""Which model a request goes to."""

import os

from repomaster.shared.config.providers import Providers
from repomaster.shared.errors import UsageError
from repomaster.shared.settings import NOTHING_SET_UP, ModelChoice


def choose_model(providers: Providers, wanted: str | None, reason: str) -> ModelChoice:
    """`wanted` is `provider` or `provider:model`, asked for by `reason`. None takes the default."""
    if not wanted:
        wanted, reason = _default(providers)
    typed, _, name = wanted.partition(":")
    provider = providers.named(typed)
    name = name.strip() or providers.default_model(provider)
    if not name:
        raise UsageError(
            f"Name the {provider} model to use ({reason}): set REPOMASTER_MODEL={provider}:NAME. "
            "`repomaster models` lists them."
        )
    if provider == "local":
        is_file = name.lower().endswith(".gguf") and (":" not in name or os.path.exists(name))
        on_disk = is_file or name.startswith(("/", "./", "../", "~"))
        # The daemon's folder is not the user's.
        return ModelChoice(provider, os.path.abspath(os.path.expanduser(name)) if on_disk else name, reason)
    return providers.endpoint(provider)._replace(name=name, reason=reason)


def _default(providers: Providers) -> tuple[str, str]:
    """The model to use when no flag names one, and the setting that asks for it."""
    for variable in ("REPOMASTER_MODEL", "DEFAULT_API_PROVIDER"):
        if variable in providers.env:
            return providers.env[variable], f"{variable} is set"

    set_up = providers.set_up()
    for name in providers.all:
        if name in set_up and (variable := providers.variable(name, "MODEL")):
            return name, f"{variable} is set"

    # A key that was exported for some other program does not overrule a model chosen for this one.
    if configured := providers.config.get("model"):
        typed, colon, _ = configured.partition(":")
        return typed if colon else configured, "named in config.toml"

    for name, reason in set_up.items():
        known = providers.all[name]
        if known.prefix and known.chosen_by_variable:
            return name, reason
    for name, reason in set_up.items():
        if name in providers.keys or providers.setting(name, "model"):
            return name, reason
    return "local", NOTHING_SET_UP
