"""`history fork`, `export`, `import` and `reindex`."""

import contextlib
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from repomaster.cmd import client, render
from repomaster.cmd.commands import options
from repomaster.shared.config import load_settings
from repomaster.shared.errors import UsageError
from repomaster.shared.naming import derived_name
from repomaster.shared.paths import locate
from repomaster.shared.protocol.memory import ReindexAll
from repomaster.shared.protocol.requests import Batch, Fork, Import, Reindex
from repomaster.shared.protocol.transfer import Export
from repomaster.shared.transfer import exporters, portions

if TYPE_CHECKING:
    from repomaster.shared.transfer.collector import Thread

_LISTED = 10


@click.command()
@click.argument("new_name", metavar="NAME")
@options.conversation_options
def fork(new_name: str, mode: str | None, name: str | None) -> None:
    """Copy the conversation, with its steps and images, to a new one, which `-c NAME` then continues."""
    copied = options.send(Fork(options.address_for(mode, name), new_name))
    render.echo(f"Copied {options.count(copied, 'message')} to {new_name}.")


@click.command()
@options.conversation_options
@click.option(
    "--format",
    "form",
    type=click.Choice(list(exporters.EXPORT_FORMATS), case_sensitive=False),
    default="json",
)
@click.option("--steps", is_flag=True, help="Also the tool calls, their results and the images.")
def export(mode: str | None, name: str | None, form: str, steps: bool) -> None:
    """Print the conversation. `import` reads JSON and JSON Lines back exactly."""
    if steps and form == "markdown":
        raise UsageError(
            "--steps needs --format json or jsonl; `repomaster history show --steps` is for reading."
        )
    messages = options.send(Export(options.existing_address(mode, name), steps))
    if text := "".join(exporters.export(messages, form)):
        render.echo(text.removesuffix("\n"))


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(allow_dash=True))
@options.conversation_options
def import_file(files: tuple[str, ...], mode: str | None, name: str | None) -> None:
    """Add the messages of FILE (or - for stdin) that are not here yet.

    Reads our exports, RepoMaster pickles, the exports of ChatGPT, Claude.ai and Open WebUI, ShareGPT
    files, and the histories of llm, aichat, shell-gpt, Claude Code, Codex, opencode and aider.
    Many conversations, in one file or in several, stay many unless -c names one.
    """
    from repomaster.shared.transfer import reader  # too slow to import for every `history` command

    address = options.address_for(mode, name)
    with contextlib.closing(render.open_display(answer=False)) as display:
        read = {file: reader.read(file, display) for file in files}
        threads = [
            thread._replace(title=thread.title or Path(file).stem) if len(read) > 1 else thread
            for file, imported in read.items()
            for thread in imported.conversations
        ]
        apart = name is None and len(threads) > 1
        batches = [
            Batch(number, _name_of(thread) if apart else address.name, messages)
            for number, thread in enumerate(threads)
            for messages in portions.split(thread.messages)
        ]
        results = client.request(locate(), Import(address, len(batches)), display, then=batches)

    names = [options.display_name(result["name"]) for result in results]
    into = options.count(len(names), "conversation") if len(names) != 1 else names[0]
    added = options.count(sum(result["added"] for result in results), "message")
    formats = ", ".join(sorted({imported.format for imported in read.values()}))
    render.echo(f"Imported {added} into {into} ({address.mode}) from {formats}.")
    if 1 < len(names) <= _LISTED:
        render.echo("\n".join(f"  {each}" for each in names))
    skipped = Counter({"already present": sum(result["present"] for result in results)})
    for imported in read.values():
        skipped.update(imported.skipped)
    if any(skipped.values()):
        render.echo(
            f"Skipped {', '.join(f'{why}: {number:,}' for why, number in skipped.items() if number)}."
        )


@click.command()
@options.conversation_options
@click.option("--all", "everything", is_flag=True, help="Every conversation, in every mode.")
def reindex(mode: str | None, name: str | None, everything: bool) -> None:
    """Finish the conversation's indexes now, rather than in the background."""
    if everything and (mode or name):
        raise UsageError("--all takes every conversation; leave out --mode and -c.")
    settings = load_settings(locate())
    total = options.send(
        ReindexAll(settings) if everything else Reindex(options.address_for(mode, name), settings)
    )
    render.echo(f"Indexed {options.count(total, 'message')}.")


def _name_of(thread: "Thread") -> str:
    """Titles repeat, so the first message tells threads apart, in a later export too."""
    first = thread.messages[0]
    identity = ascii(f"{first.get('time', '')} {first['content'][:200]}")
    return derived_name(thread.title or first["content"][:100], identity)
