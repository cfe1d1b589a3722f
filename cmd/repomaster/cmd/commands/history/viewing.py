"""`history show`, `list` and `search`."""

import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

import click

from repomaster.cmd import addressing, client, render
from repomaster.cmd.commands import options
from repomaster.cmd.commands.history import steps
from repomaster.cmd.commands.history.dates import parse_period, since_option, until_option
from repomaster.cmd.commands.history.numbers import parse_numbers
from repomaster.cmd.render.pager import page
from repomaster.cmd.render.safety import one_line
from repomaster.cmd.render.spans import BOLD, DIM, cells, fit_to_width, paint, wrap
from repomaster.cmd.render.streams import can_draw, is_terminal
from repomaster.shared.errors import UsageError
from repomaster.shared.identity import current_user_id
from repomaster.shared.messages import Message, as_message, speaker, to_the_minute
from repomaster.shared.phrase import Phrase
from repomaster.shared.protocol.requests import ListConversations, Search, Show

_CONTEXT_CHARS = 70
_COPIES_LISTED = 5
_NARROWEST_TITLE = 30


@click.command()
@click.argument("numbers", metavar="[N]...", nargs=-1)
@options.conversation_options
@options.session_option
@click.option("-n", "--last", type=click.IntRange(1), help="Only the last N messages.")
@since_option
@until_option
@click.option("--steps", "with_steps", is_flag=True, help="With each tool call and its result.")
@options.json_option
def show(
    numbers: tuple[str, ...],
    mode: str | None,
    name: str | None,
    session: str | None,
    last: int | None,
    since: str | None,
    until: str | None,
    with_steps: bool,
    as_json: bool,
) -> None:
    """Print whole messages with their numbers, oldest first: all, or those named, such as 3 4 or 3-8."""
    if numbers and last:
        raise UsageError("Give either message numbers or --last.")
    address, session = addressing.session_address(mode, name, session)
    found = client.send(
        Show(address, 0 if session else last or 0, "", *parse_period(since, until), by_time=True)
    )
    pairs = zip(found["numbers"], found["messages"], strict=True)
    numbered = dict([pair for pair in pairs if session in ("", pair[1]["session"])][-(last or 0) :])
    if numbers:
        named = set(parse_numbers(numbers, found["total"]))
        numbered = {number: message for number, message in numbered.items() if number in named}
    calls = steps.calls_by_message(address, numbered) if with_steps else {}
    if as_json:
        render.print_json([m | {"calls": calls[n]} if n in calls else m for n, m in numbered.items()])
    elif not numbered and found["total"]:
        render.echo("No message is from that period.", err=True)
    elif not numbered:
        render.echo("📝 No conversation history")
    else:
        done = {n: steps.describe(m, calls.get(n)) if with_steps else "" for n, m in numbered.items()}
        if can_draw(sys.stdout):
            page(_rendered(numbered, done))
        else:
            render.echo("\n\n".join(_plain(n, m, done[n]) for n, m in numbered.items()))


@click.command("list")
@options.conversation_options
@click.option(
    "-a", "--all", "everything", is_flag=True, help="Also every copy of another assistant's transcript."
)
@options.json_option
def list_conversations(mode: str | None, name: str | None, everything: bool, as_json: bool) -> None:
    """List the conversations, latest first; * marks the current one."""
    current = addressing.address_for(mode, name)
    found = client.send(ListConversations(current.user_id))
    rows = [
        {**row, "current": (row["name"], row["mode"]) == (current.name, current.mode)}
        for row in found["conversations"]
        if mode in (None, row["mode"])
    ]
    if as_json:
        render.print_json(rows)
    elif rows:
        copies = [] if everything else [row for row in rows if row["source"] and not row["current"]]
        older = {id(row): row["source"] for row in copies[_COPIES_LISTED:]}
        render.echo("\n".join(_listing([row for row in rows if id(row) not in older])))
        if older:
            kinds = ", ".join(f"{number:,} from {kind}" for kind, number in Counter(older.values()).items())
            render.echo(f"  ... and {kinds}; --all lists them")
    else:
        render.echo("📝 No conversation history")
    if others := found["others"]:
        hint = f"{render.count(len(others), 'file')} with another user id, such as {others[0]}"
        render.echo(f"Not listed: {hint}. `repomaster history import FILE` brings one in.", err=True)


