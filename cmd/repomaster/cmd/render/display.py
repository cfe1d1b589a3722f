"""The seam between a running request and the screen."""

from typing import Literal, Protocol

from repomaster.shared.report import Reporter

Approval = Literal["once", "turn", "no", "unattended"]


class Display(Reporter, Protocol):
    def text(self, chunk: str) -> None:
        """More of the answer."""

    def approve(self, title: str, detail: str, syntax: str) -> Approval:
        """Show an action, with `detail` highlighted as `syntax` (bash, diff or text), and ask about it.

        Without a terminal to ask on, nothing is shown and the result is `unattended`.
        """

    def show(self, title: str, detail: str, syntax: str) -> None:
        """Show an action that needs no question, as under --yes."""

    def close(self) -> None:
        """Finish the answer and give the terminal back."""
