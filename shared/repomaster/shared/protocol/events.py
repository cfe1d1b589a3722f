"""From the daemon to the client. Every request ends with exactly one of Done, Failed and Retiring."""

from typing import Any, NamedTuple


class Text(NamedTuple):
    text: str


class Notice(NamedTuple):
    text: str


class Step(NamedTuple):
    """One quiet line of visible work, such as a file that was read."""

    text: str


class Progress(NamedTuple):
    label: str
    done: int = 0
    total: int = 0


class Tick(NamedTuple):
    """Sent while a request runs: failing to send it is how the daemon learns that the client has gone."""


class Working(NamedTuple):
    """Comes before a turn's first Approve or RunTool."""

    turn: str  # its id, which checkpoints are filed under
    place: dict[str, Any]  # the fields of a Place


class Approve(NamedTuple):
    """Answered by a Decision. The client shows the action, and asks unless it was granted beforehand."""

    call: str
    tool: str
    arguments: dict[str, Any]
    effect: (
        str  # the client describes `writes` and `runs` itself; `network`, `external` and `notes` have a title
    )
    title: str = ""
    detail: str = ""


class GoOn(NamedTuple):
    """Whether a task may pass its limit. Answered by a Decision, whose text is what the user said to do."""

    limit: str


class ReadTyped(NamedTuple):
    """Answered by a Typed."""


class RunTool(NamedTuple):
    """Answered by a ToolResult."""

    tool: str
    arguments: dict[str, Any]
    call: str = ""


class Done(NamedTuple):
    result: Any = None


class Failed(NamedTuple):
    message: str
    exit_code: int


class Retiring(NamedTuple):
    """The request was not started, because this daemon makes way for another. Send it again."""

    wait_for: int = 0  # a process that has to end first, as it holds the socket that systemd owns


EVENTS: dict[str, Any] = {
    event.__name__: event
    for event in (
        Text,
        Notice,
        Step,
        Progress,
        Tick,
        Working,
        Approve,
        GoOn,
        ReadTyped,
        RunTool,
        Done,
        Failed,
        Retiring,
    )
}
