"""From the daemon to the client. Every request ends with exactly one of Done, Failed and Retiring."""

from typing import Any, NamedTuple


class Text(NamedTuple):
    text: str


class Notice(NamedTuple):
    text: str


class Progress(NamedTuple):
    label: str
    done: int = 0
    total: int = 0


class Tick(NamedTuple):
    """Sent while a request runs: failing to send it is how the daemon learns that the client has gone."""


class RunTool(NamedTuple):
    """Answered by a ToolResult."""

    tool: str
    arguments: dict[str, Any]


class Done(NamedTuple):
    result: Any = None


class Failed(NamedTuple):
    message: str
    exit_code: int


class Retiring(NamedTuple):
    """The request was not started, because this daemon makes way for another. Send it again."""

    wait_for: int = 0  # a process that has to end first, as it holds the socket that systemd owns


EVENTS: dict[str, Any] = {
    event.__name__: event for event in (Text, Notice, Progress, Tick, RunTool, Done, Failed, Retiring)
}
