"""`repomaster undo`."""

import shlex
import sys
import time

import click

from repomaster.cmd import render
from repomaster.cmd.commands import options
from repomaster.cmd.commands.diff import NO_CHANGES, described, head_line, label, summarised
from repomaster.cmd.render.safety import visible
from repomaster.cmd.render.streams import is_terminal
from repomaster.shared.checkpoints import restore
from repomaster.shared.checkpoints.records import EXPIRY_DAYS, Record, Store
from repomaster.shared.checkpoints.restore import Plan, Undoing
from repomaster.shared.checkpoints.review import Turn, is_running, last_turn
from repomaster.shared.checkpoints.snapshot import Change, parents
from repomaster.shared.checkpoints.worktree import read_head
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.messages import well_formed
from repomaster.shared.naming import Address, current_folder
from repomaster.shared.paths import Paths, locate
from repomaster.shared.protocol.journal import Undone


@click.command()
@options.conversation_options
@click.option("-y", "--yes", is_flag=True, help="Do not ask for confirmation.")
def undo(mode: str | None, name: str | None, yes: bool) -> None:
    """Take back what the last turn that changed files did to them. Run it again for the turn before.

    Files that you changed since are left alone, and whatever is overwritten is kept.
    """
    undo_last_turn(locate(), options.existing_address(mode, name), yes)


def undo_last_turn(paths: Paths, address: Address, yes: bool) -> None:
    store = Store(paths)
    if not store.exists():
        raise RepoMasterError(f"{NO_CHANGES} to undo.")
    agreed = None if yes else _confirm(store, address)
    with store.in_use():
        turn = _turn_to_undo(store, address)
        if agreed and agreed != turn:
            raise RepoMasterError("The conversation changed meanwhile, so nothing was undone; look again.")
        result = restore.undo(store, turn)
    try:
        _report(turn.record, result)
    finally:
        _tell_model(address, turn.record, result)
    if result.failures:
        again = "Mend that and run undo again." if not turn.record.undo_failed else "They stay as they are."
        raise RepoMasterError(f"{options.count(len(result.failures), 'path')} could not be restored. {again}")


def _turn_to_undo(store: Store, address: Address) -> Turn:
    if any(map(is_running, store.turns(address))):
        raise RepoMasterError("A turn of this conversation is still running; stop it or wait for its end.")
    if turn := last_turn(store, address, current_folder()):
        return turn
    raise RepoMasterError(f"{NO_CHANGES} to undo.")


def _confirm(store: Store, address: Address) -> Turn:
    """The store is not locked while the user thinks, so the files are compared again afterwards."""
    with store.in_use():
        turn = _turn_to_undo(store, address)
        plan = restore.plan_undo(store, turn.record)
    for line in [*_step_lines(plan, "Would restore", "Would remove"), *_left_lines(plan, turn.record)]:
        render.echo(line, err=True)
    if not is_terminal(sys.stdin):
        raise UsageError("Nothing was undone: there is no terminal to ask on. Pass --yes.")
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(turn.record.time))
    if not click.confirm(f"Undo this turn of {when}?", err=True):
        raise RepoMasterError("Nothing was undone.")
    return turn


def _report(record: Record, result: Undoing) -> None:
    lines = [*_step_lines(result.plan, "Restored", "Removed"), *_left_lines(result.plan, record)]
    lines += described("Failed", result.failures)
    for folder, (before, after) in record.heads.items():
        lines.append(f"{head_line(folder, before, after)} Undo leaves git as it is.")
        if before and read_head(folder) == after:
            lines.append(f"To move it back too: {visible(_way_back(before, after))}")
    for what, folder in (
        ("What was overwritten", result.kept_in),
        ("What the files in conflict held before the turn", result.originals_in),
    ):
        lines += [f"{what} is kept for {EXPIRY_DAYS} days in {label(folder, True)}"] if folder else []
    render.echo("\n".join(lines) or "The files were already as they had been before that turn.")


def _way_back(before: str, after: str) -> str:
    """It leaves the files alone. After a switch, a plain `git reset` would cut commits off the other branch."""
    branch, _, commit = before.rpartition("@")
    if branch == after.rpartition("@")[0]:
        return f"git reset {commit}"
    if branch == "HEAD":
        return f"git switch --detach && git reset {commit}"
    return f"git symbolic-ref HEAD {shlex.quote(f'refs/heads/{branch}')} && git reset"


def _named_steps(plan: Plan) -> list[Change]:
    """A folder goes without saying when something in it is named."""
    implied = {parent for step in plan.steps for parent in parents(step.path)}
    return [step for step in plan.steps if step.path not in implied]


def _step_lines(plan: Plan, restored: str, removed: str) -> list[str]:
    return [f"{restored if step.before else removed} {label(step.path)}" for step in _named_steps(plan)]


def _left_lines(plan: Plan, record: Record) -> list[str]:
    return [
        *described("Conflict", plan.conflicts),
        *described("Cannot restore", summarised(plan.unrestorable, record)),
    ]


def _tell_model(address: Address, record: Record, result: Undoing) -> None:
    def names(paths: list[str]) -> tuple[str, ...]:
        prefix = f"{next(iter(record.folders))}/" if len(record.folders) == 1 else ""
        return tuple(well_formed(path.removeprefix(prefix)) for path in paths)

    plan = result.plan
    restored = [step.path + ("" if step.before else " (removed)") for step in _named_steps(plan)]
    commits = [f"{folder}/.git (its commits stay)" for folder in record.heads]
    left = [*commits, *plan.conflicts, *result.failures, *plan.unrestorable]
    try:
        options.send(Undone(address, record.turn, names(restored), names(left)))
    except RepoMasterError as error:
        render.echo(
            f"The model was not told of this undo, so mention it in your next question: {error}", err=True
        )
