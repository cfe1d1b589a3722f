"""What a line typed in chat means: a command of the chat, a command for the shell, or a message."""

import glob
import os
import re
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import click

from repomaster.cmd import client, render
from repomaster.cmd.commands import options
from repomaster.cmd.commands.chat.own_command import run_own_command
from repomaster.cmd.commands.chat.permissions import LEVELS, show_jobs, switch_permissions
from repomaster.cmd.commands.chat.recap import usage_line
from repomaster.cmd.commands.chat.repository import typed_path
from repomaster.cmd.commands.chat.session import ChatSession
from repomaster.cmd.commands.models import known_names
from repomaster.cmd.commands.usage import show_usage
from repomaster.cmd.render.streams import is_terminal
from repomaster.shared.errors import UsageError, did_you_mean
from repomaster.shared.messages import CLEARED, OVERVIEW_MESSAGES, clip, overview
from repomaster.shared.paths import Paths
from repomaster.shared.protocol.journal import UserCommand
from repomaster.shared.protocol.requests import Clear, Show

# The original RepoMaster's words need no slash.
_BARE = {"history": "history", "h": "history", "clear": "clear", "c": "clear"} | dict.fromkeys(
    ("quit", "exit", "q"), "quit"
)
# How aichat and llm spell them. More words than these are a question: ".new is Ruby's constructor?"
_OTHER_SPELLING = re.compile(r"\.(model|file) +(\S+)|\.([a-z]+)|!(edit|multi)", re.IGNORECASE)
_ALIASES = _BARE | {"edit": "editor", "multi": "editor"}
_SLASH = re.compile(r"/([A-Za-z][\w-]*)(?:\s+(.*))?", re.DOTALL)
_SHELL = re.compile(r"!(?![!=\[])\s*(.+)")  # one line, and neither "!= 0" nor a Markdown image
_LASTING = re.compile(r"(cd|export|source|\.)( [^;&|]*)?")  # its only effect is on its own shell


class _Command(NamedTuple):
    run: Callable[[ChatSession, str], None]
    summary: str
    argument: str = ""


def _history(session: ChatSession, argument: str) -> None:
    found = client.send(Show(session.address, OVERVIEW_MESSAGES))
    render.echo(overview(found["messages"], found["total"]))


def _clear(session: ChatSession, argument: str) -> None:
    # On a terminal, c may well be the answer to a quiz.
    if is_terminal(sys.stdin) and (total := client.send(Show(session.address, 1))["total"]):
        question = f"Erase the conversation, with its {render.count(total, 'message')}? [y/N]: "
        if session.prompter.read(question, "choice").lower() not in ("y", "yes"):
            render.echo('Nothing was erased. To answer c to the model, type "c" or c) instead.', err=True)
            return
    client.send(Clear(session.address))
    render.echo(CLEARED)


def _quit(session: ChatSession, argument: str) -> None:
    raise EOFError


def _new(session: ChatSession, message: str) -> None:
    session.start_new()
    if message:
        session.ask(message)
    else:
        render.echo("The next message starts a new session. Earlier ones can still be recalled.", err=True)


def _model(session: ChatSession, name: str) -> None:
    chosen = session.chosen._replace(model=options.with_provider(name)) if name else session.chosen
    label = chosen.settings(session.paths).model.label  # a name that is refused changes nothing
    session.chosen = chosen
    render.echo(f"Model: {label}", err=True)


def _file(session: ChatSession, source: str) -> None:
    if source:
        session.attach(os.path.expanduser(typed_path(source)))
    if session.attached:
        render.echo(f"Goes with the next message: {', '.join(session.attached)}", err=True)
    else:
        render.echo("Nothing is attached. Type /file and a path or URL.", err=True)


def _editor(session: ChatSession, start: str) -> None:
    if not is_terminal(sys.stdin):
        raise UsageError("/editor needs a terminal.")
    try:
        text = click.edit(start, extension=".md", require_save=False) or ""
    except (click.ClickException, UnicodeError) as error:
        raise UsageError(f"The editor gave no message ({error}). $VISUAL or $EDITOR chooses it.") from None
    if text.strip() in ("", start):
        render.echo("Nothing was written, so nothing was sent.", err=True)
    else:
        render.echo(text.strip(), err=True)
        session.ask(text.strip())


def _usage(session: ChatSession, argument: str) -> None:
    show_usage()
    if session.id and (recap := session.recap()):
        render.echo(usage_line(recap))


def _diff(session: ChatSession, argument: str) -> None:
    from repomaster.cmd.commands.diff import show_diff  # the checkpoints would slow every chat's start

    show_diff(session.paths, session.address, session.id, whole_session=_has_flag(argument, "--all"))


def _restore(session: ChatSession, argument: str, redo: bool) -> None:
    from repomaster.cmd.commands.undo import restore_turn

    # --yes is meant for the model's actions. It answers for the user only where nobody can be asked.
    yes = session.chosen.permissions.consent and not is_terminal(sys.stdin)
    restore_turn(
        session.paths, session.address, session.id, redo=redo, yes=yes, force=_has_flag(argument, "--force")
    )


def _search(session: ChatSession, query: str) -> None:
    from repomaster.cmd.commands.browse import choose_session

    choice = choose_session(query)
    if choice and choice.elsewhere:
        choice.elsewhere.run()
    elif choice:
        session.reopen(choice.session)


