"""With nothing set up, on a terminal: ask before gigabytes are downloaded, and offer the alternatives."""

import getpass
import os
import sys

from repomaster.cmd import render
from repomaster.cmd.commands.models import ask_providers, has_ollama
from repomaster.shared.config import load_providers
from repomaster.shared.config.editing import editing_config
from repomaster.shared.config.keys import store_key
from repomaster.shared.config.providers import PROVIDERS, Providers, canonical_name, checked_key
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.paths import Paths
from repomaster.shared.settings import EMBEDDED

_TERMINAL = "/dev/tty"  # stdin may hold the question
_WITH_A_KEY = [name for name, known in PROVIDERS.items() if known.needs_key and known.model]
_DECLINED = (
    "Nothing was downloaded. Run `repomaster keys set PROVIDER`, set OPENAI_BASE_URL for a server of your own, "
    "or ask again and answer y."
)


def ask_for_provider(paths: Paths) -> bool:
    """Call it when no provider is set up. True if that has changed; an error if the user wants none."""
    if not _has_terminal():
        return False
    providers, default = load_providers(paths), PROVIDERS[EMBEDDED].model
    if providers.default_model(EMBEDDED) != default or default in _models_of(providers, EMBEDDED):
        return False
    in_ollama = _models_of(providers, "ollama") if has_ollama() else []
    lines = [
        "No model is set up yet.",
        f"  y  Download {default} (3.4 GB, once). It runs here, and is small: expect mistakes.",
        "  k  Use an API key, for stronger answers and for tools.",
        *([f"  o  Use Ollama, which has {', '.join(in_ollama[:3])}."] if in_ollama else []),
        *(
            ["     Ollama is installed: run `ollama serve` and pull a model to use it."]
            * (has_ollama() and not in_ollama)
        ),
        "  n  Stop.",
    ]
    render.echo("\n".join(lines), err=True)
    while True:
        match _answer(f"Download it? [y/k/{'o/' * bool(in_ollama)}N] ").lower():
            case "y" | "yes":
                return False
            case "k" | "key":
                _store_a_key(paths)
                return True
            case "o" | "ollama" if in_ollama:
                _choose_ollama(paths, in_ollama)
                return True
            case "" | "n" | "no":
                raise RepoMasterError(_DECLINED)


def _models_of(providers: Providers, name: str) -> list[str]:
    return [model for model in ask_providers(providers, [name])[0]["models"] if "embed" not in model]


def _store_a_key(paths: Paths) -> None:
    provider = ""
    while provider not in _WITH_A_KEY:
        provider = canonical_name(_answer(f"Provider ({', '.join(_WITH_A_KEY)}) [openai]: ") or "openai")
    try:
        key = getpass.getpass(f"Key for {provider}: ").strip()
    except EOFError:
        key = ""
    if not key:
        raise UsageError("That is no key, so nothing was stored.")
    store_key(paths, provider, checked_key(key, provider))
    render.echo(f"Stored the {provider} key in {paths.keys_file}.", err=True)


def _choose_ollama(paths: Paths, models: list[str]) -> None:
    model = models[0] if len(models) == 1 else ""
    while model not in models:
        model = _answer(f"Model ({', '.join(models)}) [{models[0]}]: ") or models[0]
    with editing_config(paths) as config:
        config["model"] = f"ollama:{model}"
    render.echo(f'Wrote model = "ollama:{model}" to {paths.config_file}.', err=True)


def _has_terminal() -> bool:
    """A background job has none: reading would stop it."""
    try:
        with open(_TERMINAL, "rb", buffering=0) as terminal:
            return (
                bool(sys.stderr and sys.stderr.isatty()) and os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
            )
    except OSError:
        return False


def _answer(question: str) -> str:
    with open(_TERMINAL, "r+b", buffering=0) as terminal:
        terminal.write(render.safe(question).encode(errors="replace"))
        if not (line := terminal.readline()):
            terminal.write(b"\n")
            raise RepoMasterError(_DECLINED)
    return line.decode(errors="replace").strip()
