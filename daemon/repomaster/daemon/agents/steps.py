"""A turn's events as the tool messages of a prompt, within the room that there is."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from repomaster.daemon.journal import Journal, progress
from repomaster.daemon.journal.events import Call, Finished, Noted, Replied
from repomaster.daemon.journal.freshness import Stale
from repomaster.daemon.models.protocol import ChatMessage, ToolCall
from repomaster.shared.messages import clip, well_formed

_MAX_OUTPUT_CHARS = 24_000
_MAX_COMMAND_OUTPUT_CHARS = 12_000
_TRIMMED_CHARS = 300
_DIGEST_LINE_CHARS = 160

INTERRUPTED = (
    "Interrupted: this call began but its result is unknown, so it may have run in part or in full. "
    "Check what it did before you repeat it."
)
NOT_RUN = "Not run: the turn stopped before this call began."


@dataclass(frozen=True)
class _Output(ChatMessage):
    reference: str = ""  # for read_output
    digest: str = ""


@dataclass(frozen=True)
class _Digest(ChatMessage):
    lines: tuple[str, ...] = ()


def size(messages: Iterable[ChatMessage]) -> int:
    return sum(len(m.content) + sum(len(call.arguments) for call in m.tool_calls) for m in messages)


def step_messages(journal: Journal, stale: Stale) -> list[ChatMessage]:
    """Every call is followed by a result, however its turn ended."""
    results, started = progress.results(journal), progress.started(journal)
    messages: list[ChatMessage] = []
    for event in journal.events:
        if isinstance(event, Noted):
            messages.append(ChatMessage("user", well_formed(event.text)))
        elif isinstance(event, Replied):
            calls = tuple(ToolCall(call.id, call.name, call.arguments, call.echo) for call in event.calls)
            messages.append(ChatMessage("assistant", event.text, calls, echo=event.echo))
            for call in event.calls:
                unfinished = Finished(
                    call.number, INTERRUPTED if call.number in started else NOT_RUN, ok=False
                )
                changed = stale.get((journal.turn, call.number), [])
                messages.append(_output(journal, call, results.get(call.number, unfinished), changed))
    return messages


def digest_lines(messages: Iterable[ChatMessage]) -> list[str]:
    return [message.digest for message in messages if isinstance(message, _Output)]


def digest(lines: Sequence[str], chars: int) -> str:
    """The latest lines that fit. Nothing where there is no room for one."""
    kept: list[str] = []
    for line in reversed(lines):
        line = clip(" ".join(line.split()), _DIGEST_LINE_CHARS)
        if sum(map(len, kept)) + 2 * len(kept) + len(line) + 60 > chars:
            break
        kept.insert(0, line)
    more = [f"{len(lines) - len(kept)} earlier steps"] if len(kept) < len(lines) else []
    return f"[Steps already taken: {'; '.join([*more, *kept])}]" if kept else ""


def fit(messages: Sequence[ChatMessage], room: int) -> list[ChatMessage]:
    """The steps within `room`, as far as that can be done.

    They are added one by one and trimmed only on overflow, so the result begins as it did a step ago.
    """
    kept: list[ChatMessage] = []
    chars = 0
    for at, message in enumerate(messages):
        kept.append(message)
        chars += size([message])
        step_is_whole = at + 1 == len(messages) or messages[at + 1].role != "tool"
        if step_is_whole and chars > room:
            kept = _drop_oldest(_trim_outputs(kept, room), room)
            chars = size(kept)
    return kept


def _output(journal: Journal, call: Call, result: Finished, changed: Sequence[str]) -> _Output:
    reference = progress.reference(journal, call.number)
    text = _shorten(
        result.output, _MAX_COMMAND_OUTPUT_CHARS if result.record else _MAX_OUTPUT_CHARS, reference
    )
    done = result.record or progress.describe(call)
    if result.output == INTERRUPTED:
        done = progress.interruption(call)
    elif not result.ok and not result.record:
        done += " (not done)"
    if changed:
        flag = f"[Out of date: {', '.join(changed)} changed after this step. Read it again before you rely on it.]"
        only_shows_it = "path" in progress.arguments_of(call) and not result.record
        text, done = flag if only_shows_it else f"{text}\n{flag}", f"{done} (changed since)"
    return _Output(
        "tool", well_formed(text), tool_call_id=call.id, reference=reference, digest=f"{reference} {done}"
    )


def _shorten(text: str, length: int, reference: str) -> str:
    """The head, and more of the tail, which is where a command says what went wrong."""
    if len(text) <= length:
        return text
    mark = f'\n[... trimmed; read_output(step="{reference}") has all of it ...]\n'
    third = max(length - len(mark), 3) // 3
    return f"{text[:third]}{mark}{text[-2 * third :]}"


def _trim_outputs(messages: list[ChatMessage], room: int) -> list[ChatMessage]:
    """The oldest first. The latest step, which the model has yet to see, may keep most of the room."""
    trimmed = list(messages)
    # Further than needed, so that the next steps leave the cached prefix alone.
    excess = size(trimmed) - room * 2 // 3
    latest = max((at for at, message in enumerate(trimmed) if message.tool_calls), default=0)
    for at, message in enumerate(trimmed):
        if excess > 0 and isinstance(message, _Output):
            least = room * 3 // 4 // len(trimmed[latest].tool_calls) if at > latest else 0
            length = max(_TRIMMED_CHARS, least, len(message.content) - excess)
            trimmed[at] = replace(message, content=_shorten(message.content, length, message.reference))
            excess -= len(message.content) - len(trimmed[at].content)
    return trimmed


def _drop_oldest(messages: list[ChatMessage], room: int) -> list[ChatMessage]:
    """What is left to save are the calls themselves, such as whole files that were written."""
    starts = [at for at, message in enumerate(messages) if message.tool_calls][1:]
    if size(messages) <= room or not starts:
        return messages
    cut = next((at for at in starts if size(messages[at:]) <= room * 2 // 3), starts[-1])
    dropped = messages[:cut]
    lines = (*(line for m in dropped if isinstance(m, _Digest) for line in m.lines), *digest_lines(dropped))
    notes = [message for message in dropped if message.role == "user" and not isinstance(message, _Digest)]
    return [*notes, _Digest("user", digest(lines, room // 8), lines=lines), *messages[cut:]]
