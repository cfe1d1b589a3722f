"""From a question and its options to the printed answer. It needs no Click, so a plain question loads none."""

import contextlib
import os
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from repomaster.cmd import addressing, attachments, render
from repomaster.cmd.attachments import FullQuestion
from repomaster.cmd.client import Interrupted
from repomaster.cmd.client_turn import completed, find_place, run_turn, stop_if_reader_left
from repomaster.cmd.render.display import Display
from repomaster.cmd.render.streams import is_terminal
from repomaster.shared.config import load_settings
from repomaster.shared.errors import UsageError
from repomaster.shared.naming import Address
from repomaster.shared.paths import Paths, locate
from repomaster.shared.protocol.turn import Answer, Ask, Permissions
from repomaster.shared.report import Reporter
from repomaster.shared.settings import NOTHING_SET_UP, Settings

if TYPE_CHECKING:
    from repomaster.cmd.workspace.commands.background import Jobs


class TurnOptions(NamedTuple):
    """Those that `ask` and `chat` share."""

    mode: str | None = None
    name: str | None = None
    session: str | None = None
    model: str | None = None
    role: str | None = None
    system: str | None = None
    files: tuple[str, ...] = ()
    new: bool = False
    recall: str | None = None
    repo: str | None = None
    inputs: tuple[str, ...] = ()
    output: str | None = None
    permissions: Permissions = Permissions()

    def located(self) -> "tuple[TurnOptions, Address]":
        """With the whole id in `session`, and the options that its conversation implies."""
        if self.session is None:
            return self, addressing.address_for(self.mode, self.name)
        if self.new:
            raise UsageError("--new begins a session and --session goes on with one; give one of them.")
        address, session = addressing.session_address(self.mode, self.name, self.session)
        name = address.name if addressing.needs_its_name(address) else self.name
        return self._replace(session=session, name=name), address

    def settings(self, paths: Paths) -> Settings:
        settings = load_settings(
            paths, self.model, role=self.role, recall=self.recall, named=self.name is not None
        )
        return settings._replace(system="\n\n".join(filter(None, (settings.system, self.system))))

    def after_first_run(self, paths: Paths, settings: Settings) -> Settings:
        """With no provider set up, a terminal is first asked which model to use."""
        if settings.model.reason != NOTHING_SET_UP:
            return settings
        from repomaster.cmd.first_run import ask_for_provider

        return self.settings(paths) if ask_for_provider(paths) else settings

    def request(
        self, paths: Paths, address: Address, settings: Settings, question: FullQuestion, reporter: Reporter
    ) -> Ask:
        output = _output_folder(self.output) if self.output is not None else ""
        place = find_place(paths, address, self.repo, self.inputs, reporter)
        return Ask(
            address,
            question.text,
            settings,
            place._replace(attached=question.attached, output=output),
            new_topic=self.new,
            session=self.session or "",
            recall=settings.recall,
            images=question.images,
        )


def _output_folder(path: str) -> str:
    folder = os.path.abspath(os.path.expanduser(path))
    if not path or (os.path.lexists(folder) and not os.path.isdir(folder)):
        raise UsageError(f"--output takes a folder, and {path!r} is none.")
    return folder


def ask(
    question: Sequence[str],
    chosen: TurnOptions = TurnOptions(),  # noqa: B008
    *,
    no_history: bool = False,
    no_stdin: bool = False,
    extract: bool = False,
    schema: str | None = None,
    as_json: bool = False,
    dry_run: bool = False,
) -> None:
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
        if chosen.session and address != addressing.address_for(None, None):
            display.step("This session is in another conversation, so a follow-up needs --session too")
        composed = attachments.compose_question(question, chosen.files, not no_stdin, display, settings)
        if not dry_run:
            settings = chosen.after_first_run(paths, settings)
        request = chosen.request(paths, address, settings, composed, display)
        request = request._replace(history=not no_history, dry_run=dry_run, schema=shape)
        if dry_run:
            preview = run_turn(paths, request, display, permissions=chosen.permissions)
            display.close()
            render.print_json(preview)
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
            render.print_json(result)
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
