"""What a chat keeps from one message to the next, and how it runs a turn."""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import click

from repomaster.cmd import addressing, attachments, render
from repomaster.cmd.asking import TurnOptions, answer
from repomaster.cmd.attachments.parts import Part
from repomaster.cmd.attachments.reader import AttachmentReader
from repomaster.cmd.client_turn import run_turn
from repomaster.cmd.commands.chat.mentions import mentioned_parts
from repomaster.cmd.commands.chat.recap import recap_lines
from repomaster.cmd.commands.chat.repository import ask_for_inputs, ask_for_repository
from repomaster.cmd.commands.retry import last_question
from repomaster.cmd.prompts import LineReader
from repomaster.cmd.render.display import Display
from repomaster.cmd.render.safety import visible
from repomaster.cmd.render.streams import is_terminal
from repomaster.cmd.workspace.commands.background import Jobs
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.ids import new_id
from repomaster.shared.messages import clip
from repomaster.shared.naming import Address
from repomaster.shared.paths import Paths
from repomaster.shared.protocol.sessions import Recap
from repomaster.shared.protocol.turn import Ask
from repomaster.shared.settings import Settings
from repomaster.shared.tokens import describe_window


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


class ChatSession:
    def __init__(
        self,
        paths: Paths,
        address: Address,
        chosen: TurnOptions,
        prompter: LineReader,
        is_command: Callable[[str], bool],
    ) -> None:
        self.paths, self.address, self.chosen, self.prompter = paths, address, chosen, prompter
        self.attached: dict[str, Part] = {}  # for the next message, by path or URL
        self.jobs = Jobs("chat")
        self._is_command = is_command
        self._wording = _WORDING[address.mode]
        self._inode = self._file_inode()

    @property
    def id(self) -> str:
        """A chat that opened on an empty conversation settles on a session when it first needs one."""
        if not self.chosen.session:
            found = None if self.chosen.new else self.recap()
            is_shared = found and not found["began_as_new"]
            self.chosen = self.chosen._replace(session=found["session"] if found and is_shared else new_id())
        return self.chosen.session or ""

    def open(self) -> None:
        """Settle on the session that there is to go on with, and say where it stands."""
        if not self.chosen.new and (found := self.recap()):
            self.chosen = self.chosen._replace(session=found["session"])
            if is_terminal(sys.stdin):
                render.echo("\n".join(recap_lines(found, shutil.get_terminal_size().columns)), err=True)

    def reopen(self, prefix: str) -> None:
        """Go on with another session, in whichever conversation it is."""
        chosen = self.chosen._replace(mode=None, name=None, session=prefix, new=False)
        self.chosen, self.address = chosen.located()
        self._wording = _WORDING[self.address.mode]
        self.open()

    def follow_rename(self) -> None:
        """Another terminal or machine may have moved its session, which replaces the conversation's file."""
        before, self._inode = self._inode, self._file_inode()
        if self.chosen.session and (not self._inode or self._inode != before):
            found = addressing.find_session(self.address, session=self.chosen.session)
            if found and found["conversation"] != self.address.name:
                self.reopen(self.chosen.session)
                render.echo(
                    f"This session is now in the conversation {addressing.display_name(self.address.name)!r}.",
                    err=True,
                )

    def start_new(self) -> None:
        self.chosen = self.chosen._replace(new=True, session=None)

    def recap(self) -> Recap | None:
        """None while the session has no message."""
        if not self._file_inode():
            return None
        return addressing.find_session(self.address, session=self.chosen.session or "")

    def read_message(self) -> str:
        return self.prompter.read(self._wording.prompt, "message")

    def settings(self) -> Settings:
        """Read afresh, so that a key or a setting can be mended without leaving the chat."""
        return self.chosen.settings(self.paths)

    def attach(self, source: str) -> None:
        with contextlib.closing(render.open_display(answer=False)) as display:
            part = AttachmentReader(self.settings(), display).attach(source)
        attached = {**self.attached, source: part}
        attachments.join("", list(attached.values()))  # refuses what would pass the limits of a message
        self.attached = attached

    def ask(self, text: str) -> None:
        self.prompter.remember(text)
        chosen = self.chosen
        if self.address.mode == "repository_agent" and not chosen.repo:
            repository = ask_for_repository(self.prompter)
            chosen = chosen._replace(repo=repository, inputs=chosen.inputs or ask_for_inputs(self.prompter))

        def build(settings: Settings, display: Display) -> Ask:
            mentioned = mentioned_parts(text, self.attached, AttachmentReader(settings, display), self.paths)
            question = attachments.join(text, [*self.attached.values(), *mentioned])
            request = chosen.request(self.paths, self.address, settings, question, display)
            self.attached, self.chosen = {}, self.chosen._replace(new=False)
            return request

        self._run(build)

    def ask_again(self, resume: bool) -> None:
        self._run(partial(last_question, self.paths, self.address, resume=resume))

    def compact(self, wish: str) -> None:
        """`wish` says what the summary should keep."""
        with contextlib.closing(render.open_display()) as display:
            question = attachments.join(f"[Keep above all: {wish}]" if wish else "[/compact]", [])
            request = self.chosen.request(self.paths, self.address, self.settings(), question, display)
            request = request._replace(compact=True, session=self.id)
            result = run_turn(self.paths, request, display, permissions=self.chosen.permissions)
            display.notice(
                f"This summary now stands for the session so far; {describe_window(result['window'])}."
            )

    def stop_jobs(self) -> None:
        for command in self.jobs.stop():
            render.echo(f"Stopped {visible(clip(command, 80))}", err=True)

    def _file_inode(self) -> int:
        try:
            return os.stat(f"{self.paths.conversations}/{self.address.relative_path}").st_ino
        except OSError:
            return 0

    def _run(self, build: Callable[[Settings, Display], Ask]) -> None:
        keyboard = self.prompter.keyboard

        def typed() -> str:
            messages = keyboard.take_until(self._is_command) if keyboard else []
            for message in messages:
                self.prompter.remember(message)
                display.notice(f"> {message}")
            return "\n\n".join(messages)

        display = render.open_display(heading=self._wording.result, type_ahead=keyboard)
        with contextlib.closing(display):
            if self._wording.working:
                display.notice(self._wording.working)
            session = self.id
            request = build(self.settings(), display)._replace(
                session=session, steerable=keyboard is not None
            )
            # Only now: cloning a repository may have had to ask for a password.
            with keyboard.listening() if keyboard else contextlib.nullcontext():
                answer(
                    self.paths,
                    request,
                    display,
                    permissions=self.chosen.permissions,
                    typed=typed,
                    jobs=self.jobs,
                )


@contextlib.contextmanager
def reporting_errors() -> Iterator[None]:
    """An error or Ctrl-C ends the turn or the command, and the chat goes on."""
    try:
        yield
    except KeyboardInterrupt:
        render.echo("Stopped.", err=True)
    except click.Abort:  # Ctrl-C or Ctrl-D at a confirmation, whose line is still open
        render.echo("\nStopped.", err=True)
    except BrokenPipeError:
        raise
    except (RepoMasterError, OSError) as error:
        render.echo(re.sub(r"`repomaster (retry|resume|diff|undo)`", r"/\1", f"❌ {error}"), err=True)
