"""Takes a forgotten phrase out of an event."""

import contextlib
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from repomaster.daemon.journal.events import (
    Asked,
    Browsed,
    Call,
    Changed,
    CutOff,
    Event,
    Finished,
    Noted,
    Offered,
    PageRead,
    Planned,
    Replied,
    SawFile,
    Summarized,
    Told,
)
from repomaster.shared.phrase import Phrase

_TEXT_FIELDS: dict[type, tuple[str, ...]] = {
    Asked: ("system", "schema"),
    Replied: ("text",),
    Finished: ("output", "record"),
    CutOff: ("output",),
    Planned: ("text",),
    Summarized: ("text",),
    SawFile: ("path",),
    Told: ("first", "changed"),
    Changed: ("folder", "files", "deleted"),
    Browsed: ("failure",),
    Offered: ("urls",),
    PageRead: ("url", "title", "requested"),
    Noted: ("text", "files"),
}
_INCOMPLETE = "\n[The user erased part of this. Read a file again before you rewrite it.]"


def redacted(event: Event, phrase: Phrase) -> Event:
    fields = {name: _redact(getattr(event, name), phrase) for name in _TEXT_FIELDS.get(type(event), ())}
    if isinstance(event, Finished) and fields["output"] != event.output:
        fields["output"] = phrase.redact(fields["output"].removesuffix(_INCOMPLETE) + _INCOMPLETE)
    if isinstance(event, Replied):
        fields["calls"] = tuple(_redact_call(call, phrase) for call in event.calls)
        if _redact(event.echo, phrase) != event.echo:
            fields["echo"] = {}
    return replace(event, **fields)


def redacted_events(events: Sequence[Event], phrase: Phrase) -> list[Event]:
    clean = [redacted(event, phrase) for event in events]
    return clean if clean == list(events) else [_without_rewording(event) for event in clean]


def texts_of(events: Iterable[Event]) -> Iterator[str]:
    """All that `redacted` looks at, without JSON's escapes."""
    for event in events:
        yield from _strings([getattr(event, name) for name in _TEXT_FIELDS.get(type(event), ())])
        for call in event.calls if isinstance(event, Replied) else ():
            yield call.arguments
            with contextlib.suppress(ValueError, RecursionError):
                yield from _strings(json.loads(call.arguments, strict=False))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _strings(item)


def _without_rewording(event: Event) -> Event:
    """A summary or encrypted reasoning can hold a phrase in another form, so both go from a turn that held it."""
    if isinstance(event, Summarized):
        return replace(event, text="")
    if not isinstance(event, Replied):
        return event
    return replace(event, echo={}, calls=tuple(replace(call, echo={}) for call in event.calls))


def _redact_call(call: Call, phrase: Phrase) -> Call:
    # As JSON, a phrase with a quote or an accent is spelled with escapes.
    try:
        given = json.loads(call.arguments, strict=False)
        clean = _redact(given, phrase)
        arguments = call.arguments if clean == given else json.dumps(clean, ensure_ascii=False)
    except (ValueError, RecursionError):
        arguments = call.arguments
    arguments = phrase.redact(arguments)
    return call if arguments == call.arguments else replace(call, arguments=arguments, echo={}, redacted=True)


def _redact(value: Any, phrase: Phrase) -> Any:
    if isinstance(value, str):
        return phrase.redact(value)
    if isinstance(value, dict):
        return {phrase.redact(key): _redact(item, phrase) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_redact(item, phrase) for item in value)
    return value
