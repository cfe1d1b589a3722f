"""Requests about the steps of a conversation's turns."""

from typing import NamedTuple

from repomaster.shared.naming import Address
from repomaster.shared.protocol.turn import Ask, ToolResult


class ShowSteps(NamedTuple):
    """By turn id, each call as {"tool", "arguments", "status", "output"}."""

    address: Address
    turns: tuple[str, ...]


class ListTurns(NamedTuple):
    """The ids of a session's turns, or else of the sessions in which a terminal has asked. Or None."""

    address: Address
    session: str = ""
    terminal: str = ""


class Rescue(NamedTuple):
    """What a client had shown and done when its daemon died. The result is the turn's Answer."""

    ask: Ask
    turn: str
    cause: str
    text: str
    call: str  # the last one that the client carried out, if any
    result: ToolResult


class Undone(NamedTuple):
    """Tells the model, at its next turn, that the user took a turn's changes back."""

    address: Address
    turn: str
    restored: tuple[str, ...]
    kept: tuple[str, ...] = ()  # left as they are
    redo: bool = False  # the user brought the changes back again


class UserCommand(NamedTuple):
    """A command that the user ran in `chat`. It joins the conversation with its output."""

    address: Address
    command: str
    output: str
    status: int
    session: str = ""  # the conversation's latest, if empty