@click.command(cls=options.LiteralCommand)
@click.argument("text", nargs=-1, required=True)
@options.conversation_options
@since_option
@until_option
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
    phrase = Phrase(" ".join(text), clipped=False)
    request = Search(current_user_id(), phrase.text, mode, name, *parse_period(since, until), limit or 0)
    matches = client.send(request)
    if as_json:
        render.print_json(matches)
    elif matches:
        render.echo("\n".join(_describe_match(match, phrase) for match in matches))
    else:
        render.echo("No message holds that text. `repomaster memory search` looks by meaning.", err=True)


def heading(number: int, message: Message) -> str:
    details = [to_the_minute(message.get("time", "")), message.get("status", "")]
    suffix = ", ".join(filter(None, details))
    return f"{number}. {speaker(message)}" + (f" ({suffix}):" if suffix else ":")


def _plain(number: int, message: Message, done: str) -> str:
    parts = [message["content"], done] if message["role"] == "user" else [done, message["content"]]
    return f"{heading(number, message)}\n" + "\n".join(filter(None, parts))


def _rendered(numbered: dict[int, Message], done: dict[int, str]) -> Iterator[str]:
    """What the user said is only wrapped, since much of it is pasted code and logs."""
    from repomaster.cmd.render.markdown import markdown_rows

    width = max(shutil.get_terminal_size().columns - 1, 8)
    unicode = sys.stdout.encoding.lower().startswith("utf")
    for place, (number, message) in enumerate(numbered.items()):
        yield from [""] * (place > 0) + [paint([(render.safe(heading(number, message)), BOLD)])]
        content = render.safe(message["content"])
        if message["role"] == "user":
            yield from (paint(row) for line in content.split("\n") for row in wrap([(line, "")], width))
        yield from (paint([(line, DIM)]) for line in render.safe(done[number]).splitlines())
        if message["role"] != "user":
            yield from markdown_rows(content, width, unicode)


def _describe_match(match: dict[str, Any], phrase: Phrase) -> str:
    text = match["content"] if phrase.found_in(match["content"]) else match["actions"]
    first, last = phrase.spans(text)[0]
    start, end = max(first - _CONTEXT_CHARS, 0), last + _CONTEXT_CHARS
    excerpt = "..." * (start > 0) + " ".join(text[start:end].split()) + "..." * (end < len(text))
    where = addressing.conversation_label(match["conversation"], match["mode"])
    return f"{where} {heading(match['number'], as_message(match))}\n    {excerpt}"


def _listing(rows: list[dict[str, Any]]) -> list[str]:
    """A table, or where that would wrap, a few lines for each. A name is never cut: `-c` needs all of it."""
    table = [("  NAME", "MODE", "MESSAGES", "SIZE", "LAST USED"), *map(_cells, rows)]
    columns = [column for column in zip(*table, strict=True) if any(column[1:]) or not rows]
    widths = [max(map(len, column)) for column in columns]
    lines = ["  ".join(map(str.ljust, row, widths)) for row in zip(*columns, strict=True)]
    titles = [one_line(row["title"]) for row in rows]
    titles.insert(0, "TITLE" if any(titles) else "")
    width = shutil.get_terminal_size().columns if is_terminal(sys.stdout) else sys.maxsize
    beside = width - cells(lines[0]) - 2
    if beside >= _NARROWEST_TITLE:
        return [f"{a}  {fit_to_width(b, beside)}".rstrip() for a, b in zip(lines, titles, strict=True)]
    below = [f"\n    {fit_to_width(title, max(width - 4, 8))}" if title else "" for title in titles[1:]]
    if max(cells(line.rstrip()) for line in lines) <= width:
        return [line.rstrip() + title for line, title in zip(lines, ["", *below], strict=True)]
    return [
        f"{name}{title}\n    {mode and f'{mode}, '}{used}\n    {render.count(row['messages'], 'message')}, {size}"
        for row, title, (name, mode, _, size, used) in zip(rows, below, table[1:], strict=True)
    ]


def _cells(row: dict[str, Any]) -> tuple[str, ...]:
    name = f"{'*' if row['current'] else ' '} {addressing.display_name(row['name'])}"
    used = to_the_minute(row["last_used"]) + ("  private" if row["private"] else "")
    return (
        name,
        addressing.mode_label(row["mode"]),
        f"{row['messages']:,}",
        render.byte_size(row["bytes"]),
        used,
    )
