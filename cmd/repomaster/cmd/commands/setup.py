"""`repomaster setup`."""

import contextlib
import functools
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import click

from repomaster.cmd import client, render, service
from repomaster.cmd.commands import options
from repomaster.cmd.render.streams import is_terminal
from repomaster.shared.config import settings_without_model
from repomaster.shared.errors import EXIT_FAILED, RepoMasterError, UsageError
from repomaster.shared.identity import current_user_id
from repomaster.shared.naming import SOURCE_KINDS, current_folder, project_root
from repomaster.shared.paths import Paths, locate
from repomaster.shared.protocol.brief import WarmUp
from repomaster.shared.protocol.browsing import ListSessions
from repomaster.shared.protocol.sources import AddSource, ListSources, RemoveSource, SyncSources
from repomaster.shared.timeline import parse_time

_SEARCH_WORDS = 8
_WHY_A_SERVICE = (
    "Claude Code and Gemini CLI delete transcripts after 30 days, and only a running daemon copies them."
)
_PRIVACY = (
    "Copies have keys and tokens masked. Passages of them go to the providers of these assistants and of "
    "repomaster, unless you keep them out with `repomaster history private`."
)


class _Change(NamedTuple):
    description: str
    make: Callable[[], object]


@click.command()
@click.argument("kinds", nargs=-1, metavar="[KIND]...", type=click.Choice(SOURCE_KINDS, case_sensitive=False))
@options.yes_option
@click.option("--remove", is_flag=True, help="Take out what setup put in. The copies stay.")
@click.pass_context
def setup(ctx: click.Context, kinds: tuple[str, ...], yes: bool, remove: bool) -> None:
    """Give the other assistants on this machine one memory.

    It follows their transcripts, and registers the MCP server and the hooks with Claude Code, Codex, Gemini
    CLI and opencode. Each change is shown first. No key and no language model is needed.
    """
    plan = _Plan(locate(), remove)
    found = [kind for kind in dict.fromkeys(kinds or SOURCE_KINDS) if plan.include(kind, bool(kinds))]
    if plan.changes:
        _confirm(yes, remove)
        for change in plan.changes:
            with plan.reporting():
                change.make()
    if remove:
        render.echo("Removed. The copies stay." if plan.changes else "There is nothing to remove.")
    elif found:
        with plan.reporting():
            _show_history(plan.paths)
        for advice in plan.left_to_user:
            render.echo(advice)
        _offer_service(ctx, plan.paths, may_ask=not yes and is_terminal(sys.stdin))
    else:
        render.echo(f"Found no other assistant. To name one: repomaster setup {'|'.join(SOURCE_KINDS)}")
    ctx.exit(EXIT_FAILED if plan.problems else 0)


class _Plan:
    def __init__(self, paths: Paths, remove: bool) -> None:
        # Not at the top, since `repomaster --help` imports every command.
        from repomaster.cmd.wiring import assistants, changes, launcher

        self.paths = paths
        self.changes: list[_Change] = []
        self.problems: set[str] = set()
        self.left_to_user: list[str] = []
        self._assistants, self._created = assistants.assistants(), changes.Created(paths)
        self._launcher = None if remove else launcher.this_installation()
        self._followed: set[tuple[str, str]] = set()
        with self.reporting():
            if os.path.isdir(paths.data):  # else asking would start a daemon before the user has agreed
                self._followed = {(each["kind"], each["path"]) for each in client.send(ListSources())}

    def include(self, kind: str, is_named: bool) -> bool:
        """Show and add the changes for one kind. False if it is not on this machine."""
        assistant, (name, place, has_transcripts) = self._assistants.get(kind), _transcripts(kind)
        is_installed = has_transcripts or (assistant and os.path.isdir(assistant.folder))
        if self._launcher and not (is_named or is_installed):
            return False
        problems = len(self.problems)
        changes = [
            *(self._follow(kind, place) if self._launcher else self._unfollow(kind)),
            *self._wiring(kind),
        ]
        if changes or (self._launcher and len(self.problems) == problems):
            lines = [change.description for change in changes] or ["nothing to change"]
            render.echo("\n  ".join([name, *lines]))
        self.changes += changes
        if assistant and assistant.left_to_user:
            self.left_to_user.append(assistant.left_to_user)
        return True

    @contextlib.contextmanager
    def reporting(self) -> Iterator[None]:
        """One file that cannot be changed does not stop the others."""
        try:
            yield
        except (RepoMasterError, OSError) as error:
            if str(error) not in self.problems:
                render.echo(f"repomaster: {error}", err=True)
            self.problems.add(str(error))

    def _follow(self, kind: str, place: str) -> Iterator[_Change]:
        def follow() -> None:
            if kind in self._assistants:  # it may have had no session yet
                self._created.make_folder(place)
            client.send(AddSource(kind, place, current_user_id()))
            self._created.replace(f"{kind}:{place}", {()})

        if place and (kind, place) not in self._followed:
            yield _Change(f"follow the transcripts in {place}", follow)

    def _unfollow(self, kind: str) -> Iterator[_Change]:
        """A source that the user added stays."""

        def unfollow(place: str) -> None:
            client.send(RemoveSource(kind, place))
            self._created.replace(f"{kind}:{place}", set())
            self._created.remove_folder(place)

        for followed_kind, place in sorted(self._followed):
            if followed_kind == kind and self._created.within(f"{kind}:{place}"):
                yield _Change(
                    f"stop following the transcripts in {place}", functools.partial(unfollow, place)
                )

    def _wiring(self, kind: str) -> Iterator[_Change]:
        from repomaster.cmd.wiring.changes import change, would_change

        launcher = self._launcher
        for part in self._assistants[kind].parts if kind in self._assistants else ():
            with self.reporting():
                if would_change(part, launcher):
                    description = f"take the {part.name} out of {part.file}"
                    if launcher:
                        description = (
                            f"put the {part.name} into {part.file}, to run: {part.command(launcher)}"
                        )
                    yield _Change(description, functools.partial(change, part, launcher, self._created))


