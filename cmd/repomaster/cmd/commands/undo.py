"""`repomaster undo`, and all that `redo` shares with it."""

import shlex
import sys
import time
from collections.abc import Container

import click

from repomaster.cmd import addressing, client, render
from repomaster.cmd.commands import options
from repomaster.cmd.commands.diff import described, head_line, label, summarised, turn_ids
from repomaster.cmd.render.safety import visible
from repomaster.cmd.render.streams import is_terminal
from repomaster.shared.checkpoints.plan import Plan
from repomaster.shared.checkpoints.records import EXPIRY_DAYS, Record, Store
from repomaster.shared.checkpoints.restore import Restored, Restoring, restore
from repomaster.shared.checkpoints.review import to_redo, to_undo, turns_of
from repomaster.shared.checkpoints.snapshot import Change, parents
from repomaster.shared.checkpoints.states import PACKAGES
from repomaster.shared.checkpoints.worktree import read_head
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.messages import well_formed
from repomaster.shared.naming import Address, current_folder
from repomaster.shared.paths import Paths, locate
from repomaster.shared.protocol.journal import Undone


@click.command()
@options.conversation_options
@options.session_option
@options.yes_option
@click.option(
    "--force",
    is_flag=True,
    help="Also take back what may be someone else's, and pass over files that cannot be written.",
)
def undo(mode: str | None, name: str | None, session: str | None, yes: bool, force: bool) -> None:
    """Take back what the last turn that changed files did to them. Run it again for the turn before.

    Files that you changed since are left alone, and `redo` brings the turn's changes back.
    """
    restore_turn(locate(), *addressing.session_address(mode, name, session), yes=yes, force=force)


def restore_turn(
    paths: Paths, address: Address, session: str = "", *, redo: bool = False, yes: bool, force: bool = False
) -> None:
    """Undo or redo the next turn of the conversation, or of one session in it."""
    store, verb = Store(paths), _verb(redo)
    if not store.exists():
        raise _no_turn(redo)
    only = turn_ids(address, session)
    try:
        # The store is not locked while the user thinks, so the files are compared again afterwards.
        agreed = None
        if not yes:
            with store.restoring(address):
                agreed = _next_job(store, address, only, redo, force)
                plan = agreed.plan(store.objects)
            _confirm(agreed, plan)
        with store.restoring(address):
            job = _next_job(store, address, only, redo, force)
            if agreed and agreed != job:
                raise RepoMasterError(
                    f"The conversation changed meanwhile, so nothing was {verb}ne; look again."
                )
            result = restore(store, job)
    except OSError as error:
        raise RepoMasterError(f"Nothing was {verb}ne: {error}. Mend that and run {verb} again.") from None
    try:
        _report(job, result)
    finally:
        _tell_model(address, job, result)
    if result.failures:
        again = (
            "They stay as they are."
            if force
            else f"Mend that and run {verb} again, or add --force to leave them."
        )
        raise RepoMasterError(f"{render.count(len(result.failures), 'path')} could not be restored. {again}")
    if result.plan.last_forms or _is_anything_lost(job.record, result.plan):
        raise RepoMasterError(f"Not everything could be {verb}ne, so the paths named above stay as they are.")


def _verb(redo: bool) -> str:
    return "redo" if redo else "undo"


def _no_turn(redo: bool, scope: str = "conversation") -> RepoMasterError:
    what = "was undone in" if redo else "has changes from"
    return RepoMasterError(
        f"No turn of this {scope} {what} the last {EXPIRY_DAYS} days, so there is nothing to {_verb(redo)}."
    )


def _next_job(
    store: Store, address: Address, only: Container[str] | None, redo: bool, force: bool
) -> Restoring:
    turns = turns_of(store, address, current_folder(), only)
    if turn := to_redo(turns) if redo else to_undo(turns):
        return Restoring(turn, redo, force)
    raise _no_turn(redo, "conversation" if only is None else "session")


def _confirm(job: Restoring, plan: Plan) -> None:
    verb = _verb(job.redo)
    for line in [*_step_lines(plan, "Would restore", "Would remove"), *_left_lines(plan, job.record)]:
        render.echo(line, err=True)
    if not is_terminal(sys.stdin):
        raise UsageError(f"Nothing was {verb}ne: there is no terminal to ask on. Pass --yes.")
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(job.record.time))
    if not click.confirm(f"{verb.capitalize()} this turn of {when}?", err=True):
        raise RepoMasterError(f"Nothing was {verb}ne.")


def _is_anything_lost(record: Record, plan: Plan) -> bool:
    """A new ignored file that stays is no loss, and nor are packages, which can be installed again."""
    changes = (record.changes[path][-1] for path in plan.unrestorable)
    return any(each.before and each.before.content != PACKAGES and not each.doubt for each in changes)


def _report(job: Restoring, result: Restored) -> None:
    record, moment = job.record, "after" if job.redo else "before"
    lines = [*_step_lines(result.plan, "Restored", "Removed"), *_left_lines(result.plan, record)]
    lines += described("Failed", result.failures)
    for folder, (before, after) in record.heads.items():
        lines.append(f"{head_line(folder, before, after)} Undo leaves git as it is.")
        if before and read_head(folder) == after:
            lines.append(f"To move it back too: {visible(_way_back(before, after))}")
    for what, folder in (
        ("What was overwritten", result.kept_in),
        (f"What the files in conflict held {moment} the turn", result.originals_in),
    ):
        lines += [f"{what} is kept for {EXPIRY_DAYS} days in {label(folder, True)}"] if folder else []
    render.echo("\n".join(lines) or f"The files were already as they had been {moment} that turn.")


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
    implied = {parent for path in plan.steps for parent in parents(path)}
    return [step for path, step in plan.steps.items() if path not in implied]


def _step_lines(plan: Plan, restored: str, removed: str) -> list[str]:
    return [f"{restored if step.before else removed} {label(step.path)}" for step in _named_steps(plan)]


def _left_lines(plan: Plan, record: Record) -> list[str]:
    last_forms = {path: f"may be all that is left of {label(lost)}" for path, lost in plan.last_forms.items()}
    return [
        *described("Conflict", plan.conflicts),
        *described("Cannot restore", summarised(plan.unrestorable, record)),
        *described("Left in place", last_forms),
    ]


def _tell_model(address: Address, job: Restoring, result: Restored) -> None:
    record = job.record

    def names(paths: list[str]) -> tuple[str, ...]:
        prefix = f"{next(iter(record.folders))}/" if len(record.folders) == 1 else ""
        return tuple(well_formed(path.removeprefix(prefix)) for path in paths)

    plan = result.plan
    restored = [step.path + ("" if step.before else " (removed)") for step in _named_steps(plan)]
    commits = [f"{folder}/.git (its commits stay)" for folder in record.heads]
    left = [*commits, *plan.conflicts, *result.failures, *plan.last_forms, *plan.unrestorable]
    try:
        client.send(Undone(address, record.turn, names(restored), names(left), job.redo))
    except RepoMasterError as error:
        render.echo(
            f"The model was not told of this {_verb(job.redo)}, so mention it in your next question: {error}",
            err=True,
        )
