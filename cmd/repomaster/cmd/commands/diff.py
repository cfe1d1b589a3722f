"""`repomaster diff`."""

import os
import sys
from collections import Counter
from collections.abc import Mapping

import click

from repomaster.cmd import render
from repomaster.cmd.commands import options
from repomaster.cmd.render.highlight import Highlighter
from repomaster.cmd.render.safety import visible
from repomaster.cmd.render.spans import paint
from repomaster.cmd.render.streams import can_draw, is_terminal
from repomaster.shared.checkpoints.records import EXPIRY_DAYS, Record, Store
from repomaster.shared.checkpoints.review import last_turn, review
from repomaster.shared.hidden import within
from repomaster.shared.naming import Address, current_folder
from repomaster.shared.paths import Paths, locate

NO_CHANGES = f"No turn of this conversation has changes from the last {EXPIRY_DAYS} days"
_MAX_NAMED = 30  # beyond that, files that have no copy are counted by folder


@click.command()
@options.conversation_options
def diff(mode: str | None, name: str | None) -> None:
    """Show what the last turn that changed files did to them, by edits and by commands."""
    show_diff(locate(), options.existing_address(mode, name))


def show_diff(paths: Paths, address: Address) -> None:
    """The patch goes to stdout, and everything else to stderr."""
    store = Store(paths)
    turn = found = None
    if store.exists():
        with store.in_use():
            turn = last_turn(store, address, current_folder())
            found = turn and review(store, turn.record)
    if not (turn and found):
        render.echo(f"{NO_CHANGES} to show.", err=True)
        return
    for folder, text in found.patches:
        if len(turn.record.folders) > 1:
            _print_patch(f"# In {label(folder, absolute=True)}\n".encode() + text)
            continue
        if folder != current_folder():
            render.echo(f"In {label(folder, absolute=True)}:", err=True)
        _print_patch(text)
    moves = (head_line(folder, *heads) for folder, heads in turn.record.heads.items())
    for line in [*described("Not shown", summarised(found.unshown, turn.record)), *moves]:
        render.echo(line, err=True)
    if not (found.patches or found.unshown or turn.record.heads):
        for path in sorted(turn.record.changes):
            render.echo(f"Only an empty folder or permissions changed: {label(path)}", err=True)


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
            lines.setdefault(top, []).append(f"{options.count(size, 'file')}: {reason}")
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
