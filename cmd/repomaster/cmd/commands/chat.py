"""`repomaster chat`."""

import contextlib
import gc
import os
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

import click

from repomaster.cmd import render
from repomaster.cmd.commands import options
from repomaster.cmd.commands.ask import answer
from repomaster.cmd.commands.retry import last_question
from repomaster.cmd.prompts import Prompter, open_prompter
from repomaster.cmd.render.display import Display
from repomaster.cmd.render.streams import is_terminal
from repomaster.cmd.turn import find_place
from repomaster.shared.config import load_settings
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.messages import CLEARED, OVERVIEW_MESSAGES, overview
from repomaster.shared.naming import Address
from repomaster.shared.paths import Paths, locate
from repomaster.shared.protocol.requests import Clear, Show
from repomaster.shared.protocol.turn import Ask
from repomaster.shared.settings import Settings

_QUIT, _HISTORY, _CLEAR = ("quit", "exit", "q"), ("history", "h"), ("clear", "c")
_HELP = """\
history, h      show the latest messages
clear, c        erase the conversation
/retry          ask the last question again
quit, exit, q   leave; so does Ctrl-D
Ctrl-C          stop the answer, or drop the line
Alt-Enter       begin a new line; a paste is one message
Up, Ctrl-R      recall earlier input"""


class _Wording(NamedTuple):
    prompt: str
    working: str = ""
    result: str = "\n📋 Task result:"


_WORDING = {
    "unified": _Wording("\n🤖 Please describe your task: "),
    "general_assistant": _Wording("\n💻 Please describe your task: "),
    "repository_agent": _Wording("\n📝 Please describe your task: ", "🔧 Processing repository task..."),
    "deepsearch": _Wording("\n🤔 Please enter search question: ", "🔍 Searching...", "\n📋 Search results:"),
}


@click.command(epilog=f"\b\n{_HELP}")
@options.conversation_options
@options.model_option
@options.repo_option
@options.input_option
@options.consent_option
def chat(
    mode: str | None,
    name: str | None,
    model: str | None,
    repo: str | None,
    inputs: tuple[str, ...],
    yes: bool,
) -> None:
    """Talk turn by turn, in the conversation that `ask` uses.

    In repository_agent mode each task asks for a repository and input data, unless --repo is given.
    Piped input is read a line at a time.
    """
    gc.enable()
    paths = locate()
    address, settings = options.address_for(mode, name), load_settings(paths, model)
    if is_terminal(sys.stdin):
        render.echo(f"{settings.model.label}, {address.name or 'default'} conversation", err=True)
        render.echo("Commands: history, clear, quit, /help", err=True)
    with contextlib.closing(open_prompter(paths)) as prompter:
        _Chat(paths, address, prompter, model, repo, inputs, yes).run()


class _Chat(NamedTuple):
    paths: Paths
    address: Address
    prompter: Prompter
    model: str | None
    repository: str | None
    inputs: tuple[str, ...]
    yes: bool

    def run(self) -> None:
        while True:
            try:
                text = self.prompter.read(_WORDING[self.address.mode].prompt, "message")
                if text.lower().lstrip("/.") in _QUIT:
                    return
                self._handle(text)
            except EOFError:
                return
            except KeyboardInterrupt:
                if not is_terminal(sys.stdin):  # nobody could type `quit`
                    raise
                render.echo("To leave, type quit or press Ctrl-D.", err=True)

    def _handle(self, text: str) -> None:
        command = text.lower().lstrip("/.")  # as other assistants spell theirs
        if command == "help" and command != text.lower():
            render.echo(_HELP, err=True)
        elif command == "retry" and command != text.lower():
            self._run(lambda settings, display: last_question(self.paths, self.address, settings, display))
        elif command in _HISTORY:
            with _one_turn():
                found = options.send(Show(self.address, OVERVIEW_MESSAGES))
                render.echo(overview(found["messages"], found["total"]))
        elif command in _CLEAR:
            with _one_turn():
                options.send(Clear(self.address))
                render.echo(CLEARED)
        elif text:
            self.prompter.remember(text)
            if self.repository or self.address.mode != "repository_agent":
                self._ask(text, self.repository, self.inputs)
            elif repository := self._read_path("📁 Please enter repository path or URL: "):
                self._ask(text, repository, self.inputs or self._read_inputs())
            else:
                render.echo("❌ Repository path cannot be empty", err=True)

    def _read_inputs(self) -> tuple[str, ...]:
        wanted = self.prompter.read("🗂️  Do you need to provide input data files? (y/N): ", "choice")
        if wanted.lower() not in ("y", "yes") or not (
            path := self._read_path("📂 Please enter data file path: ")
        ):
            return ()
        if not os.path.exists(os.path.expanduser(path)):
            render.echo(f"{path} does not exist; going on without input data.", err=True)
            return ()
        return (path,)

    def _read_path(self, prompt: str) -> str:
        path = self.prompter.read(prompt, "path")
        # A terminal quotes or escapes the name of a file that is dropped on it.
        spellings = (path, path.strip("'\""), path.replace("\\ ", " "))
        return next((each for each in spellings if os.path.exists(os.path.expanduser(each))), spellings[1])

    def _ask(self, question: str, repository: str | None, inputs: tuple[str, ...]) -> None:
        def request(settings: Settings, display: Display) -> Ask:
            return Ask(
                self.address,
                question,
                settings,
                find_place(self.paths, self.address, repository, inputs, display),
            )

        self._run(request)

    def _run(self, request: Callable[[Settings, Display], Ask]) -> None:
        wording = _WORDING[self.address.mode]
        with _one_turn(), contextlib.closing(render.open_display(heading=wording.result)) as display:
            if wording.working:
                display.notice(wording.working)
            # Read at each turn, so that a key or a setting can be mended without leaving the chat.
            settings = load_settings(self.paths, self.model)
            answer(self.paths, request(settings, display), display, yes=self.yes)


@contextlib.contextmanager
def _one_turn() -> Iterator[None]:
    """An error or Ctrl-C ends the turn, and the chat goes on."""
    try:
        yield
    except KeyboardInterrupt:
        render.echo("Stopped.", err=True)
    except BrokenPipeError:
        raise
    except (RepoMasterError, OSError) as error:
        render.echo(f"❌ {error}".replace("`repomaster retry`", "/retry"), err=True)
