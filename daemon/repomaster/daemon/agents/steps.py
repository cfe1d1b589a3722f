"""A turn's events as the tool messages of a prompt, within the room that there is."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from repomaster.daemon.journal import Journal, progress
from repomaster.daemon.journal.events import Call, Finished, Noted, Planned, Replied, Summarized
from repomaster.daemon.journal.freshness import Stale
from repomaster.daemon.models.protocol import ChatMessage, Image, ToolCall
from repomaster.shared.messages import clip, well_formed

_MAX_OUTPUT_CHARS = 24_000
_MAX_COMMAND_OUTPUT_CHARS = 12_000
_TRIMMED_CHARS = 300
_DIGEST_LINE_CHARS = 160
_SUMMARY_DIGEST_CHARS = 1000

INTERRUPTED = (
    "Interrupted: this call began but its result is unknown, so it may have run in part or in full. "
    "Check what it did before you repeat it."
)
NOT_RUN = "Not run: the turn stopped before this call began."


@dataclass(frozen=True)
class _Output(ChatMessage):
    reference: str = ""  # for read_output
    digest: str = ""
    call: int = 0
    plan: str | None = None  # the one that the call set


@dataclass(frozen=True)
class _Plan(ChatMessage):
    pass


@dataclass(frozen=True)
class _Digest(ChatMessage):
    lines: tuple[str, ...] = ()


def size(messages: Iterable[ChatMessage]) -> int:
    return sum(len(m.content) + sum(len(call.arguments) for call in m.tool_calls) for m in messages)


def step_messages(journal: Journal, stale: Stale) -> list[ChatMessage]:
    """Every call is followed by a result, however its turn ended. A summary replaces the steps that it covers."""
    results, started = progress.results(journal), progress.started(journal)
    printed = progress.outputs(journal)
    plans = {planned.call: planned.text for planned in journal.of(Planned)}
    messages: list[ChatMessage] = []
    summary, seen = None, 0
    for event in journal.events:
        if isinstance(event, Summarized) and event.text:
            summary, seen = event, len(without_latest_step(messages))
        elif isinstance(event, Noted):
            messages.append(ChatMessage("user", well_formed(event.text)))
        elif isinstance(event, Replied):
            calls = tuple(ToolCall(call.id, call.name, call.arguments, call.echo) for call in event.calls)
            messages.append(ChatMessage("assistant", event.text, calls, echo=event.echo))
            for call in event.calls:
                why = INTERRUPTED if call.number in started else NOT_RUN
                so_far = f"{printed[call.number]}\n" if call.number in printed else ""
                result = results.get(call.number) or Finished(call.number, so_far + why, ok=False)
                output = _output(journal, call, result, stale.get((journal.turn, call.number), []))
                messages.append(replace(output, plan=plans[call.number]) if call.number in plans else output)
    return _summarized(messages, summary, seen) if summary else messages


def with_images(
    messages: Sequence[ChatMessage], images: Mapping[str, Image], shown: bool
) -> list[ChatMessage]:
    """The images that a step read follow its results, since not every format lets a result hold one."""
    found: list[ChatMessage] = []
    waiting: list[ChatMessage] = []
    for message in messages:
        if message.role != "tool":
            found, waiting = found + waiting, []
        found.append(message)
        if isinstance(message, _Output) and (image := images.get(message.reference)):
            text = f"[The image of step {message.digest}{'' if shown else ' was refused by the provider'}]"
            waiting.append(ChatMessage("user", text, images=(image,) if shown else ()))
    return found + waiting


def plan_note(plan: str) -> list[ChatMessage]:
    return [_Plan("user", f"[Your plan, as it stood at this point:]\n{well_formed(plan)}")] if plan else []


def shows_plan(messages: Iterable[ChatMessage], plan: str) -> bool:
    (note,) = plan_note(plan)
    return any(m == note or (isinstance(m, _Output) and m.plan == plan) for m in messages)


def first_call(messages: Iterable[ChatMessage]) -> int:
    """The number of the oldest call that they hold, or 0."""
    return next((message.call for message in messages if isinstance(message, _Output)), 0)


def without_latest_step(messages: Sequence[ChatMessage]) -> Sequence[ChatMessage]:
    return messages[: max(_step_starts(messages), default=0)]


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

    They are added one by one and trimmed only on overflow, so the result begins as it did a step ago. Then
    they are trimmed further than needed, so that the next steps leave the cached prefix alone.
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
    if result.output.endswith(INTERRUPTED):
        done = progress.interruption(call)
    elif not result.ok and not result.record:
        done += " (not done)"
    if changed:
        flag = f"[Out of date: {', '.join(changed)} changed after this step. Read it again before you rely on it.]"
        only_shows_it = "path" in progress.arguments_of(call) and not result.record
        text, done = flag if only_shows_it else f"{text}\n{flag}", f"{done} (changed since)"
    return _Output(
        "tool",
        well_formed(text),
        tool_call_id=call.id,
        reference=reference,
        digest=f"{reference} {done}",
        call=call.number,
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
    excess = size(trimmed) - room // 2
    latest = max(_step_starts(trimmed), default=0)
    for at, message in enumerate(trimmed):
        if excess > 0 and isinstance(message, _Output):
            least = room * 3 // 4 // len(trimmed[latest].tool_calls) if at > latest else 0
            length = max(_TRIMMED_CHARS, least, len(message.content) - excess)
            trimmed[at] = replace(message, content=_shorten(message.content, length, message.reference))
            excess -= len(message.content) - len(trimmed[at].content)
    return trimmed


def _drop_oldest(messages: list[ChatMessage], room: int) -> list[ChatMessage]:
    """When trimming outputs frees too little. What is left to save are the calls, such as files written."""
    starts = _step_starts(messages)
    if len(starts) < 2 or (size(messages) <= room and size(messages[: starts[-1]]) <= room * 2 // 3):
        return messages
    cut = next((at for at in starts[1:] if size(messages[at:]) <= room // 3), starts[-1])
    return [*_condensed(messages[:cut], room // 8), *messages[cut:]]


def _summarized(messages: list[ChatMessage], summary: Summarized, seen: int) -> list[ChatMessage]:
    """It was written from the first `seen` messages, and stands after them: it tells of the kept ones too."""
    later = (at for at in _step_starts(messages) if first_call(messages[at + 1 : at + 2]) > summary.last_call)
    cut = min(next(later, seen), seen)
    note = ChatMessage("user", f"[Your own summary of the work so far:]\n{well_formed(summary.text)}")
    return [*_condensed(messages[:cut], _SUMMARY_DIGEST_CHARS), *messages[cut:seen], note, *messages[seen:]]


def _condensed(messages: Sequence[ChatMessage], digest_chars: int) -> list[ChatMessage]:
    """What outlasts steps that are dropped: the words of the user, the plan, and a line for each call."""
    notes: list[ChatMessage] = []
    plan: list[ChatMessage] = []
    lines: list[str] = []
    for message in messages:
        if isinstance(message, _Output):
            lines.append(message.digest)
            plan = plan if message.plan is None else plan_note(message.plan)
        elif isinstance(message, _Digest):
            lines += message.lines
        elif isinstance(message, _Plan):
            plan = [message]
        elif message.role == "user":
            notes.append(message)
    return [*notes, _Digest("user", digest(lines, digest_chars), lines=tuple(lines)), *plan]


def _step_starts(messages: Sequence[ChatMessage]) -> list[int]:
    return [at for at, message in enumerate(messages) if message.tool_calls]
