"""Requests about the steps of a conversation's turns."""

from typing import NamedTuple

from repomaster.shared.naming import Address


class Undone(NamedTuple):
    """Tells the model, at its next turn, that the user took a turn's changes back."""

    address: Address
    turn: str
    restored: tuple[str, ...]
    kept: tuple[str, ...] = ()  # left as they are


class UserCommand(NamedTuple):
    """A command that the user ran in `chat`. It joins the conversation with its output."""

    address: Address
    command: str
    output: str
    status: int
