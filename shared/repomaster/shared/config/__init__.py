"""Works out the settings of one request: a flag beats the environment, which beats config.toml.

Nothing is read from the current folder, so no file in a repository can redirect a key.
"""

import os
from collections.abc import Mapping
from typing import Any

from repomaster.shared.config.keys import read_keys
from repomaster.shared.config.providers import choose_model
from repomaster.shared.errors import UsageError
from repomaster.shared.paths import Paths
from repomaster.shared.settings import Limits, ModelChoice, Settings, WebSettings

_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_SWITCHES = dict.fromkeys(("on", "true", "yes", "1"), True) | dict.fromkeys(
    ("off", "false", "no", "0"), False
)


def load_settings(
    paths: Paths, model: str | ModelChoice | None = None, env: Mapping[str, str] = os.environ
) -> Settings:
    env = {name: value.strip() for name, value in env.items() if value.strip()}
    config = config_of(paths)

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
        model = choose_model(model, env, config, paths)._replace(
            tools=switch("REPOMASTER_TOOLS", config.get("tools")), **tuning
        )
    web = WebSettings(**config.get("web", {}))
    allow = env["REPOMASTER_WEB_ALLOW"].split(",") if "REPOMASTER_WEB_ALLOW" in env else web.allow
    return Settings(
        model=model,
        network={
            name: value
            for name, value in env.items()
            if name.lower() in _PROXIES or name in _CERTIFICATES or name.startswith("HF_")
        },
        web=web._replace(
            enabled=switch("REPOMASTER_WEB", web.enabled),
            searxng_url=env.get("REPOMASTER_SEARXNG_URL", web.searxng_url),
            serper_key=_serper_key(env, paths),
            allow=tuple(entry.strip() for entry in allow if entry.strip()),
        ),
        limits=Limits(**config.get("limits", {})),
        history_chars=_history_chars(env.get("REPOMASTER_HISTORY_CHARS"), config.get("history_chars")),
        embeddings=switch("REPOMASTER_EMBEDDINGS", config.get("embeddings", True)),
        summaries=switch("REPOMASTER_SUMMARIES", config.get("summaries", True)),
        system=config.get("system", ""),
    )


def config_of(paths: Paths) -> dict[str, Any]:
    if not os.path.exists(paths.config_file):
        return {}
    from repomaster.shared.config.file import read_config  # tomllib is slow to import

    return read_config(paths.config_file)


def _serper_key(env: Mapping[str, str], paths: Paths) -> str:
    return env.get("SERPER_API_KEY") or read_keys(paths).get("serper", "")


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
