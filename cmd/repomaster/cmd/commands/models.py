"""`repomaster models`, and the provider behind a model's bare name."""

import contextlib
import os
from collections.abc import Iterable
from typing import Any

import click

from repomaster.cmd import client, render
from repomaster.cmd.commands import options
from repomaster.shared.config import load_providers, network_variables
from repomaster.shared.config.choice import is_bare_name, sole_owner
from repomaster.shared.config.providers import Providers
from repomaster.shared.disk import locked, replacing
from repomaster.shared.errors import EXIT_FAILED, RepoMasterError
from repomaster.shared.paths import Paths, locate, make_private
from repomaster.shared.protocol.models import ListModels
from repomaster.shared.settings import EMBEDDED, ModelChoice

_LIST_LASTS_SECONDS = 3600.0


@click.command()
@click.argument("provider", required=False)
@options.json_option
@click.pass_context
def models(ctx: click.Context, provider: str | None, as_json: bool) -> None:
    """List the models of every provider that is set up, or of PROVIDER, as -m takes them."""
    paths = locate()
    providers = load_providers(paths)
    meant = [providers.named(provider)] if provider else list(providers.set_up())
    listings = ask_providers(providers, meant if provider else _all_at_hand(providers))
    names = _labels(listings)
    names += [name for name in providers.configured() if not provider or name.startswith(f"{meant[0]}:")]
    names = list(dict.fromkeys(names))
    problems = [each for each in listings if each["problem"] and each["provider"] in meant]
    for each in problems:
        render.echo(f"{each['provider']}: {each['problem']}", err=True)
    if as_json:
        render.print_json(names)
    elif names:
        render.echo("\n".join(names))
    if not provider:
        with contextlib.suppress(OSError):  # only completion reads it
            make_private(paths.cache)
            with locked(paths.cache), replacing(_names_file(paths)) as file:
                file.write("\n".join(names).encode(errors="replace"))
    ctx.exit(EXIT_FAILED if problems and len(problems) == len(meant) else 0)


def known_names(paths: Paths) -> list[str]:
    """For completion, so it asks no server: what is configured, and what `models` last listed."""
    names: list[str] = []
    with contextlib.suppress(RepoMasterError, OSError):
        names += load_providers(paths).configured()
        with open(_names_file(paths), encoding="utf-8", errors="replace") as file:
            names += file.read().splitlines()
    return sorted(set(names))


def qualified(typed: str) -> str:
    """`provider:model` for a bare name that just one provider lists. Anything else is left to the settings."""
    providers = load_providers(locate())
    if not is_bare_name(providers, typed):
        return typed
    name = typed.strip().removesuffix(":latest")
    for max_age in (_LIST_LASTS_SECONDS, 0):  # the model may have been pulled a minute ago
        listings = ask_providers(providers, _all_at_hand(providers), max_age)
        owners = [each["provider"] for each in listings if name in each["models"]]
        if owners := list(dict.fromkeys([*owners, *providers.configured_for(name)])):
            return f"{sole_owner(name, owners)}:{name}"
    return typed


def ask_providers(providers: Providers, names: Iterable[str], max_age: float = 0) -> list[dict[str, Any]]:
    """As the result of `ListModels`."""
    choices, unusable = [], []
    for name in names:
        try:
            choices.append(ModelChoice(name, "") if name == EMBEDDED else providers.endpoint(name))
        except RepoMasterError as error:
            unusable.append({"provider": name, "models": [], "problem": str(error)})
    # Azure lists the models that could be deployed, while a request must name a deployment.
    listable = tuple(choice for choice in choices if choice.provider != "azure")
    return [*client.send(ListModels(listable, network_variables(providers.env), max_age)), *unusable]


def has_ollama() -> bool:
    return any(os.access(os.path.join(folder, "ollama"), os.X_OK) for folder in os.get_exec_path())


def _all_at_hand(providers: Providers) -> list[str]:
    configured = (name.partition(":")[0] for name in providers.configured())
    return list(dict.fromkeys([*providers.set_up(), *["ollama"] * has_ollama(), *configured]))


def _labels(listings: list[dict[str, Any]]) -> list[str]:
    return [f"{each['provider']}:{name}" for each in listings for name in sorted(each["models"])]


def _names_file(paths: Paths) -> str:
    return f"{paths.cache}/model-names.txt"
