"""`history show`, `list` and `search`."""

import shutil
import sys
from typing import Any

import click

from repomaster.cmd import render
from repomaster.cmd.commands import options
from repomaster.cmd.commands.history.dates import parse_moment
from repomaster.cmd.commands.history.numbers import parse_numbers
from repomaster.cmd.render.streams import is_terminal
from repomaster.shared.errors import UsageError
from repomaster.shared.identity import current_user_id
from repomaster.shared.messages import Message, speaker
from repomaster.shared.protocol.requests import ListConversations, Search, Show

_CONTEXT_CHARS = 70


@click.command()
@click.argument("numbers", metavar="[N]...", nargs=-1)
@options.conversation_options
@click.option("-n", "--last", type=click.IntRange(1), help="Only the last N messages.")
@options.json_option
def show(
    numbers: tuple[str, ...], mode: str | None, name: str | None, last: int | None, as_json: bool
) -> None:
    """Print whole messages with their numbers: all, or those named, such as 3 4 or 3-8."""
    if numbers and last:
        raise UsageError("Give either message numbers or --last.")
    found = options.send(Show(options.existing_address(mode, name), last or 0))
    numbered = dict(enumerate(found["messages"], found["total"] - len(found["messages"]) + 1))
    if numbers:
        numbered = {number: numbered[number] for number in parse_numbers(numbers, found["total"])}
    if as_json:
        options.print_json(list(numbered.values()))
    elif not numbered:
        render.echo("📝 No conversation history")
    else:
        render.echo(
            "\n\n".join(f"{heading(n, message)}\n{message['content']}" for n, message in numbered.items())
        )


@click.command("list")
@options.conversation_options
@options.json_option
def list_conversations(mode: str | None, name: str | None, as_json: bool) -> None:
    """List the conversations, latest first; * marks the current one."""
    current = options.address_for(mode, name)
    found = options.send(ListConversations(current.user_id))
    rows = [
        {**row, "current": (row["name"], row["mode"]) == (current.name, current.mode)}
        for row in found["conversations"]
        if mode in (None, row["mode"])
    ]
    if as_json:
        options.print_json(rows)
    elif rows:
        render.echo("\n".join(_listing(rows)))
    else:
        render.echo("📝 No conversation history")
    if others := found["others"]:
        hint = f"{options.count(len(others), 'file')} with another user id, such as {others[0]}"
        render.echo(f"Not listed: {hint}. `repomaster history import FILE` brings one in.", err=True)


@click.command(cls=options.LiteralCommand)
@click.argument("text", nargs=-1, required=True)
@options.conversation_options
@click.option(
    "--since", metavar="WHEN", help="From a date such as 2026-03-01, or an age such as 12h, 7d, 2w."
)
@click.option("--until", metavar="WHEN", help="Up to and including that date, or up to that age.")
@click.option("-n", "--limit", type=click.IntRange(1), help="Only the latest N matches.")
@options.json_option
def search(
    text: tuple[str, ...],
    mode: str | None,
    name: str | None,
    since: str | None,
    until: str | None,
    limit: int | None,
    as_json: bool,
) -> None:
    """Find TEXT, literally and in any letter case, in every conversation."""
    phrase = " ".join(text)
    period = (parse_moment(since) if since else None, parse_moment(until, end=True) if until else None)
    matches = options.send(Search(current_user_id(), phrase, mode, name, *period, limit or 0))["matches"]
    if as_json:
        options.print_json(matches)
        return
    for match in matches:
        where = f"{options.display_name(match['conversation'])} ({match['mode']})"
        render.echo(f"{where} {heading(match['number'], match)}\n    {_excerpt(match['content'], phrase)}")
    if not matches:
        render.echo("No message holds that text.", err=True)


def heading(number: int, message: Message) -> str:
    details = [message.get("time", "")[:16].replace("T", " "), message.get("status", "")]
    suffix = ", ".join(filter(None, details))
    return f"{number}. {speaker(message)}" + (f" ({suffix}):" if suffix else ":")


def _excerpt(content: str, phrase: str) -> str:
    at = max(content.lower().find(phrase.lower()), 0)
    start, end = max(at - _CONTEXT_CHARS, 0), at + len(phrase) + _CONTEXT_CHARS
    return "..." * (start > 0) + " ".join(content[start:end].split()) + "..." * (end < len(content))


def _listing(rows: list[dict[str, Any]]) -> list[str]:
    """A table, or where that would wrap, a few lines for each. A name is never cut: `-c` needs all of it."""
    table = [("  NAME", "MODE", "MESSAGES", "SIZE", "LAST USED"), *map(_cells, rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table]
    if not is_terminal(sys.stdout) or max(map(len, lines)) <= shutil.get_terminal_size().columns:
        return lines
    return [
        f"{name}\n    {mode}, {used}\n    {options.count(row['messages'], 'message')}, {size}"
        for row, (name, mode, _, size, used) in zip(rows, table[1:], strict=True)
    ]


def _cells(row: dict[str, Any]) -> tuple[str, ...]:
    name = f"{'*' if row['current'] else ' '} {options.display_name(row['name'])}"
    used = row["last_used"][:16].replace("T", " ")
    return name, row["mode"], f"{row['messages']:,}", options.byte_size(row["bytes"]), used
