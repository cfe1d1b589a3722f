"""`repomaster diff`."""

import os
import sys
from collections import Counter
from collections.abc import Mapping

import click

from repomaster.cmd import addressing, client, render
from repomaster.cmd.commands import options
from repomaster.cmd.render.highlight import Highlighter
from repomaster.cmd.render.safety import visible
from repomaster.cmd.render.spans import paint
from repomaster.cmd.render.streams import can_draw, is_terminal
from repomaster.shared.checkpoints.records import EXPIRY_DAYS, Record, Store
from repomaster.shared.checkpoints.review import combined, review, to_undo, turns_of
from repomaster.shared.hidden import within
from repomaster.shared.identity import current_terminal
from repomaster.shared.naming import Address, current_folder
from repomaster.shared.paths import Paths, locate
from repomaster.shared.protocol.journal import ListTurns

_MAX_NAMED = 30  # beyond that, files that have no copy are counted by folder


@click.command()
@options.conversation_options
@options.session_option
@click.option("--all", "whole_session", is_flag=True, help="Show the whole session's changes as one patch.")
def diff(mode: str | None, name: str | None, session: str | None, whole_session: bool) -> None:
    """Show what the last turn that changed files did to them, by edits and by commands."""
    show_diff(locate(), *addressing.session_address(mode, name, session), whole_session=whole_session)


def show_diff(paths: Paths, address: Address, session: str = "", whole_session: bool = False) -> None:
    """The patch goes to stdout, and everything else to stderr."""
    store = Store(paths)
    record = found = only = None
    if store.exists():
        if whole_session and not session and (current := addressing.find_session(address)):
            session = current["session"]
        only = turn_ids(address, session)
        with store.in_use():
            turns = turns_of(store, address, current_folder(), only)
            record = combined(turns) if whole_session else (turn := to_undo(turns)) and turn.record
            found = record and review(store.objects, record, binary=not is_terminal(sys.stdout))
    if not (record and found):
        scope = "conversation" if only is None else "session"
        render.echo(
            f"No turn of this {scope} has changes from the last {EXPIRY_DAYS} days to show.", err=True
        )
        return
    for folder, text in found.patches:
        if len(record.folders) > 1:
            _print_patch(f"# In {label(folder, absolute=True)}\n".encode() + text)
            continue
        if folder != current_folder():
            render.echo(f"In {label(folder, absolute=True)}:", err=True)
        _print_patch(text)
    notes = [
        *described("Not shown", summarised(found.unshown, record)),
        *described("Note", summarised(found.doubts, record)),
        *(head_line(folder, *heads) for folder, heads in record.heads.items()),
    ]
    if not (found.patches or notes):
        notes = [
            f"Only an empty folder or permissions changed: {label(path)}" for path in sorted(record.changes)
        ]
        notes = notes or ["The session's changes cancel each other out."]
    for line in notes:
        render.echo(line, err=True)


def turn_ids(address: Address, session: str) -> set[str] | None:
    """Those that a command means: the session's, or else this terminal's sessions'. None stands for all."""
    terminal = current_terminal()
    turns = client.send(ListTurns(address, session, terminal)) if session or terminal else None
    return None if turns is None else set(turns)


def label(path: str, absolute: bool = False) -> str:
    """On one line, with nothing hidden."""
    here = current_folder()
    name = os.path.relpath(path, here) if within(path, here) and not absolute else path
    return visible(name).replace("\n", "\\n")


def described(title: str, reasons: Mapping[str, str]) -> list[str]:
    return [f"{title}: {label(path)} ({reason})" for path, reason in sorted(reasons.items())]


def summarised(reasons: Mapping[str, str], record: Record) -> Mapping[str, str]:
    """A build can change thousands of ignored files."""
    if len(reasons) <= _MAX_NAMED:
        return reasons

    def group(path: str) -> tuple[str, str]:
        folder = record.folder_of(path)
        return os.path.join(folder, os.path.relpath(path, folder).partition("/")[0]), reasons[path]

    sizes = Counter(map(group, reasons))
    lines: dict[str, list[str]] = {}
    for (top, reason), size in sizes.items():
        if size > _MAX_NAMED // 3:
            lines.setdefault(top, []).append(f"{render.count(size, 'file')}: {reason}")
    single = {path: reason for path, reason in reasons.items() if sizes[group(path)] <= _MAX_NAMED // 3}
    return single | {top: "; ".join(parts) for top, parts in lines.items()}


def head_line(folder: str, before: str, after: str) -> str:
    move = visible(f"from {before or 'no commit'} to {after}")
    return f"The turn moved HEAD {move} in {label(folder, absolute=True)}."


def _print_patch(text: bytes) -> None:
    """A pipe gets the exact bytes, so that `git apply` and `patch` can use them."""
    if not is_terminal(sys.stdout):
        if sys.stdout:
            sys.stdout.buffer.writelines(text.splitlines(keepends=True))
            sys.stdout.buffer.flush()
        return
    colours = Highlighter("diff" if can_draw(sys.stdout) else "text")
    for line in visible(text.decode(errors="backslashreplace")).removesuffix("\n").split("\n"):
        sys.stdout.write(f"{paint(colours.line(line))}\n")
    sys.stdout.flush()
