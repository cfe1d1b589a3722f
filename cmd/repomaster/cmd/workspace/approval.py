"""Who has to agree before an action, and what they are shown."""

import re

from repomaster.cmd.render.display import Display
from repomaster.cmd.workspace.outcome import Refusal

# Characters with which an action could look other than it is: controls, and marks that reorder or hide text.
_DECEPTIVE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def visible(text: str) -> str:
    """The text with each deceptive character spelt out as an escape."""
    return _DECEPTIVE.sub(lambda match: ascii(match[0])[1:-1], text)


class Gate:
    """The approvals of one kind of action during one turn."""

    def __init__(self, display: Display, *, granted: bool, hint: str) -> None:
        self._display = display
        self._granted = granted
        self._hint = hint  # for a user who has no terminal to answer on

    def require(self, title: str, detail: str, syntax: str) -> None:
        title, detail = visible(title).replace("\n", "\\n"), visible(detail)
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
