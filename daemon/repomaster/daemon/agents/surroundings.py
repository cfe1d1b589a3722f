"""What the model is told of the machine, the repository and the approvals that apply.

The system prompt has them as the session first found them. What has changed since goes before a question and
stays there in later requests, so that prompt caches keep serving the start of the prompt.
"""

import os
import platform
import time
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from repomaster.daemon.repository.status import GitStatuses
from repomaster.shared.hidden import HiddenPaths
from repomaster.shared.messages import Message, clip, well_formed
from repomaster.shared.naming import project_root
from repomaster.shared.paths import Paths
from repomaster.shared.projects import branch_of
from repomaster.shared.protocol.turn import Ask

_MAX_NAMED_FILES = 15
_MAX_NAME_CHARS = 80
_OPENING = "How things stand, unless a later [Now ...] says otherwise:"
_GIT_CHARS = 400
_KEPT_SESSIONS = 64
_KEPT_SECONDS = 3600  # no prompt cache lasts longer

Facts = dict[str, str]  # by their labels


@dataclass
class _Told:
    """What one session's requests have said."""

    first: Facts
    changed: dict[str, Facts] = field(default_factory=dict)  # by turn id
    used: float = 0.0


class Surroundings:
    """In memory alone: a daemon that has restarted begins each session's facts afresh."""

    def __init__(self, paths: Paths) -> None:
        self.paths = paths
        self.statuses = GitStatuses()
        self._sessions: dict[Hashable, _Told] = {}

    def told(self, session: Hashable, facts: Facts, afresh: bool) -> _Told:
        told = self._sessions.pop(session, None)
        if told is None or afresh or time.time() - told.used > _KEPT_SECONDS:
            told = _Told(facts)
        told.used, self._sessions[session] = time.time(), told
        if len(self._sessions) > _KEPT_SESSIONS:
            del self._sessions[next(iter(self._sessions))]
        return told


class View:
    """One turn's facts. They stay the same through its steps."""

    def __init__(self, surroundings: Surroundings, request: Ask, question: Message) -> None:
        self._surroundings, self._request, self._question = surroundings, request, question
        self._root = ""
        self._told: _Told | None = None
        self._facts: Facts = {}

    def begin(self, folder: str) -> None:
        """Git works while the history is read. Without this call, the model is told nothing."""
        if self._facts:
            return
        self._root = project_root(folder) or ""
        if self._root:
            self._surroundings.statuses.refresh(self._root)
        self._facts = {
            "Platform": f"{platform.system()} on {platform.machine()}",
            "Python environment": self._request.client.environment
            or _own_environment(folder)
            or "none active",
            "Approvals": approvals(self._request),
            "Background jobs": "; ".join(self._request.client.jobs) or "none",
        }

    @property
    def chars(self) -> int:
        """About what they add to a prompt, before git has answered."""
        return len("\n".join([_OPENING, *_lines(self._facts)])) + _GIT_CHARS if self._facts else 0

    async def describe(self, earlier: Sequence[Message]) -> tuple[str, list[Message], str]:
        """The end of the system prompt, the earlier messages as they were sent, and the question's preface."""
        if not self._facts:
            return "", list(earlier), ""
        if self._told is None:
            self._facts |= await self._git_facts()
            request = self._request
            session = request.address, self._question.get("session"), request.place.folder
            self._told = self._surroundings.told(
                session if request.history else None, self._facts, not earlier
            )
        told = self._told
        known, sent = dict(told.first), []
        for message in earlier:
            changed = told.changed.get(message.get("turn", ""), {}) if message["role"] == "user" else {}
            known |= changed
            sent.append(message | {"content": _preface(changed) + message["content"]} if changed else message)
        changed = {label: fact for label, fact in self._facts.items() if known.get(label) != fact}
        if changed or self._question["turn"] in told.changed:
            told.changed[self._question["turn"]] = changed
        return "\n".join([_OPENING, *_lines(told.first)]), sent, _preface(changed)

    async def _git_facts(self) -> Facts:
        root, statuses = self._root, self._surroundings.statuses
        if not root:
            return {"Git branch": "none, as this is no repository"}
        changes = await statuses.changes(root)
        if changes is None:
            files = "not known; run git status"
        else:
            hidden, folder = HiddenPaths(self._surroundings.paths, [root]), self._request.place.folder
            paths = [(state, os.path.join(root, name)) for state, name in changes[:_MAX_NAMED_FILES]]
            named = [
                f"{state} {_quoted(os.path.relpath(path, folder if folder.startswith(root) else root))}"
                for state, path in paths
                if not hidden.is_hidden(os.path.normpath(path))
            ]
            files = ", ".join([*named, *["and more"] * (len(changes) > len(named))]) or "none"
            files += " (as last seen; git status has the present)" * statuses.may_lag(root)
        branch = branch_of(root)
        return {
            "Git branch": _quoted(branch) if branch else "none (detached HEAD)",
            "Uncommitted files": files,
        }


def approvals(request: Ask) -> str:
    """What happens when the model calls a tool that acts."""
    permissions, settings = request.client.permissions, request.settings
    confined = request.client.has_sandbox or bool(permissions.docker_image)
    asked = (
        "the user approves each"
        if request.client.has_terminal
        else "refused, as there is no terminal to ask on"
    )
    commands = "run without a question" if permissions.consent else asked
    if confined and not permissions.consent:
        free = ["git status", "git diff", "git log", *settings.allowed_commands]
        commands += f"; these need no approval: {clip(', '.join(free), 600)}"
    if permissions.read_only:
        return "Read-only: edits, git writes, notes and MCP tools are refused. " + (
            f"Commands can write only to /tmp and have no network: {commands}."
            if confined
            else "So are commands, as there is no sandbox."
        )
    edits = "made without a question" if permissions.consent or permissions.accept_edits else asked
    git = "run without a question" if permissions.consent and permissions.allow_git else asked
    said = f"Edits: {edits}. Commands: {commands}. git_write: {git}."
    if not confined:
        return f"{said} There is no sandbox: commands have all the user's rights."
    if permissions.no_network or not settings.command_network:
        return f"{said} Commands have no network, and write only in the work folder and a /tmp of their own."
    outside = "refused" if permissions.require_confinement or permissions.docker_image else asked
    return f"{said} outside_sandbox: {outside}. Other commands write only in the work folder and a /tmp of their own."


def _own_environment(folder: str) -> str:
    """The project's, which commands use when none is active."""
    paths = (f"{folder}/{name}" for name in (".venv", "venv"))
    return next((path for path in paths if os.path.isfile(f"{path}/pyvenv.cfg")), "")


def _quoted(name: str) -> str:
    """A name can hold line breaks, and must not pass for words of ours."""
    name = well_formed(clip(name, _MAX_NAME_CHARS))
    return name if name.isprintable() and not set(name) & set(" ,[]") else repr(name)


def _lines(facts: Facts) -> list[str]:
    return [f"{label}: {well_formed(fact)}" for label, fact in facts.items()]


def _preface(changed: Facts) -> str:
    return "[Now {}]\n\n".format("\n".join(_lines(changed))) if changed else ""
