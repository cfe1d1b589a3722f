"""Sessions, and who may see which."""

import asyncio
import re
from collections.abc import Collection, Iterable, Set
from dataclasses import dataclass
from typing import NamedTuple

from repomaster.shared.exchange import typed_text, without_preamble
from repomaster.shared.hidden import within
from repomaster.shared.marks import Marks, Privacy, marks_of
from repomaster.shared.messages import MODES, Message, fields_of, starts_turn, stayed_local, well_formed
from repomaster.shared.naming import Address, project_root, source_of
from repomaster.shared.paths import Paths
from repomaster.shared.projects import project_id
from repomaster.shared.timeline import timestamp
from repomaster.shared.work import edits_of

_OF_THE_SESSION = ("title", "project", "branch", "source", "machine", "parent", "cwd")
_TITLE_CHARS = 80
_NAMES_NO_WORK = re.compile(r"|\(attachments\)|/[\w:-]+|!.*")  # such a title gives way to the next request
_PASTED_PLAN = re.compile(r"Implement the following plan:\s+#+ (?:Plan: )?(.+)")  # as Claude Code words it
_FILES = 100
_NOTHING_PRIVATE = Privacy()
OURS = "repomaster"  # the source of the sessions that are no copies


class Session(NamedTuple):
    """What a session's messages say of it. What none of them says is empty."""

    id: str
    address: Address
    key: int = 0  # stands for it in the cache
    title: str = ""  # without one of its own, the start of its first request that names some work
    project: str = ""
    branch: str = ""
    source: str = ""
    machine: str = ""
    parent: str = ""
    cwd: str = ""
    first_time: str = ""  # ISO 8601, as the message has it
    last_time: str = ""
    moment: float = 0.0  # `last_time` in seconds since the epoch
    messages: int = 0
    stop: int = 0  # its messages' numbers in the conversation, from 0, are below this
    title_from: str = ""  # the id of the message that gave the title
    is_titled: bool = False
    files: tuple[str, ...] = ()  # some that it has changed, the latest first
    projects: tuple[str, ...] = ()  # all in which it has worked
    used_local: bool = False
    used_hosted: bool = False

    @property
    def local_only(self) -> bool:
        return self.used_local and not self.used_hosted

    def having(self, numbered: Iterable[tuple[int, Message]]) -> "Session":
        """With these further messages."""
        now, projects, stayed = self._asdict(), dict.fromkeys(self.projects), set()
        for number, message in numbered:
            fields = fields_of(message)
            for name in fields.keys() & _OF_THE_SESSION:
                now[name] = fields[name]
            may_improve = not now["is_titled"] and _NAMES_NO_WORK.fullmatch(now["title"])
            if "title" in message or (may_improve and starts_turn(message)):
                now |= {"title": _title(message), "title_from": message.get("id", "")}
                now["is_titled"] = "title" in message
            if (moment := timestamp(message)) and (moment >= now["moment"] or not now["last_time"]):
                now["moment"], now["last_time"] = moment, message["time"]
                now["first_time"] = now["first_time"] or message["time"]
            if "edits" in message:
                # An assistant keeps its plans and memories in its own hidden folder.
                files = (path for path in edits_of(message) if not (path.startswith("/") and "/." in path))
                now["files"] = tuple(dict.fromkeys([*files, *now["files"]]))[:_FILES]
            projects[now["project"]] = None
            stayed.add(stayed_local(message))
            now["messages"], now["stop"] = now["messages"] + 1, number + 1
        return Session(**now)._replace(
            source=now["source"] or source_of(self.address.name),
            projects=tuple(filter(None, projects)),
            used_local=self.used_local or True in stayed,
            used_hosted=self.used_hosted or False in stayed,
        )


def _title(message: Message) -> str:
    start = without_preamble(message.get("title", typed_text(message)))[: 4 * _TITLE_CHARS]
    title = " ".join((plan[1] if (plan := _PASTED_PLAN.match(start)) else start).split())
    return well_formed(title if len(title) <= _TITLE_CHARS else f"{title[: _TITLE_CHARS - 1]}…")


