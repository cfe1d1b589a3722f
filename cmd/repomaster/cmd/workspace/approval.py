"""Who has to agree before an action, and what they are shown."""

from collections.abc import Callable
from typing import NamedTuple

from repomaster.cmd.render.display import Display
from repomaster.cmd.workspace.outcome import Outcome
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.paths import Paths
from repomaster.shared.protocol.turn import Decision, Permissions

_ALLOWED = Decision("allowed")
# For each kind of action: what it is called, and what a user without a terminal can do to allow it.
_KINDS = {
    "work": ("a command or edit", "Pass --yes to allow them."),
    "git": ("a command that writes to .git", "Pass --yes --allow-git to allow it."),
    "network": ("a fetch", "Put the URL in your question."),
    "external": (
        "a call of an MCP tool",
        "Pass --yes, or name it under its server's `allow` in config.toml.",
    ),
    "notes": ("a note", "Add it with `repomaster memory add`."),
}


class Request(NamedTuple):
    kind: str  # a key of _KINDS; an approval for the turn covers its own kind alone
    title: str
    detail: str
    syntax: str = "text"
    command: str = ""  # set when the user's rules may cover it


class Action(NamedTuple):
    """A checked tool call. What is carried out is exactly what was shown."""

    request: Request | None  # None when it changes nothing
    carry_out: Callable[[], Outcome]


class Approvals:
    """What the user has agreed to during one turn."""

    def __init__(
        self, display: Display, paths: Paths, permissions: Permissions, rules: tuple[str, ...]
    ) -> None:
        self._display = display
        self._paths = paths
        self._rules = list(rules)
        self._granted = {"work"} if permissions.consent else set()
        if permissions.consent and not permissions.require_confinement:  # nothing confines an MCP server
            self._granted.add("external")
        if permissions.consent and permissions.allow_git:
            self._granted.add("git")
        self._explained: set[str] = set()

    def decide(self, request: Request) -> Decision:
        covered, rule = (True, "") if request.kind in self._granted else self._check_rules(request.command)
        if covered:
            self._display.show(request.title, request.detail, request.syntax)
            return _ALLOWED
        answer = self._display.approve(request.title, request.detail, request.syntax, rule)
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
        if answer.kind == "turn":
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

    def _unattended(self, kind: str) -> Decision:
        action, remedy = _KINDS[kind]
        if kind not in self._explained:
            self._explained.add(kind)
            self._display.notice(f"Refused {action}: there is no terminal to ask on. {remedy}")
        return Decision(
            "unattended",
            f"Refused: {action} needs the user's approval and there is no terminal to ask on. Others of its "
            f"kind will be refused too. Say what you would do, and tell the user: {remedy}",
        )
