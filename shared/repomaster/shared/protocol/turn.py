"""The request for one turn, and what the client may send while it runs."""

from typing import Any, NamedTuple, TypedDict

from repomaster.shared.naming import Address
from repomaster.shared.settings import Settings


class Place(NamedTuple):
    """Where the user is and what they pointed at."""

    folder: str  # the work folder
    cwd: str
    repository: str = ""  # as it is stored with the question; empty when none was named or implied
    inputs: tuple[str, ...] = ()
    attached: bool = False  # the question holds the text of a file or of stdin
    output: str = ""  # a further folder that the task may write its results to
    implied: bool = False  # no repository was named, so a follow-up stays in the conversation's


class Attachment(NamedTuple):
    """An image that goes with the question."""

    name: str
    media_type: str
    data: str  # base64


class Permissions(NamedTuple):
    """What the user granted for this turn beforehand. The client enforces it."""

    consent: bool = False  # --yes
    allow_git: bool = False
    no_network: bool = False
    require_confinement: bool = False
    docker_image: str | None = None
    accept_edits: bool = False
    read_only: bool = False  # it beats all that the others grant


class ClientState(NamedTuple):
    """What the model is told, and only the client knows."""

    permissions: Permissions = Permissions()
    has_terminal: bool = False
    has_sandbox: bool = False
    environment: str = ""  # the active Python environment
    jobs: tuple[str, ...] = ()  # the background commands that a chat has running
    terminal: str = ""  # see `terminals`; the model is not told


class Ask(NamedTuple):
    address: Address
    question: str
    settings: Settings
    place: Place
    history: bool = True
    dry_run: bool = False
    retry: bool = False  # ask the conversation's last question again; `question` is left empty
    resume: bool = False  # go on with the unfinished turn, from its last step
    new_topic: bool = False
    recall: str = "all"  # or project, conversation, or name: this conversation's name in every mode
    images: tuple[Attachment, ...] = ()
    schema: dict[str, Any] | None = None  # a JSON Schema for the answer
    steerable: bool = False  # between steps, the daemon asks for what the user has typed
    compact: bool = False  # summarise the session instead of answering; `question` may say what to keep
    session: str = ""  # a whole id, which may be new; if empty, the terminal's last here, or else the latest
    client: ClientState = ClientState()


class Answer(TypedDict):
    """The result of an Ask, and the output of `ask --json`."""

    answer: str
    status: str  # complete, incomplete, interrupted or failed
    error: str | None
    mode: str
    conversation: str | None
    model: str
    sources: list[dict[str, Any]]
    usage: dict[str, int]
    files: list[str]  # made or changed
    deleted: list[str]
    recalled: list[dict[str, Any]]
    refused: list[dict[str, Any]]  # calls that were not approved
    session: str | None
    session_usage: dict[str, int]  # as `usage`, over all the session's turns
    window: dict[str, int]  # the tokens `used` by the last request and its reply, and the `size` or 0


def unanswered(ask: Ask, error: str | None, text: str = "") -> Answer:
    """The result of a turn that broke off after this text."""
    return Answer(
        answer=text.strip(),
        status="incomplete" if text.strip() else "failed",
        error=error,
        mode=ask.address.mode,
        conversation=ask.address.name if ask.history else None,
        model=ask.settings.model.label,
        sources=[],
        usage={"input_tokens": 0, "output_tokens": 0, "cached_tokens": 0},
        files=[],
        deleted=[],
        recalled=[],
        refused=[],
        session=None,
        session_usage={"input_tokens": 0, "output_tokens": 0, "cached_tokens": 0},
        window={"used": 0, "size": 0},
    )


class ToolResult(NamedTuple):
    text: str
    ok: bool
    record: str = ""
    folder: str = ""  # the work folder from now on
    files: tuple[str, ...] = ()  # made or changed so far in this turn
    error: bool = False  # the call was not carried out, and `text` says why
    deleted: tuple[str, ...] = ()  # so far in this turn
    image: str = ""  # base64, for the model to look at


class Decision(NamedTuple):
    """The reply to Approve and GoOn."""

    verdict: str  # allowed, refused, unattended (no terminal to ask on), read-only or invalid
    text: str = ""  # what the model reads in place of a result, such as what to do instead


class Typed(NamedTuple):
    """The reply to ReadTyped."""

    text: str


class Cancel(NamedTuple):
    """Stops any request."""

    output: str = ""  # what the command that was running had printed
