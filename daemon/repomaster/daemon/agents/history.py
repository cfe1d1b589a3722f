"""The recent turns of a prompt: the latest tasks with their steps, and older ones with a digest."""

import asyncio
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from repomaster.daemon.agents import steps
from repomaster.daemon.journal import Journal
from repomaster.daemon.journal.events import Noted, SawFile
from repomaster.daemon.journal.freshness import Stale, stale_calls
from repomaster.daemon.models.protocol import ChatMessage, Image
from repomaster.daemon.tools import Task
from repomaster.shared.exchange import images_of
from repomaster.shared.messages import Message, clip, with_history

# Stands between a question that got no answer and the next one, which a model would take for one question.
NO_ANSWER = "(no answer)"
_MAX_GAPS = 3  # more than this is a history of notes rather than of failures

_FOLLOW_UP_TURNS = 3  # a task that lies further back than this is no longer being worked on
_FOLLOW_UP_AGE = timedelta(days=7)
_DIGEST_CHARS = 800  # for each turn
_REJOINED_CHARS = 1500  # of each message between the last task and the recent turns
_MAX_EARLIER_IMAGES = 8


@dataclass
class _EarlierTurn:
    question: Message | None  # the recent turns can begin with an answer
    answers: list[Message] = field(default_factory=list)
    question_as_sent: str = ""  # while its steps were taken
    steps: list[ChatMessage] = field(default_factory=list)
    notes: list[ChatMessage] = field(default_factory=list)  # made after it had ended


def with_pointers(question: Message) -> str:
    """A question, followed by the paths that came with it."""
    pointers = [f"Input: {path}" for path in question.get("inputs", "").splitlines()]
    pointers += [f"Write the results to: {question['output']}"] if "output" in question else []
    return "\n".join([question["content"], "", *pointers]).strip()


def follow_up_range(earlier: Sequence[Message]) -> Sequence[Message]:
    """The last few turns."""
    start, questions = len(earlier), 0
    while start > max(len(earlier) - 4 * _FOLLOW_UP_TURNS, 0) and questions < _FOLLOW_UP_TURNS:
        start -= 1
        questions += earlier[start]["role"] == "user"
    return earlier[start:]


def since(messages: list[Message], last_covered: str) -> list[Message]:
    """Those after the message with this id; all, if it is not among them."""
    return next(
        (messages[at + 1 :] for at, m in enumerate(messages) if m.get("id") == last_covered), messages
    )


def with_last_task(
    recent: list[Message], earlier: Sequence[Message], journals: Mapping[str, Journal]
) -> list[Message]:
    """The recent turns, from further back if a long answer has pushed out the task that is being worked on."""
    candidates = follow_up_range(earlier)
    starts = [at for at, m in enumerate(candidates) if m["role"] == "user" and m.get("turn") in journals]
    missing = candidates[starts[-1] : max(len(candidates) - len(recent), 0)] if starts and recent else []
    return [
        *(message | {"content": clip(message["content"], _REJOINED_CHARS)} for message in missing),
        *recent,
    ]


def unanswered(messages: Sequence[Message]) -> list[int]:
    """The places of the questions that no answer follows."""
    roles = [*(message["role"] for message in messages), "user"]
    gaps = [at for at in range(len(messages)) if roles[at] == roles[at + 1] == "user"]
    return gaps if len(gaps) <= _MAX_GAPS else [at for at in gaps if at == len(messages) - 1]


async def find_stale(task: Task) -> Stale:
    journals = task.all_journals
    if not any(journal.of(SawFile) for journal in journals):
        return {}
    return await asyncio.to_thread(stale_calls, journals, task.folder)


async def load_images(task: Task, question: Message) -> tuple[Image, ...]:
    found = [(kind, await task.journals.read_image(task.address, name)) for name, kind in images_of(question)]
    return tuple(Image(kind, data) for kind, data in found if data)


