"""What the model is told of the machine, the repository and the approvals that apply.

The system prompt has them as the session first found them. What has changed since goes before a question and
stays there in later requests, so that prompt caches keep serving the start of the prompt.
"""

import os
import platform
from collections.abc import Sequence

from repomaster.daemon.journal.events import Told
from repomaster.daemon.tools import Task
from repomaster.shared.hidden import HiddenPaths
from repomaster.shared.messages import Message, clip, well_formed
from repomaster.shared.naming import project_root
from repomaster.shared.projects import branch_of
from repomaster.shared.protocol.turn import ClientState
from repomaster.shared.settings import Settings

_MAX_NAMED_FILES = 15
_MAX_NAME_CHARS = 80
_OPENING = "How things stand, unless a later [Now ...] says otherwise:"
_GIT_CHARS = 400

Facts = dict[str, str]  # by their labels


class Surroundings:
    """One turn's facts, which stay the same through its steps. Git works while the history is read."""

    def __init__(self, task: Task) -> None:
        self._task, self._root = task, project_root(task.folder) or ""
        if self._root:
            task.repositories.statuses.refresh(self._root)
        client = task.client_state
        self._first: Facts | None = None
        self._facts = {
            "Platform": f"{platform.system()} on {platform.machine()}",
            "Python environment": client.environment or _own_environment(task.folder) or "none active",
            "Approvals": _approvals(client, task.settings),
            "Background jobs": "; ".join(client.jobs) or "none",
        }

    @property
    def chars(self) -> int:
        """About what they add to a prompt, before git has answered."""
        return len("\n".join([_OPENING, *_lines(self._facts)])) + _GIT_CHARS

    async def describe(self, earlier: Sequence[Message]) -> tuple[str, list[Message], str]:
        """The system prompt's part, the earlier messages as they were sent, and the question's preface."""
        task, before = self._task, [self._told_with(message) for message in earlier]
        if self._first is None:
            self._facts |= await self._git_facts()
            latest = next(filter(None, reversed([*before, *task.journal.of(Told)])), None)
            self._first = latest.first if latest else self._facts
        known, sent = dict(self._first), []
        for message, told in zip(earlier, before, strict=True):
            changed = told.changed if told and told.first == self._first else {}
            known |= changed
            sent.append(message | {"content": _preface(changed) + message["content"]} if changed else message)
        now = Told(
            self._first, {label: fact for label, fact in self._facts.items() if known.get(label) != fact}
        )
        if [now] != task.journal.of(Told)[-1:]:
            task.journal.record(now)
        task.journals.recalled.keep_facts(task.journal.turn, task.journal.of(Told)[-1])
        return "\n".join([_OPENING, *_lines(now.first)]), sent, _preface(now.changed)

    def _told_with(self, message: Message) -> Told | None:
        """A task's journal has it. A plain question leaves no journal, so only this daemon remembers."""
        turn = message.get("turn", "") if message["role"] == "user" else ""
        journal = self._task.earlier_journals.get(turn)
        stored = journal.of(Told) if journal else []
        return stored[-1] if stored else self._task.journals.recalled.facts.get(turn)

    async def _git_facts(self) -> Facts:
        root, statuses = self._root, self._task.repositories.statuses
        if not root:
            return {"Git branch": "none, as this is no repository"}
        changes = await statuses.changes(root)
        if changes is None:
            files = "not known; run git status"
        else:
            hidden, folder = HiddenPaths(self._task.paths, [root]), self._task.folder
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


def _approvals(client: ClientState, settings: Settings) -> str:
    """What happens when the model calls a tool that acts."""
    permissions = client.permissions
    confined = client.has_sandbox or bool(permissions.docker_image)
    granted = {
        "edits": permissions.consent or permissions.accept_edits,
        "commands": permissions.consent,
        "git_write": permissions.consent and permissions.allow_git,
    }
    if permissions.read_only:
        granted = {"commands": permissions.consent} if confined else {}
        limits = "Read-only: edits, git writes, notes and MCP tools are refused. " + (
            "Commands can write only to /tmp and have no network."
            if confined
            else "So are commands, as there is no sandbox."
        )
    elif not confined:
        limits = "There is no sandbox: commands have all the user's rights."
    else:
        limits = "Commands write only in the work folder and a /tmp of their own."
        if permissions.no_network or not settings.command_network:
            limits += " They have no network, and outside_sandbox is refused."
        elif permissions.require_confinement or permissions.docker_image:
            limits += " outside_sandbox is refused."
        else:
            granted["outside_sandbox"] = False
    free = [action for action, is_granted in granted.items() if is_granted]
    asked = [action for action in granted if action not in free]
    if confined and not permissions.consent:
        free += "git status", "git diff", "git log", *settings.allowed_commands
        asked[asked.index("commands")] = "other commands"
    verdict = (
        "The user approves each" if client.has_terminal else "Refused, as there is no terminal to ask on"
    )
    groups = {"No approval needed": free, verdict: asked}
    return " ".join(
        [*(f"{label}: {clip(', '.join(group), 600)}." for label, group in groups.items() if group), limits]
    )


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
