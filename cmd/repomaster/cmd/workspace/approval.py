"""Who has to agree before an action, and what they are shown."""

from repomaster.cmd.render.display import Display
from repomaster.cmd.workspace.outcome import Refusal


class Gate:
    """The approvals of one kind of action during one turn."""

    def __init__(self, display: Display, *, granted: bool, hint: str) -> None:
        self._display = display
        self._granted = granted
        self._hint = hint  # for a user who has no terminal to answer on

    def require(self, title: str, detail: str, syntax: str) -> None:
        if self._granted:
            self._display.show(title, detail, syntax)
            return
        answer = self._display.approve(title, detail, syntax)
        if answer == "no":
            raise Refusal("The user refused this action. Do not try it another way; say what is left undone.")
        if answer == "unattended":
            if self._hint:
                self._display.notice(self._hint)
                self._hint = ""
            raise Refusal(
                "Refused: this needs the user's approval and there is no terminal to ask on. Other commands "
                "and edits will be refused too, unless the user runs again with --yes. Say what you would do."
            )
        self._granted = answer == "turn"
