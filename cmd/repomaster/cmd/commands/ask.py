"""`repomaster ask`."""

import contextlib
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from repomaster.cmd import attachments, render
from repomaster.cmd.client import Interrupted
from repomaster.cmd.client_turn import completed, run_turn, stop_if_reader_left
from repomaster.cmd.commands import options
from repomaster.cmd.commands.click_base import complete_path
from repomaster.cmd.commands.turn_options import TurnOptions, turn_options
from repomaster.cmd.render.display import Display
from repomaster.cmd.render.streams import is_terminal
from repomaster.shared.errors import UsageError
from repomaster.shared.paths import Paths, locate
from repomaster.shared.protocol.turn import Answer, Ask, Permissions

if TYPE_CHECKING:
    from repomaster.cmd.workspace.commands.background import Jobs


@click.command(cls=options.FreeTextCommand)
@click.argument("question", nargs=-1)
@turn_options
@click.option("--no-history", is_flag=True, help="Neither read nor store the conversation.")
@click.option("--no-stdin", is_flag=True, help="Do not read standard input.")
@click.option("--extract", is_flag=True, help="Print only the answer's first code block.")
@click.option(
    "--schema",
    shell_complete=complete_path,
    metavar="FILE",
    help="Answer in JSON that this JSON Schema (a file, or the text) accepts.",
)
@options.json_option
@click.option("--dry-run", is_flag=True, help="Print the request instead of sending it.")
def ask(
    question: tuple[str, ...],
    chosen: TurnOptions,
    no_history: bool,
    no_stdin: bool,
    extract: bool,
    schema: str | None,
    as_json: bool,
    dry_run: bool,
) -> None:
    """Ask one question and stream the answer.

    \b
    Examples:
      repomaster ask "What does git rebase --onto do?"
      git diff | repomaster ask "Review this"
      repomaster ask -c taxes -f notes.txt "What is still missing?"
      repomaster ask --mode deepsearch "What changed in Python 3.13?"
      repomaster ask --repo . --yes "Fix the failing test"

    Exit status: 0 complete, 1 failed, 2 usage, 3 incomplete answer, 130 interrupted.
    """
    if chosen.name and " " in chosen.name and not (question or chosen.files) and is_terminal(sys.stdin):
        raise UsageError("-c takes a conversation's name. A conversation goes on by itself: leave -c out.")
    if extract and schema is not None:
        raise UsageError("--schema prints the JSON alone; leave --extract out.")
    if no_history and chosen.session is not None:
        raise UsageError("--session needs the history; leave --no-history out.")
    paths, (chosen, address) = locate(), chosen.located()
    settings = chosen.settings(paths)
    shape = None
    if schema is not None:
        from repomaster.cmd.answer_format import read_schema

        shape = read_schema(schema)
    streamed = not (as_json or extract or shape is not None)
    with contextlib.closing(render.open_display(answer=streamed)) as display:
        if (
            chosen.name
            and len(question) > 1
            and not os.path.exists(f"{paths.conversations}/{address.relative_path}")
        ):
            display.step(f"Starting a conversation named {chosen.name!r}")  # as in `ask -c and why not`
        if chosen.session and address != options.address_for(None, None):
            display.step("This session is in another conversation, so a follow-up needs --session too")
        composed = attachments.compose_question(question, chosen.files, not no_stdin, display, settings)
        if not dry_run:
            settings = chosen.after_first_run(paths, settings)
        request = chosen.request(paths, address, settings, composed, display)
        request = request._replace(history=not no_history, dry_run=dry_run, schema=shape)
        if dry_run:
            preview = run_turn(paths, request, display, permissions=chosen.permissions)
            display.close()
            options.print_json(preview)
            return
        text = answer(
            paths, request, display, permissions=chosen.permissions, as_json=as_json, extract=extract
        )
    if not (streamed or as_json):
        render.echo(text)


def answer(
    paths: Paths,
    request: Ask,
    display: Display,
    *,
    permissions: Permissions = Permissions(),  # noqa: B008
    as_json: bool = False,
    extract: bool = False,
    typed: Callable[[], str] = str,
    jobs: "Jobs | None" = None,
) -> str:
    """Run a turn, close the display and return the answer. Anything but a complete one is raised."""
    if request.place.output and not permissions.read_only:
        _make_folder(request.place.output)
    result: Answer | None = None
    try:
        ended: Answer = run_turn(
            paths,
            request,
            display,
            watch=stop_if_reader_left,
            typed=typed,
            permissions=permissions,
            jobs=jobs,
        )
        result = _only_code(ended, display) if extract else ended
    except Interrupted as interruption:
        result = interruption.result
        raise
    finally:
        display.close()
        if as_json and result:
            options.print_json(result)
    return completed(result)


def _make_folder(folder: str) -> None:
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot make the output folder {folder}: {error.strerror}.") from None


def _only_code(result: Answer, display: Display) -> Answer:
    from repomaster.cmd.answer_format import first_code_block

    if result["status"] != "complete":
        return result
    if (code := first_code_block(result["answer"])) is None:
        display.notice("The answer has no code block, so all of it is printed.")
        return result
    return {**result, "answer": code}
