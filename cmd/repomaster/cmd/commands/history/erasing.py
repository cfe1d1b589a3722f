"""`history clear`, `delete` and `forget`."""

import sys

import click

from repomaster.cmd import addressing, client, render
from repomaster.cmd.commands import options
from repomaster.cmd.commands.history.numbers import parse_numbers
from repomaster.cmd.commands.history.viewing import heading
from repomaster.cmd.render.streams import is_terminal
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.messages import CLEARED, clip, well_formed
from repomaster.shared.phrase import MAX_PHRASE_CHARS, check_length
from repomaster.shared.protocol.requests import Clear, Delete, Forget, Show

_PREVIEWED = 10


@click.command()
@options.conversation_options
@options.yes_option
def clear(mode: str | None, name: str | None, yes: bool) -> None:
    """Erase every message of one conversation."""
    address = addressing.existing_address(mode, name)
    if not yes and (total := client.send(Show(address, 1))["total"]):
        confirm(
            f"Erase {render.count(total, 'message')} of {addressing.conversation_label(address.name, address.mode)}?"
        )
    client.send(Clear(address))
    render.echo(CLEARED)


@click.command()
@click.argument("numbers", metavar="N...", nargs=-1, required=True)
@options.conversation_options
@options.yes_option
def delete(numbers: tuple[str, ...], mode: str | None, name: str | None, yes: bool) -> None:
    """Erase messages by the numbers that `history show` gives them, such as 3 4 or 3-8."""
    address = addressing.existing_address(mode, name)
    messages = client.send(Show(address))["messages"]
    chosen = {number: messages[number - 1] for number in parse_numbers(numbers, len(messages))}
    # Under --yes too: plain `history` numbers its six messages differently.
    for number, message in list(chosen.items())[:_PREVIEWED]:
        start = " ".join(message["content"][:1000].split())
        render.echo(f"{heading(number, message)} {clip(start, 80)}", err=True)
    if not yes:
        confirm(f"Erase {render.count(len(chosen), 'message')}?")
    deleted = client.send(Delete(address, [message["id"] for message in chosen.values()]))
    render.echo(f"Deleted {render.count(deleted, 'message')}.")


@click.command(cls=options.LiteralCommand)
@click.argument("text", nargs=-1, required=True)
@options.conversation_options
@options.yes_option
def forget(text: tuple[str, ...], mode: str | None, name: str | None, yes: bool) -> None:
    """Erase TEXT, in any letter case, from every conversation, whatever --mode and -c say.

    The rest of each message stays. Give - to read TEXT from stdin and keep it out of your shell's history.
    """
    phrase = _read_stdin() if text == ("-",) and sys.stdin else " ".join(text)
    if not phrase.strip():
        raise UsageError("Give the text to forget.")
    if not yes:
        confirm(f"Erase {clip(phrase, 60)!r} from every conversation?")
    found = client.send(Forget(phrase))
    messages, conversations, notes = (
        render.count(found[f"{each}s"], each) for each in ("message", "conversation", "note")
    )
    places = [f"{messages} in {conversations}"] * bool(found["messages"]) + [notes] * bool(found["notes"])
    render.echo(
        f"Erased it from {' and '.join(places)}."
        if places
        else "No message or note held it. If a step or checkpoint did, it is erased there."
    )
    for held in found["names"]:
        render.echo(f"The name {held!r} still holds it; `repomaster history rename` changes that.", err=True)


def _read_stdin() -> str:
    with open(sys.stdin.fileno(), encoding="utf-8-sig", errors="surrogateescape", closefd=False) as stdin:
        text = stdin.read(MAX_PHRASE_CHARS + 1)
    check_length(text)
    if "\0" in text:
        raise UsageError("The text on stdin is binary or UTF-16; give it as UTF-8.")
    if text != well_formed(text):
        raise UsageError("The text on stdin is not UTF-8, so it would match nothing.")
    return text.strip()


def confirm(question: str, otherwise: str = "Nothing was erased.") -> None:
    if not is_terminal(sys.stdin):
        raise UsageError(f"{question} There is no terminal to ask on; pass --yes.")
    if not click.confirm(render.safe(question), err=True):
        raise RepoMasterError(otherwise)
