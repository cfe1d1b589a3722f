"""Who has to agree before an action, and what they are shown."""

from collections.abc import Callable
from typing import NamedTuple

from repomaster.cmd.render.display import Display
from repomaster.cmd.workspace.outcome import Outcome
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.paths import Paths
from repomaster.shared.protocol.turn import Decision, Permissions

_ALLOWED = Decision("allowed")


class _Kind(NamedTuple):
    name: str
    group: str  # what the answer "all" allows; empty where each one is asked about
    remedy: str  # for a user without a terminal
    changes: bool = True
    doubt: str = ""  # why read-only refuses it, where that is not plain


_KINDS = {
    "edit": _Kind("an edit", "edits", "Pass --accept-edits or --yes to allow edits."),
    "command": _Kind("a command", "commands", "Pass --yes to allow commands."),
    "read-only command": _Kind("a command", "commands", "Pass --yes to allow commands.", changes=False),
    "git": _Kind("a command that writes to .git", "git writes", "Pass --yes --allow-git to allow it."),
    "outside": _Kind("a command outside the sandbox", "", "No option allows it: run it yourself."),
    "clone": _Kind("a clone", "clones", "Pass --yes, or name the repository with --repo."),
    "network": _Kind("a fetch", "fetches", "Put the URL in your question.", changes=False),
    "external": _Kind(
        "a call of an MCP tool",
        "MCP calls",
        "Pass --yes, or name it under its server's `allow` in config.toml.",
        doubt="nothing confines an MCP server, whatever it says of its tools",
    ),
    "notes": _Kind("a note", "notes", "Add it with `repomaster memory add`."),
}


class ApprovalRequest(NamedTuple):
    kind: str  # a key of _KINDS; an approval for the turn covers its own kind alone
    title: str
    detail: str
    syntax: str = "text"
    command: str = ""  # set when the user's rules may cover it
    unconfined: str = ""  # why nothing can keep this command from writing


class Action(NamedTuple):
    """A checked tool call. What is carried out is exactly what was shown."""

    request: ApprovalRequest | None  # None when it changes nothing
    carry_out: Callable[[], Outcome]


def _granted_by(permissions: Permissions) -> set[str]:
    granted = {"edit"} if permissions.accept_edits else set()
    if permissions.consent:
        granted |= {"edit", "command", "read-only command", "clone"}
        if not permissions.require_confinement:  # nothing confines an MCP server
            granted.add("external")
        if permissions.allow_git:
            granted.add("git")
    return granted


class Approvals:
    """What the user has agreed to during one turn."""

    def __init__(
        self, display: Display, paths: Paths, permissions: Permissions, rules: tuple[str, ...]
    ) -> None:
        self._display = display
        self._paths = paths
        self._rules = list(rules)
        self._read_only = permissions.read_only
        self._granted = _granted_by(permissions)
        self._explained: set[str] = set()

    def decide(self, request: ApprovalRequest) -> Decision:
        kind = _KINDS[request.kind]
        if self._read_only and kind.changes:
            reason = ", and ".join(filter(None, ("this turn is read-only", request.unconfined or kind.doubt)))
            self._explain(request.kind, refusal := f"Refused {kind.name}: {reason}.")
            return Decision("read-only", f"{refusal} The user chose that. Say what you would do instead.")
        covered, rule = (True, "") if request.kind in self._granted else self._check_rules(request.command)
        if covered:
            self._display.show(request.title, request.detail, request.syntax)
            return _ALLOWED
        answer = self._display.approve(request.title, request.detail, request.syntax, rule, kind.group)
        if answer.kind == "unattended":
            return self._unattended(request.kind)
        if answer.kind == "no" and answer.instead:
            return Decision(
                "refused", f"The user refused this action and said to do this instead:\n{answer.instead}"
            )
        if answer.kind == "no":
            return Decision(
                "refused", "The user refused this action. Do not try it another way; say what is left undone."
            )
        if answer.kind == "turn" and kind.group:
            self._granted.add(request.kind)
        elif answer.kind == "always" and rule:
            self._remember(rule)
        return _ALLOWED

    def _check_rules(self, command: str) -> tuple[bool, str]:
        """Whether the rules cover a command, and if not, which further rule would."""
        if not command:
            return False, ""
        from repomaster.cmd.workspace.commands import rules  # loads a shell grammar

        return rules.allows(self._rules, command), rules.suggest(self._rules, command)

    def _remember(self, rule: str) -> None:
        from repomaster.cmd.workspace.commands.saving import save_rule  # loads a TOML editor

        self._rules.append(rule)
        try:
            save_rule(self._paths, rule)
        except RepoMasterError as error:
            self._display.notice(f"{error} The rule holds for this turn only.")
        else:
            self._display.notice(f"Added `{rule}` to [permissions] allow in {self._paths.config_file}.")

    def _explain(self, kind: str, refusal: str) -> None:
        if kind not in self._explained:
            self._explained.add(kind)
            self._display.notice(refusal)

    def _unattended(self, kind: str) -> Decision:
        action, remedy = _KINDS[kind].name, _KINDS[kind].remedy
        self._explain(kind, f"Refused {action}: there is no terminal to ask on. {remedy}")
        return Decision(
            "unattended",
            f"Refused: {action} needs the user's approval and there is no terminal to ask on. Others of its "
            f"kind will be refused too. Say what you would do, and tell the user: {remedy}",
        )
