"""`memory add`, `list`, `remove` and `edit`. They need no daemon: it reads the file for each question."""

import sys

import click

from repomaster.cmd import render
from repomaster.cmd.commands import options
from repomaster.cmd.render.safety import visible
from repomaster.shared import notes
from repomaster.shared.errors import UsageError
from repomaster.shared.naming import current_folder
from repomaster.shared.paths import Paths, locate
from repomaster.shared.projects import project_id, project_label


@click.command(cls=options.LiteralCommand)
@click.argument("text", nargs=-1, required=True)
@click.option("--project", "here", is_flag=True, help="Only for questions asked in this git repository.")
def add(text: tuple[str, ...], here: bool) -> None:
    """Keep TEXT as a note that goes with every question. Give - to read it from stdin."""
    paths = locate()
    project = project_id(current_folder(), paths) if here else ""
    if here and not project:
        raise UsageError("This folder is in no git repository; leave out --project for a note everywhere.")
    note = sys.stdin.read(notes.MAX_FILE_CHARS) if text == ("-",) and sys.stdin else " ".join(text)
    if notes.add_note(paths, note, project):
        render.echo(f"Noted, for {project_label(project) if project else 'every question'}.")
    else:
        render.echo("That is noted already.")


@click.command("list")
@options.json_option
def list_notes(as_json: bool) -> None:
    """Show the notes, with their numbers."""
    paths = locate()
    numbered = list(enumerate(notes.read_notes(paths), 1))
    if as_json:
        render.print_json([{"number": n, "text": note.text, "project": note.project} for n, note in numbered])
    elif not numbered:
        render.echo("There are no notes; add one with `repomaster memory add TEXT`.", err=True)
    else:
        for number, note in numbered:
            render.echo(f"{number}. {_described(note)}")
    _warn_of_excess(paths)


@click.command()
@click.argument("numbers", metavar="N...", nargs=-1, required=True, type=click.IntRange(1))
def remove(numbers: tuple[int, ...]) -> None:
    """Remove notes by the numbers that `memory list` gives them."""

    def choose(found: list[notes.Note]) -> list[notes.Note]:
        if max(numbers) > len(found):
            raise UsageError(f"There is no note {max(numbers)}; you have {render.count(len(found), 'note')}.")
        return [found[number - 1] for number in sorted(set(numbers))]

    for note in notes.remove_notes(locate(), choose):
        render.echo(f"Removed: {_described(note)}")


@click.command()
def edit() -> None:
    """Open the notes file in your editor ($VISUAL or $EDITOR)."""
    paths = locate()
    click.edit(filename=notes.create_notes_file(paths))
    render.echo(f"{render.count(len(notes.read_notes(paths)), 'note')} in {notes.notes_file(paths)}")
    _warn_of_excess(paths)


def _described(note: notes.Note) -> str:
    """A model may have written it, so nothing in it stays invisible."""
    return visible(f"[{project_label(note.project)}] {note.text}" if note.project else note.text)


def _warn_of_excess(paths: Paths) -> None:
    notes.notes_text(paths, project_id(current_folder(), paths), lambda text: render.echo(text, err=True))


NOTE_COMMANDS = (add, list_notes, remove, edit)