async def recent_messages(
    task: Task, stale: Stale, recalled: Mapping[str, str], steps_chars: int, native: bool
) -> list[ChatMessage]:
    """`task.earlier`, with at most `steps_chars` of steps and digests. Only `native` sends tool messages.

    `recalled` has, by turn id, the passages that a task's question was sent with.
    """
    turns = _group(
        task.earlier,
        {turn: task.readable(each) for turn, each in task.earlier_journals.items()},
        stale,
        recalled,
    )
    digest_room = steps_chars // 8 if native else steps_chars
    carried = _carried(turns, steps_chars - digest_room) if native else {}
    gaps = [task.earlier[at] for at in unanswered(task.earlier)]
    images_left = _MAX_EARLIER_IMAGES
    messages: list[ChatMessage] = []
    for at, turn in reversed(list(enumerate(turns))):
        part = []
        if question := turn.question:
            text, own_steps = question["content"], carried.get(at, [])
            if own_steps:
                text = turn.question_as_sent
            elif digest := steps.digest(_digest_lines(turn), min(digest_room, _DIGEST_CHARS)):
                text, digest_room = f"{text}\n\n{digest}", digest_room - len(digest) - 2
            images = await load_images(task, question) if images_left > 0 and "images" in question else ()
            images_left -= len(images)
            part = [ChatMessage("user", text, images=images), *own_steps]
            if not turn.answers and (own_steps or any(question is gap for gap in gaps)):
                part.append(ChatMessage("assistant", NO_ANSWER))
        part += (ChatMessage("assistant", answer["content"]) for answer in turn.answers)
        messages[:0] = [*part, *turn.notes]
    return messages


def _group(
    messages: Sequence[Message], journals: Mapping[str, Journal], stale: Stale, recalled: Mapping[str, str]
) -> list[_EarlierTurn]:
    turns: list[_EarlierTurn] = []
    for message in messages:
        if message["role"] != "user":
            turns += [] if turns else [_EarlierTurn(None)]
            turns[-1].answers.append(message)
            continue
        turns.append(turn := _EarlierTurn(message))
        if journal := journals.get(message.get("turn", "")):
            text, passages = with_pointers(message), recalled.get(journal.turn)
            turn.question_as_sent = with_history(passages, text) if passages else text
            rendered = steps.step_messages(journal, stale)
            later = itertools.takewhile(
                lambda e: isinstance(e, Noted) and e.kind == "undo", reversed(journal.events)
            )
            cut = len(rendered) - len(list(later))
            turn.steps, turn.notes = rendered[:cut], rendered[cut:]
    return turns


def _carried(turns: Sequence[_EarlierTurn], room: int) -> dict[int, list[ChatMessage]]:
    """The steps that are sent whole, by the place of their turn.

    Tasks pile up until they overflow and then fall back to the latest, so the prompt's prefix rarely changes.
    """
    carried: dict[int, list[ChatMessage]] = {}
    for at, turn in enumerate(turns):
        if not turn.steps or not turn.question or _is_old(turn.question):
            continue
        if carried and at - max(carried) > _FOLLOW_UP_TURNS:
            carried = {}
        own_room = room - len(turn.question_as_sent) + len(turn.question["content"])
        fitted = steps.fit(turn.steps, own_room)
        if steps.size(fitted) + sum(map(steps.size, carried.values())) > own_room:
            carried = {}
        if steps.size(fitted) <= own_room:
            carried[at] = fitted
    return carried if carried and len(turns) - max(carried) <= _FOLLOW_UP_TURNS else {}


def _digest_lines(turn: _EarlierTurn) -> list[str]:
    if turn.steps:
        return steps.digest_lines(turn.steps)
    return turn.answers[-1].get("actions", "").splitlines() if turn.answers else []


def _is_old(question: Message) -> bool:
    try:
        return datetime.now().astimezone() - datetime.fromisoformat(question["time"]) > _FOLLOW_UP_AGE
    except (KeyError, ValueError, TypeError):
        return False
