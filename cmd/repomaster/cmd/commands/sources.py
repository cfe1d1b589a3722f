"""`repomaster sources`."""

import os
from typing import Any

import click

from repomaster.cmd import client, render
from repomaster.cmd.commands import options
from repomaster.cmd.commands.click_base import Group
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.identity import current_user_id
from repomaster.shared.naming import COPIED_PREFIX, SOURCE_KINDS, current_folder, project_root
from repomaster.shared.protocol.sources import AddSource, ListSources, RemoveSource, SyncSources

_NONE = "No sources are followed; `repomaster sources add KIND` adds one."
_LISTED_PROBLEMS = 5

_kind_argument = click.argument("kind", type=click.Choice(SOURCE_KINDS, case_sensitive=False))
_path_argument = click.argument("path", required=False, type=click.Path())


@click.group(cls=Group)
def sources() -> None:
    """Remember what was said in other assistants."""


@sources.command()
@_kind_argument
@_path_argument
def add(kind: str, path: str | None) -> None:
    """Follow an assistant's transcripts, at PATH or in their usual place.

    For aider, PATH is a repository or a folder of them, and the default is this one.
    """
    from repomaster.shared.transfer.transcripts import READERS

    if not path:
        path = READERS[kind].default_path(os.environ, project_root(current_folder()) or current_folder())
    path = _absolute(path)
    found = client.send(AddSource(kind, path, current_user_id()))
    if found["transcripts"]:
        what = f"{render.count(found['transcripts'], 'transcript')} ({render.byte_size(found['bytes'])})"
        render.echo(f"Found {what} of {READERS[kind].NAME} in {path}.")
    else:
        render.echo(
            f"Found no transcripts of {READERS[kind].NAME} in {path}; any that appear will be copied."
        )
    render.echo(
        f"The daemon copies them into conversations named {COPIED_PREFIX}{kind}-…, with keys and tokens masked; "
        "`repomaster sources sync` waits for that.\n"
        "Recall may send passages of them to the configured model provider, as it does with your other history."
    )


@sources.command("list")
@options.json_option
def list_sources(as_json: bool) -> None:
    """Show what is followed, and how much was copied."""
    followed = client.send(ListSources())
    if as_json:
        render.print_json(followed)
        return
    render.echo("\n".join(map(_summary, followed)) or _NONE)
    _report_problems(followed)


@sources.command()
@options.json_option
def sync(as_json: bool) -> None:
    """Copy what is new now, and return when it is searchable."""
    result = client.send(SyncSources())
    if as_json:
        render.print_json(result)
    elif result["sources"]:
        render.echo(f"Copied {render.count(result['added'], 'new message')}.")
        render.echo("\n".join(map(_summary, result["sources"])))
    else:
        render.echo(_NONE)
    if failed := _report_problems(result["sources"]):
        raise RepoMasterError(
            f"{render.count(failed, 'transcript')} could not be copied; the daemon will try again."
        )


@sources.command()
@_kind_argument
@_path_argument
def remove(kind: str, path: str | None) -> None:
    """Stop following an assistant, or only its source at PATH. What was copied stays."""
    for each in client.send(RemoveSource(kind, _absolute(path) if path else "")):
        render.echo(f"No longer following {kind} in {each}.")
    render.echo("The copies stay; `repomaster history clear -c NAME` erases one.")


def _absolute(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))


def _summary(source: dict[str, Any]) -> str:
    state = render.count(source["transcripts"], "transcript")
    if source["waiting"]:
        state += f", {source['waiting']:,} not up to date"
    if source["conversations"]:
        state += f"; {render.count(source['messages'], 'message')} copied"
        state += f" into {render.count(source['conversations'], 'conversation')}"
    elif not source["waiting"]:
        state += "; no messages were found there"
    if source["skipped"]:
        state += f"; skipped {', '.join(f'{why}: {count:,}' for why, count in source['skipped'].items())}"
    return f"{source['kind']}  {source['path']}\n  {state}"


def _report_problems(followed: list[dict[str, Any]]) -> int:
    problems = [problem for source in followed for problem in source["problems"]]
    for problem in problems[:_LISTED_PROBLEMS]:
        render.echo(f"Cannot copy {problem}.", err=True)
    return len(problems)
