"""The seam between a running request and the screen."""

from typing import Literal, NamedTuple, Protocol

from repomaster.shared.report import Reporter

ApprovalKind = Literal["once", "turn", "always", "no", "unattended"]


class Approval(NamedTuple):
    kind: ApprovalKind
    instead: str = ""  # with `no`, what the user typed to do instead


class Display(Reporter, Protocol):
    def text(self, chunk: str) -> None:
        """More of the answer."""

    def step(self, line: str) -> None:
        """One quiet line of visible work. Only a terminal gets it."""

    def output(self, chunk: str) -> None:
        """More of what a running command prints, cut anywhere. It ends at the next thing that is shown."""

    def approve(self, title: str, detail: str, syntax: str, always: str = "", group: str = "") -> Approval:
        """Show an action, with `detail` highlighted as `syntax` (bash, diff or text), and ask about it.

        `always` names the rule that "always" would save, and `group` the actions that "all" would allow, such
        as "edits". Without one, that answer is not offered.
        Without a terminal to ask on, nothing is shown and the result is `unattended`.
        """

    def show(self, title: str, detail: str, syntax: str) -> None:
        """Show an action that needs no question, as under --yes."""

    def close(self) -> None:
        """Finish the answer and give the terminal back."""


class TypeAhead(Protocol):
    """What the user types in a chat while a turn runs."""

    def pending(self) -> list[str]:
        """The lines that wait for the next step, and last the unfinished one, which may be empty."""

    def finish_line(self, rest: str) -> None:
        """End the unfinished line with what was read elsewhere."""

    def pause(self) -> None:
        """Take the keys typed so far, and leave the terminal to another reader until `resume`."""

    def resume(self) -> None:
        """Take the keys again."""
