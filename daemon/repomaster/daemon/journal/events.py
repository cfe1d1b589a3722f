"""What can happen in a turn. Its question and answer are the conversation's messages with the same turn id.

The names of these classes and fields are a stored format: add to them, and rename none.
"""

import json
from typing import Any, Literal

import msgspec

from repomaster.shared.messages import Message


class _Event(msgspec.Struct, frozen=True, tag=True, omit_defaults=True):
    pass


class Asked(_Event, frozen=True):
    """What came with the question beside its message, and applies to `resume` as well."""

    system: str = ""
    schema: dict[str, Any] | None = None


class Call(msgspec.Struct, frozen=True, omit_defaults=True):
    number: int  # from 1 within the turn; a provider's ids can repeat
    id: str
    name: str
    arguments: str
    echo: dict[str, Any] = {}
    redacted: bool = False  # `forget` changed its arguments, so it must not run


class Replied(_Event, frozen=True):
    """The model called tools. `echo` holds its provider's opaque blocks."""

    text: str
    calls: tuple[Call, ...]
    echo: dict[str, Any] = {}


class Decided(_Event, frozen=True):
    call: int
    verdict: str  # as in the protocol's Decision


class Started(_Event, frozen=True):
    """On disk before a call that can change anything runs."""

    call: int


class Finished(_Event, frozen=True):
    call: int
    output: str  # whole, whatever a prompt has room for
    ok: bool = True
    record: str = ""  # one line on what it did; empty when it only read
    quotes: tuple[str, ...] | None = (
        None  # of a look-up: the ids of the messages that the output has words of
    )


class CutOff(_Event, frozen=True):
    """What a command had printed when the user interrupted it. The call stays without a result."""

    call: int
    output: str


class SawFile(_Event, frozen=True):
    """A file's fingerprints around a call that read or wrote it."""

    call: int
    path: str
    before: str
    after: str
    added: tuple[str, ...] = ()  # the hashes of the lines that it gained


class Read(_Event, frozen=True):
    """The turn took in text from the user's machine, or from elsewhere."""

    origin: Literal["local", "remote"]


class Changed(_Event, frozen=True):
    """The work folder, and all that this attempt has done to it so far."""

    folder: str
    files: tuple[str, ...] = ()
    deleted: tuple[str, ...] = ()


class Browsed(_Event, frozen=True):
    """A search or a fetch went out."""

    failure: str = ""


class Offered(_Event, frozen=True):
    """URLs that a search or a page supplied, so the model cannot have made them up."""

    urls: tuple[str, ...]


class PageRead(_Event, frozen=True):
    number: int  # its citation number
    url: str
    title: str
    requested: str = ""  # before any redirect


class Noted(_Event, frozen=True):
    """Words for the model between steps."""

    text: str
    kind: Literal["typed", "rules", "undo", "limit", "control"] = "control"
    files: tuple[str, ...] = ()  # where rules came from


class Planned(_Event, frozen=True):
    call: int
    text: str  # the whole plan


class Summarized(_Event, frozen=True):
    """The model's summary, which stands in for a turn's steps up to a call, or a session up to a message."""

    text: str
    last_call: int = 0
    last_message: str = ""
    quotes: tuple[str, ...] = ()  # the ids of the messages that its prompt had words of


class Refused(_Event, frozen=True):
    """A provider refused a prompt, perhaps over this question."""

    model: str
    question: str  # its id
    left_out: Literal["nothing", "images", "turn"]  # of that model's later prompts


class Told(_Event, frozen=True):
    """Facts about the machine and the repository, by label: in the system prompt, and before the question."""

    first: dict[str, str]
    changed: dict[str, str] = {}


class Ended(_Event, frozen=True):
    """Ends one attempt. `resume` and `retry` go on after it."""

    status: str
    usage: dict[str, int] = {}
    at_limit: bool = False
    window: dict[str, int] = {}  # after a `/compact`


Event = (
    Asked
    | Replied
    | Decided
    | Started
    | Finished
    | CutOff
    | SawFile
    | Read
    | Changed
    | Browsed
    | Offered
    | PageRead
    | Noted
    | Planned
    | Summarized
    | Refused
    | Told
    | Ended
)


def to_record(event: Event) -> Message:
    """The store keeps dicts of strings, so an event is JSON under `content`."""
    return {"role": "event", "content": json.dumps(msgspec.to_builtins(event), ensure_ascii=False)}


def from_record(record: Message) -> Event | None:
    """None for an event that is damaged."""
    try:
        return from_json(json.loads(record["content"]))
    except (ValueError, RecursionError):
        return None


def from_json(value: object) -> Event:
    """Raises ValueError."""
    event: Event = msgspec.convert(value, Event)
    return event
