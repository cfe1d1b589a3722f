"""`repomaster undo`."""

import sys

import click

from repomaster.cmd import render
from repomaster.cmd.commands import options
from repomaster.cmd.commands.diff import NO_CHANGES, commit_lines, described, label, summarised
from repomaster.cmd.render.streams import is_terminal
from repomaster.shared.checkpoints import restore
from repomaster.shared.checkpoints.records import EXPIRY_DAYS, Record, Store
from repomaster.shared.checkpoints.restore import Plan, Undoing
from repomaster.shared.checkpoints.review import Turn, is_running, last_turn
from repomaster.shared.checkpoints.snapshot import Change, parents
from repomaster.shared.checkpoints.worktree import head_commit
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.messages import well_formed
from repomaster.shared.naming import Address, current_folder
from repomaster.shared.paths import Paths, locate
from repomaster.shared.protocol.journal import Undone

_TOLD = 200  # paths of each kind that the model hears of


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
        _tell_model(address, turn.record, result)
    finally:
        _report(turn.record, result)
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
    if not click.confirm("Undo this turn?", err=True):
        raise RepoMasterError("Nothing was undone.")
    return turn


def _report(record: Record, result: Undoing) -> None:
    lines = [*_step_lines(result.plan, "Restored", "Removed"), *_left_lines(result.plan, record)]
    lines += described("Failed", result.failures)
    for line, (folder, (before, after)) in zip(commit_lines(record), record.heads.items(), strict=True):
        hint = (
            f" To move it back too: git reset {before[:10]}"
            if before and head_commit(folder) == after
            else ""
        )
        lines.append(f"{line} Undo leaves git as it is.{hint}")
    if result.kept_in:
        lines.append(f"What was overwritten is kept for {EXPIRY_DAYS} days in {label(result.kept_in, True)}")
    render.echo("\n".join(lines) or "The files were already as they had been before that turn.")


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
        more = [f"and {len(paths) - _TOLD:,} more"] if len(paths) > _TOLD else []
        return (*(well_formed(path.removeprefix(prefix)) for path in paths[:_TOLD]), *more)

    plan = result.plan
    restored = [step.path for step in _named_steps(plan)]
    left = [
        *(f"{folder}/.git" for folder in record.heads),
        *plan.conflicts,
        *result.failures,
        *plan.unrestorable,
    ]
    try:
        options.send(Undone(address, record.turn, names(restored), names(left)))
    except RepoMasterError as error:
        render.echo(
            f"The model was not told of this undo, so mention it in your next question: {error}", err=True
        )