def _transcripts(kind: str) -> tuple[str, str, bool]:
    """The assistant's name, the usual place of its transcripts if it has one here, and whether any are there."""
    from repomaster.shared.transfer.transcripts import READERS

    reader = READERS[kind]
    # aider's lie in each repository, so outside one the path is not absolute.
    place = reader.default_path(os.environ, project_root(current_folder()) or "")
    if not os.path.isabs(place):
        return reader.NAME, "", False
    try:
        return reader.NAME, os.path.realpath(place), os.path.isfile(place) or any(reader.find(place))
    except OSError:
        return reader.NAME, os.path.realpath(place), False


def _confirm(yes: bool, remove: bool) -> None:
    if not remove:
        render.echo(_PRIVACY)
    if not yes and not is_terminal(sys.stdin):
        raise UsageError("Nothing was changed. There is no terminal to ask on; pass --yes.")
    if not yes and not click.confirm("Make these changes?", err=True):
        raise RepoMasterError("Nothing was changed.")


def _show_history(paths: Paths) -> None:
    synced = client.send(SyncSources())
    client.send(WarmUp(settings_without_model(paths)))
    if any(source["problems"] for source in synced["sources"]):
        render.echo("Some transcripts could not be copied; `repomaster sources list` names them.", err=True)
    sessions = [each for each in client.send(ListSessions(current_user_id())) if each["source"]]
    if not sessions:
        render.echo("\nThere are no sessions yet; new ones will be copied.")
        return
    projects = render.count(len({each["project"] or each["cwd"] for each in sessions} - {""}) or 1, "project")
    starts = filter(None, (parse_time(each["first"] or "") for each in sessions))
    oldest = min((f"{start.astimezone():%Y-%m-%d}" for start in starts), default="an unknown date")
    render.echo(f"\nFound {render.count(len(sessions), 'session')} of {projects}, the oldest from {oldest}.")
    render.echo(f"Try: repomaster memory search {shlex.quote(_search_worth_trying(sessions))}")


def _search_worth_trying(sessions: Sequence[dict[str, Any]]) -> str:
    """The plain words of the latest title that has enough of them."""
    titles = (re.findall(r"\w+(?:[.-]\w+)*", each["title"])[:_SEARCH_WORDS] for each in sessions)
    return " ".join(max(titles, key=lambda words: min(len(words), _SEARCH_WORDS // 2)))


def _offer_service(ctx: click.Context, paths: Paths, may_ask: bool) -> None:
    from repomaster.cmd.commands.daemon import install

    if service.owns(paths):
        return
    if not (may_ask and service.has_manager()):
        render.echo(
            f"{_WHY_A_SERVICE} The hooks start it; with systemd, `repomaster daemon install` looks after it."
        )
    elif click.confirm(f"{_WHY_A_SERVICE} Install its systemd user units?", err=True):
        ctx.invoke(install)
