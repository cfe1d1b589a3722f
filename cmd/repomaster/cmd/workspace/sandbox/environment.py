"""The variables that a command gets. It is an allow-list, because a key can have any name."""

import re
from collections.abc import Mapping

_ALLOWED = re.compile(
    r"""
    PATH|HOME|USER|LOGNAME|SHELL|LANG|LANGUAGE|LC_[A-Z]+|TZ|CI|XDG_CONFIG_HOME|XDG_DATA_DIRS
    |(?i:(https?|all|no)_proxy)|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS
    |GIT_SSL_CA(INFO|PATH)|GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL)|EMAIL|HF_ENDPOINT
    |VIRTUAL_ENV|CONDA_PREFIX|PYENV_(ROOT|VERSION)|PYTHON(PATH|UTF8|IOENCODING|HASHSEED|WARNINGS|USERBASE)
    |PIP_(INDEX_URL|EXTRA_INDEX_URL|FIND_LINKS|NO_INDEX|TRUSTED_HOST|CERT|CONFIG_FILE)
    |UV_(INDEX|INDEX_URL|DEFAULT_INDEX|NATIVE_TLS)|DJANGO_SETTINGS_MODULE
    |NODE_(PATH|ENV|OPTIONS)|NVM_(DIR|BIN)|(?i:npm_config_(registry|cafile))|VOLTA_HOME|ASDF_(DATA_)?DIR
    |GO(ROOT|FLAGS|PROXY|PRIVATE|SUMDB|TOOLCHAIN)|RUSTUP_(HOME|TOOLCHAIN)|RUSTFLAGS|CARGO_HTTP_CAINFO
    |JAVA_HOME|CLASSPATH|DOTNET_ROOT|GEM_(HOME|PATH)|RBENV_(ROOT|VERSION)|PERL5LIB|R_LIBS(_USER)?
    |CC|CXX|(C|CXX|CPP|LD|MAKE)FLAGS|CPATH|(LD_)?LIBRARY_PATH|PKG_CONFIG_PATH|CMAKE_PREFIX_PATH
    |CUDA_(HOME|PATH|VISIBLE_DEVICES)|OMP_NUM_THREADS
    """,
    re.VERBOSE,
)
# How programs reach the user's credentials and proxy. GIT_DIR and its kin would point git at another repository.
_LOGINS = re.compile(
    r"SSH_AUTH_SOCK|GIT_SS[HL]\w*|GIT_CONFIG_(GLOBAL|SYSTEM|NOSYSTEM)|GH_TOKEN|GITHUB_TOKEN|XDG_\w+"
    r"|DBUS_SESSION_BUS_ADDRESS|GNUPGHOME|DOCKER_\w+|KUBECONFIG|AWS_PROFILE|(?i:\w+_proxy)"
)
_PROVIDER_KEY = re.compile(r"(OPENAI|ANTHROPIC|AZURE_OPENAI|DEEPSEEK|GEMINI|GOOGLE|SERPER)_\w*(KEY|TOKEN)")
_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")

# Nobody is there to page, answer or look at a window.
UNATTENDED = {
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_EDITOR": "true",
    "GIT_OPTIONAL_LOCKS": "0",
    "MPLBACKEND": "Agg",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PYTHONUNBUFFERED": "1",  # or a timeout would lose what was printed
    # Bytecode would litter the project, and it hides an edit of equal size made within the same second.
    "PYTHONDONTWRITEBYTECODE": "1",
}


def inherited(env: Mapping[str, str]) -> dict[str, str]:
    """What toolchains need, less any password in a URL, and what the user names in REPOMASTER_PASS_ENV."""
    kept = {name: _without_login(name, value) for name, value in env.items() if _ALLOWED.fullmatch(name)}
    for name in env.get("REPOMASTER_PASS_ENV", "").replace(",", " ").split():
        if name in env and not _PROVIDER_KEY.fullmatch(name):
            kept[name] = env[name]
    return kept


def with_logins(env: Mapping[str, str]) -> dict[str, str]:
    """For what runs outside the sandbox, as a clone or a push does."""
    return inherited(env) | {name: value for name, value in env.items() if _LOGINS.fullmatch(name)}


def offline(env: Mapping[str, str]) -> dict[str, str]:
    """No proxy can be reached, and a download should fail at its first try."""
    kept = {name: value for name, value in env.items() if not name.lower().endswith("_proxy")}
    return kept | {"PIP_RETRIES": "0", "npm_config_fetch_retries": "0"}


def git_settings_locations(env: Mapping[str, str]) -> dict[str, str]:
    names = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
    return {name: env[name] for name in names if name in env}


def git_settings(settings: Mapping[str, str]) -> dict[str, str]:
    """The variables that give git these settings without a file."""
    env = {"GIT_CONFIG_COUNT": str(len(settings))}
    for index, (key, value) in enumerate(settings.items()):
        env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return env


def writable_places(cache: str, temporary: str) -> dict[str, str]:
    """Send tools that write under the home folder, which is read-only, to the task's cache."""
    return {
        "TMPDIR": temporary,
        "XDG_CACHE_HOME": cache,
        "npm_config_cache": f"{cache}/npm",
        "CARGO_HOME": f"{cache}/cargo",
        "GOPATH": f"{cache}/go",
        "GRADLE_USER_HOME": f"{cache}/gradle",
        "MAVEN_OPTS": "-Dmaven.repo.local=/tmp/maven",  # split at spaces, which the cache's path may hold
        "MPLCONFIGDIR": f"{cache}/matplotlib",
    }


def _without_login(name: str, value: str) -> str:
    if name.lower().endswith("_proxy") and "://" not in value:
        return value.rpartition("@")[2]
    return _USER_INFO.sub("", value)
