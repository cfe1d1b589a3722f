"""`history fork`, `export`, `import`, `backup`, `restore` and `reindex`."""

import contextlib
import os
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from repomaster.cmd import addressing, client, render
from repomaster.cmd.commands import options
from repomaster.cmd.commands.history.erasing import confirm
from repomaster.shared.config import load_settings
from repomaster.shared.errors import UsageError
from repomaster.shared.identity import current_user_id
from repomaster.shared.naming import derived_name, stored_addresses
from repomaster.shared.paths import locate
from repomaster.shared.protocol.memory import ReindexAll
from repomaster.shared.protocol.requests import Batch, Fork, Import, Reindex
from repomaster.shared.protocol.transfer import BackUp, Export, Restore
from repomaster.shared.transfer import exporters, portions

if TYPE_CHECKING:
    from repomaster.shared.transfer.collector import Thread

_LISTED = 10


@click.command()
@click.argument("new_name", metavar="NAME")
@options.conversation_options
def fork(new_name: str, mode: str | None, name: str | None) -> None:
    """Copy the conversation, with its steps and images, to a new one, which `-c NAME` then continues."""
    copied = client.send(Fork(addressing.address_for(mode, name), new_name))
    render.echo(f"Copied {render.count(copied, 'message')} to {new_name}.")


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
    messages = client.send(Export(addressing.existing_address(mode, name), steps))
    if text := "".join(exporters.export(messages, form)):
        render.echo(text.removesuffix("\n"))
    if not messages:
        render.echo(
            "This conversation is empty; `repomaster history backup FILE` saves all of them.", err=True
        )


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(allow_dash=True))
@options.conversation_options
def import_file(files: tuple[str, ...], mode: str | None, name: str | None) -> None:
    """Add the messages of FILE (or - for stdin) that are not here yet.

    Reads our exports, RepoMaster pickles, the exports of ChatGPT, Claude.ai and Open WebUI, ShareGPT
    files, and the histories of llm, aichat, shell-gpt, Claude Code, Codex, opencode, aider,
    Gemini CLI, pi, Copilot CLI and Cursor.
    Many conversations, in one file or in several, stay many unless -c names one.
    """
    from repomaster.shared.transfer import reader  # too slow to import for every `history` command
    from repomaster.shared.transfer.transcripts import READERS

    address, assistants = addressing.address_for(mode, name), {each.NAME for each in READERS.values()}
    with contextlib.closing(render.open_display(answer=False)) as display:
        read = {file: reader.read(file, display) for file in files}
        threads = [
            thread._replace(title=thread.title or Path(file).stem) if len(read) > 1 else thread
            for file, imported in read.items()
            for thread in imported.conversations
        ]
        copies = {
            id(t.messages) for each in read.values() if each.format in assistants for t in each.conversations
        }
        apart = name is None and len(threads) > 1
        batches = [
            Batch(
                number, _name_of(thread) if apart else address.name, messages, id(thread.messages) in copies
            )
            for number, thread in enumerate(threads)
            for messages in portions.split(thread.messages)
        ]
        results = client.request(locate(), Import(address, len(batches)), display, then=batches)

    names = [addressing.display_name(result["name"]) for result in results]
    into = render.count(len(names), "conversation") if len(names) != 1 else names[0]
    added = render.count(sum(result["added"] for result in results), "message")
    formats = ", ".join(sorted({imported.format for imported in read.values()}))
    render.echo(f"Imported {added} into {addressing.conversation_label(into, address.mode)} from {formats}.")
    _tell_what_came_back(sum(result["brought_back"] for result in results))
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
@click.argument("file", type=click.Path(dir_okay=False))
def backup(file: str) -> None:
    """Write every conversation to FILE, with steps, images, notes, private marks and erasures, but no key."""
    counts = client.send(BackUp(current_user_id(), _real_file(file)))
    held = f"{render.count(counts['messages'], 'message')} in {render.count(counts['conversations'], 'conversation')}"
    render.echo(f"Saved {held} to {file}. It is not encrypted.")


@click.command()
@click.argument("file", type=click.Path(dir_okay=False))
@options.yes_option
def restore(file: str, yes: bool) -> None:
    """Merge a backup into this history. Twice is once.

    Deleted messages that it holds come back, but forgotten text does not. What it records as erased goes.
    """
    request = Restore(current_user_id(), _real_file(file))
    if not yes and stored_addresses(locate().conversations):
        confirm(f"Merge {file} into this history, with its erasures?", "Nothing was restored.")
    counts = client.send(request)
    restored = f"{render.count(counts['added'], 'message')} and {render.count(counts['notes'], 'note')}"
    render.echo(f"Restored {restored}; already present: {counts['present']:,}.")
    _tell_what_came_back(counts["brought_back"])
    if counts["erased"]:
        render.echo(f"Erased {render.count(counts['erased'], 'message')} that the backup records as deleted.")


@click.command()
@options.conversation_options
@click.option("--all", "everything", is_flag=True, help="Every conversation, in every mode.")
def reindex(mode: str | None, name: str | None, everything: bool) -> None:
    """Finish the conversation's indexes now, rather than in the background."""
    if everything and (mode or name):
        raise UsageError("--all takes every conversation; leave out --mode and -c.")
    settings = load_settings(locate())
    total = client.send(
        ReindexAll(settings) if everything else Reindex(addressing.address_for(mode, name), settings)
    )
    render.echo(f"Indexed {render.count(total, 'message')}.")


def _real_file(file: str) -> str:
    """The daemon opens it, and has other streams than this command."""
    if file == "-" or os.path.abspath(file).startswith(("/dev/std", "/dev/fd/", "/proc/")):
        raise UsageError("A backup is a file; give its name.")
    return os.path.realpath(file)


def _tell_what_came_back(count: int) -> None:
    if count:
        render.echo(f"That brought back {render.count(count, 'deleted message')}.")


def _name_of(thread: "Thread") -> str:
    """Titles repeat, so the first message tells threads apart, in a later export too."""
    first = thread.messages[0]
    identity = ascii(f"{first.get('time', '')} {first['content'][:200]}")
    return derived_name(thread.title or first["content"][:100], identity)