def _has_flag(argument: str, flag: str) -> bool:
    if argument not in ("", flag):
        raise UsageError(f"That command takes only {flag}.")
    return bool(argument)


_COMMANDS = {
    "new": _Command(_new, "start a new session", "[MESSAGE]"),
    "search": _Command(_search, "find and read earlier sessions, and go on with one", "[QUERY]"),
    "model": _Command(_model, "show the model, or change it for this chat", "[NAME]"),
    "file": _Command(_file, "attach a file, image, PDF, folder or URL to the next message", "PATH"),
    "permissions": _Command(switch_permissions, "read-only, ask, accept-edits or yes", "[TO]"),
    "jobs": _Command(show_jobs, "list the background commands, or stop them", "[stop]"),
    "editor": _Command(_editor, "write the message in your editor; so does Ctrl-X Ctrl-E", "[TEXT]"),
    "retry": _Command(lambda session, _: session.ask_again(resume=False), "ask the last question again"),
    "resume": _Command(lambda session, _: session.ask_again(resume=True), "go on with the unfinished turn"),
    "diff": _Command(_diff, "show what the last task changed, or the whole session", "[--all]"),
    "undo": _Command(partial(_restore, redo=False), "take the last task's changes back", "[--force]"),
    "redo": _Command(partial(_restore, redo=True), "bring them back again", "[--force]"),
    "usage": _Command(_usage, "show the tokens used, and how full the window is"),
    "compact": _Command(
        lambda session, wish: session.compact(wish), "go on from a summary of the session", "[KEEP]"
    ),
    "history": _Command(_history, "show the latest messages; also history, h"),
    "clear": _Command(_clear, "erase the conversation; also clear, c"),
    "help": _Command(lambda session, _: render.echo(HELP, err=True), "list these"),
    "quit": _Command(_quit, "leave; also quit, exit, q, Ctrl-D"),
}
_KEYS = {
    "@PATH": "attach that file or folder to the message that names it",
    "!COMMAND": "run your own command; its output joins the conversation",
    "typing meanwhile": "Enter sends it to the running task, at its next step",
    "Ctrl-C": "stop the answer, or drop the line",
    "Alt-Enter": "begin a new line; a paste is one message",
    "Up, Ctrl-R, Tab": "recall earlier input; complete a command",
}
HELP: str = "\n".join(
    f"{typed:<18}{summary}"
    for typed, summary in (
        *((f"/{name} {command.argument}", command.summary) for name, command in _COMMANDS.items()),
        *_KEYS.items(),
    )
)


def _parse(text: str) -> tuple[str, str] | None:
    """The name and argument of a chat command, known or not; None for anything else."""
    if text.lower() in _BARE:
        return _BARE[text.lower()], ""
    if other := _OTHER_SPELLING.fullmatch(text):
        name = _command_name(other[1] or other[3] or other[4])
        return (name, other[2] or "") if name in _COMMANDS else None
    if not (found := _SLASH.fullmatch(text)):
        return None
    name = _command_name(found[1])
    if name not in _COMMANDS and (os.path.exists(f"/{found[1]}") or "\n" in text):
        return None  # "/tmp is full", or a paste
    return name, found[2] or ""


def _command_name(word: str) -> str:
    return _ALIASES.get(word.lower(), word.lower())


def is_command(text: str) -> bool:
    return bool(_parse(text) or _SHELL.fullmatch(text))


def handle(session: ChatSession, text: str) -> None:
    if parsed := _parse(text):
        name, argument = parsed
        if name not in _COMMANDS or (argument and not _COMMANDS[name].argument):
            session.prompter.remember(text)  # Up brings it back to be mended
            hint = did_you_mean(f"/{name}", (f"/{known}" for known in _COMMANDS))
            unknown = f"There is no command /{clip(name, 40)}. {hint}"
            raise UsageError(f"/{name} takes nothing after it." if name in _COMMANDS else unknown)
        _COMMANDS[name].run(session, argument)
    elif (shell := _SHELL.fullmatch(text)) and is_terminal(sys.stdin):
        session.prompter.remember(text)
        output, status = run_own_command(shell[1])
        if status:
            render.echo(f"Exit {status}", err=True)
        if _LASTING.fullmatch(shell[1]):
            render.echo("Each !command has a shell of its own, so this does not last.", err=True)
        client.send(UserCommand(session.address, shell[1], output, status, session.id))
    elif text:
        if shell:
            render.echo("Piped input runs no commands, so this line goes to the model as text.", err=True)
        session.ask(text)


def complete(paths: Paths, text: str) -> list[str]:
    """The whole lines that Tab may extend `text` to."""
    word, space, start = text.partition(" ")
    if (last := text.rpartition(" ")[2]).startswith("@"):
        lines = [text + rest.replace(" ", "\\ ") for rest in _path_endings(last[1:])]
    elif not space:
        lines = [f"/{name}" for name in _COMMANDS] if text else []
    elif word == "/model":
        lines = [f"/model {name}" for name in known_names(paths)]
    elif word == "/file":
        lines = [text + rest for rest in _path_endings(start)]
    elif word == "/permissions":
        lines = [f"/permissions {level}" for level in LEVELS]
    else:
        lines = []
    return [line for line in lines if line.startswith(text)]


def _path_endings(start: str) -> list[str]:
    real = os.path.expanduser(start)
    found = sorted(glob.glob(f"{glob.escape(real)}*"))
    return [path[len(real) :] + "/" * os.path.isdir(path) for path in found]
