"""`repomaster ask`."""

import contextlib
import sys

import click

from repomaster.cmd import attachments, render
from repomaster.cmd.client import Interrupted
from repomaster.cmd.commands import options
from repomaster.cmd.render.display import Display
from repomaster.cmd.render.streams import is_terminal
from repomaster.cmd.turn import completed, find_place, run_turn, stop_if_reader_left
from repomaster.shared.config import load_settings
from repomaster.shared.errors import UsageError
from repomaster.shared.paths import Paths, locate
from repomaster.shared.protocol.turn import Answer, Ask


@click.command()
@click.argument("question", nargs=-1)
@options.conversation_options
@options.model_option
@click.option("-s", "--system", metavar="TEXT", help="Add instructions to the system prompt.")
@click.option(
    "-f", "--file", "files", multiple=True, type=click.Path(), help="Add a file's text to the question."
)
@options.repo_option
@options.input_option
@options.consent_option
@click.option("--no-history", is_flag=True, help="Neither read nor store the conversation.")
@click.option("--no-stdin", is_flag=True, help="Do not read standard input.")
@options.json_option
@click.option("--dry-run", is_flag=True, help="Print the request instead of sending it.")
def ask(
    question: tuple[str, ...],
    mode: str | None,
    name: str | None,
    model: str | None,
    system: str | None,
    files: tuple[str, ...],
    repo: str | None,
    inputs: tuple[str, ...],
    yes: bool,
    no_history: bool,
    no_stdin: bool,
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
    if name and " " in name and not (question or files) and is_terminal(sys.stdin):
        raise UsageError("-c takes a conversation's name. A conversation goes on by itself: leave -c out.")
    paths = locate()
    address, settings = options.address_for(mode, name), load_settings(paths, model)
    settings = settings if system is None else settings._replace(system=system)
    with contextlib.closing(render.open_display(answer=not as_json)) as display:
        text = attachments.compose(question, files, not no_stdin, display)
        place = find_place(paths, address, repo, inputs, display)
        place = place._replace(attached=text.strip() != " ".join(question).strip())
        request = Ask(address, text, settings, place, history=not no_history, dry_run=dry_run)
        if dry_run:
            options.print_json(run_turn(paths, request, display))
        else:
            answer(paths, request, display, yes=yes, as_json=as_json)


def answer(paths: Paths, request: Ask, display: Display, *, yes: bool, as_json: bool = False) -> None:
    """Run a turn and close the display. Anything but a complete answer is raised."""
    result: Answer | None = None
    try:
        result = run_turn(paths, request, display, watch=stop_if_reader_left, consent=yes)
    except Interrupted as interruption:
        result = interruption.result
        raise
    finally:
        display.close()
        if as_json and result:
            options.print_json(result)
    if result:
        completed(result)