@dataclass(frozen=True)
class Audience:
    """Who asks. As it stands, it is the user at the terminal, who sees all."""

    user_id: str
    privacy: Privacy | None = _NOTHING_PRIVATE  # None when the marks cannot be read
    sees_local: bool = True  # sessions that were held only with models on this machine
    project: str = ""  # in which it is asked
    projects: Set[str] = frozenset()  # all of that project's ids
    branch: str = ""
    folder: str = ""  # the project's top, or outside any the folder in which it is asked
    reach: str = "all"  # or project, name or conversation
    source: str = ""  # only this assistant's sessions
    session: str = ""  # the one that asks, if any; another assistant's is not recalled to itself
    own: Address | None = None  # the conversation that asks
    is_our_turn: bool = False

    def may_see(self, session: Session) -> bool:
        address, privacy = session.address, self.privacy
        if address == self.own and session.id == self.session:
            return True
        if address.user_id != self.user_id or (session.local_only and not self.sees_local):
            return False
        if privacy is None:
            return False
        return (address == self.own or not privacy.covers(address, session.id)) and all(
            not privacy.covers_project(project) or (self.is_our_turn and project in self.projects)
            for project in session.projects
        )

    def recalls(self, session: Session) -> bool:
        """Whether it may see the session, and has asked to look that far."""
        is_in_project = self.reach == "project" and self._is_here(session)
        return (
            (self.reach == "all" or is_in_project or self.is_at_home(session.address))
            and self.source in ("", session.source or OURS)
            and self.may_see(session)
        )

    def _is_here(self, session: Session) -> bool:
        """A session of no project is placed by its folder, which may have become a repository since."""
        if session.projects or not self.folder:
            return not self.projects.isdisjoint(session.projects)
        return within(session.cwd, self.folder) if self.project else session.cwd in ("", self.folder)

    def is_at_home(self, address: Address) -> bool:
        """Whether that is the asking conversation, or the same name in another mode if the reach allows."""
        if self.own is None or self.reach == "conversation":
            return address == self.own
        return address.name == self.own.name and address.user_id == self.own.user_id

    def is_alone(self, addresses: Collection[Address]) -> bool:
        """Whether none of these conversations but its own could be recalled from."""
        if self.own and self.reach in ("name", "conversation"):  # they can be thousands
            addresses = [each for mode in MODES if (each := self.own._replace(mode=mode)) in addresses]
        return not any(map(self._may_reach, addresses))

    def _may_reach(self, address: Address) -> bool:
        """Whether another conversation could be recalled from, as far as its address tells."""
        if address == self.own or address.user_id != self.user_id or self.privacy is None:
            return False
        is_near = self.reach in ("all", "project") or self.is_at_home(address)
        return is_near and not self.privacy.covers(address)


def with_id_prefix(prefix: str, sessions: Iterable[Session]) -> list[Session]:
    """Those with just that id, or else those whose ids begin so."""
    found = [each for each in sessions if each.id.startswith(prefix)]
    return [each for each in found if each.id == prefix] or found


def project_ids(marks: Marks, project: str) -> frozenset[str]:
    """All that the project has had, on any machine."""
    aliases = marks.project_aliases()
    same = aliases.get(project, project)
    return frozenset([project, *(id for id, one in aliases.items() if one == same)] if project else [])


async def audience_in(
    folder: str, user_id: str, paths: Paths, *, outside: bool, share_local: bool = False
) -> Audience:
    """The user, or with `outside` another assistant. Raises OSError when the marks cannot be read."""
    marks, project = marks_of(paths), await asyncio.to_thread(project_id, folder, paths)
    return Audience(
        user_id,
        marks.privacy() if outside else _NOTHING_PRIVATE,
        sees_local=share_local or not outside,
        project=project,
        projects=project_ids(marks, project),
        folder=folder and (project_root(folder) or folder),
    )
