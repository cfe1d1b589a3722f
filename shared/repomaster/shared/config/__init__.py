"""Works out the settings of one request: a flag beats the environment, which beats config.toml.

Nothing is read from the current folder, so no file in a repository can redirect a key.
"""

import os
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any

from repomaster.shared.config.choice import choose_model
from repomaster.shared.config.keys import read_keys
from repomaster.shared.config.providers import Providers
from repomaster.shared.errors import UsageError, did_you_mean
from repomaster.shared.paths import Paths
from repomaster.shared.settings import (
    EFFORTS,
    RECALL_SCOPES,
    Limits,
    McpServer,
    ModelChoice,
    Settings,
    WebSettings,
)

_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_SWITCHES = dict.fromkeys(("on", "true", "yes", "1"), True) | dict.fromkeys(
    ("off", "false", "no", "0"), False
)


def load_settings(
    paths: Paths,
    model: str | ModelChoice | None = None,
    env: Mapping[str, str] = os.environ,
    role: str | None = None,
    *,
    recall: str | None = None,
    named: bool = False,
) -> Settings:
    """`model`, `role` and `recall` are the flags' values. `named` says that -c named the conversation."""
    providers = load_providers(paths, env)
    env, config = providers.env, providers.config
    of_role = _role(role, config.get("roles", {}), paths)

    def switch(variable: str, default: Any) -> Any:
        if variable not in env:
            return default
        if env[variable].lower() not in _SWITCHES:
            raise UsageError(f"{variable} must be 'on' or 'off', not {env[variable]!r}.")
        return _SWITCHES[env[variable].lower()]

    if not isinstance(model, ModelChoice):
        tuning = {
            key: config[key]
            for key in ("context_window", "max_tokens", "temperature", "timeout")
            if key in config
        }
        reason = "named with --model" if model else f"named in the role {role}"
        model = choose_model(providers, model or of_role.get("model"), reason)._replace(
            tools=switch("REPOMASTER_TOOLS", config.get("tools")),
            reasoning_effort=_word(env, "REPOMASTER_REASONING_EFFORT", EFFORTS)
            or config.get("reasoning_effort", ""),
            **tuning,
        )
    web = WebSettings(**config.get("web", {}))
    allow = env["REPOMASTER_WEB_ALLOW"].split(",") if "REPOMASTER_WEB_ALLOW" in env else web.allow
    permissions = config.get("permissions", {})
    return Settings(
        model=model,
        network=network_variables(env),
        web=web._replace(
            enabled=switch("REPOMASTER_WEB", web.enabled),
            searxng_url=env.get("REPOMASTER_SEARXNG_URL", web.searxng_url),
            serper_key=env.get("SERPER_API_KEY") or providers.keys.get("serper", ""),
            allow=tuple(entry.strip() for entry in allow if entry.strip()),
        ),
        limits=Limits(**config.get("limits", {})),
        history_chars=_history_chars(env.get("REPOMASTER_HISTORY_CHARS"), config.get("history_chars")),
        embeddings=switch("REPOMASTER_EMBEDDINGS", config.get("embeddings", True)),
        summaries=switch("REPOMASTER_SUMMARIES", config.get("summaries", True)),
        system=of_role.get("system", config.get("system", "")),
        recall=_recall(recall or env.get("REPOMASTER_RECALL"), "name" if named else config.get("recall")),
        share_local=switch("REPOMASTER_SHARE_LOCAL", config.get("share_local", False)),
        mcp=tuple(_mcp_server(name, table, env) for name, table in config.get("mcp", {}).items()),
        allowed_commands=tuple(permissions.get("allow", ())),
        command_network=permissions.get("network", True),
        zone=(env.get("TZ", ""), time.localtime().tm_gmtoff),
    )


def settings_without_model(paths: Paths, env: Mapping[str, str] = os.environ) -> Settings:
    """For a request that asks no language model, so that none has to be set up."""
    return load_settings(paths, ModelChoice("local", "none"), env)


def load_providers(paths: Paths, env: Mapping[str, str] = os.environ) -> Providers:
    env = {name: value.strip() for name, value in env.items() if value.strip()}
    return Providers(env, config_of(paths), read_keys(paths))


def network_variables(env: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in env.items()
        if name.lower() in _PROXIES or name in _CERTIFICATES or name.startswith("HF_")
    }


def _mcp_server(name: str, table: dict[str, Any], env: Mapping[str, str]) -> McpServer:
    """${NAME} and ${NAME:-default} are expanded, but not in `args`, where any user could read a secret."""
    unset: list[str] = []

    def value_of(match: re.Match[str]) -> str:
        value = match[0][1:] if match[1] else env.get(match[2], match[3])
        if value is None:
            unset.append(match[2])
        return value or ""

    def expanded(text: str) -> str:
        return re.sub(r"(\$)?\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?\}", value_of, text)

    server = McpServer(name, **table)
    return server._replace(
        args=tuple(server.args),
        allow=tuple(server.allow),
        url=expanded(server.url),
        env=server.env and {key: expanded(value) for key, value in server.env.items()},
        headers=server.headers and {key: expanded(value) for key, value in server.headers.items()},
        unset=next(iter(unset), ""),
    )


def config_of(paths: Paths) -> dict[str, Any]:
    if not os.path.exists(paths.config_file):
        return {}
    from repomaster.shared.config.file import read_config  # tomllib is slow to import

    return read_config(paths.config_file)


def _role(typed: str | None, roles: dict[str, dict[str, str]], paths: Paths) -> dict[str, str]:
    if typed is None:
        return {}
    for name in (typed, *(name for name in roles if name.lower() == typed.lower())):
        if name in roles:
            return roles[name]
    advice = did_you_mean(typed, roles) if roles else f"Add [roles.NAME] to {paths.config_file}."
    raise UsageError(f"There is no role {typed!r}. {advice}")


def _recall(typed: str | None, default: str | None) -> str:
    if typed is None:
        return default or "all"
    if typed.lower() not in RECALL_SCOPES:
        raise UsageError(f"REPOMASTER_RECALL cannot be {typed!r}. {did_you_mean(typed, RECALL_SCOPES)}")
    return typed.lower()


def _word(env: Mapping[str, str], variable: str, allowed: Sequence[str]) -> str:
    typed = env.get(variable, "")
    if typed and typed.lower() not in allowed:
        raise UsageError(f"{variable} cannot be {typed!r}. {did_you_mean(typed, allowed)}")
    return typed.lower()


def _history_chars(typed: str | None, configured: int | None) -> int:
    if typed is None and configured is None:
        return 0
    try:
        chars = configured or 0 if typed is None else int(typed.replace(",", ""))
    except ValueError:
        chars = -1
    if chars < 0:
        raise UsageError(f"REPOMASTER_HISTORY_CHARS must be a whole number such as 24000, not {typed!r}.")
    return max(chars, 1)  # 0 in Settings stands for the default; one character holds no history either
