"""A turn's question and answer, as they are stored. Keys, never the text, say what a message is tied to."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from repomaster.shared.ids import new_id
from repomaster.shared.messages import Fields, Message, as_message, fields_of, given
from repomaster.shared.phrase import Phrase
from repomaster.shared.projects import branch_of
from repomaster.shared.protocol.turn import Answer, Ask, Place

_PLACE_KEYS = ("folder", "cwd", "repository", "inputs", "output")
_RANDOM_DIGITS = 12
# Ours rather than the user's, and unreadable once edited.
_STRUCTURAL = frozenset(
    {"role", "id", "session", "parent", "order", "revision", "turn", "time", "status", "model", "hosted"}
    | {"project", "images", "source", "entry", "asides", "topic", "recall", "terminal", "tokens"}
    | {"attached", "named", "local", "wordless", "command", "during"}  # flags
)
_NARROW_RECALL = ("conversation", "project")  # the narrowest first

_PREAMBLE = re.compile(r"<([a-z]+[_-][\w-]+)>.*?</\1>\s*", re.DOTALL)


def stored_question(
    ask: Ask, session: str = "", project: str = "", images: Iterable[tuple[str, str]] = ()
) -> Message:
    """Without a session it begins one. `images` are hashes with their media types."""
    place, text = ask.place, ask.question.strip()
    optional = {
        "project": project,
        "branch": branch_of(place.folder) if project else "",
        "folder": place.folder,
        "cwd": "" if place.cwd == place.folder else place.cwd,
        "repository": place.repository,
        "named": "yes" if place.repository and not place.implied else "",
        "inputs": "\n".join(place.inputs),
        "output": place.output,
        "attached": "yes" if place.attached else "",
        "images": "\n".join(f"{digest} {media_type}" for digest, media_type in images),
        "topic": "new" if ask.new_topic else "",
        "recall": ask.recall if ask.recall in _NARROW_RECALL else "",
    }
    content = f"Task: {text}\nRepository: {place.repository}" if place.repository else text
    question = {"role": "user", "content": content, "time": now(), "model": ask.settings.model.label}
    question |= {"id": new_id(), "session": session or new_id(), "machine": os.uname().nodename}
    question |= {"hosted": "no" if ask.settings.model.is_local else "yes"} | given(optional)
    random = os.urandom(_RANDOM_DIGITS // 2).hex()
    return as_message(question | {"turn": random + _signature(random, question, ask.address.user_id)})


def stored_reply(ask: Ask, question: Message, answer: Answer, read_local: bool = False) -> Message:
    optional = {
        "status": "" if answer["status"] == "complete" else answer["status"],
        "id": new_id(),
        "session": question.get("session", ""),
        "turn": question["turn"],
        "order": question.get("order", ""),
        "hosted": "no" if ask.settings.model.is_local else "yes",
        "local": "yes" if read_local else "",
    }
    reply = {"role": "assistant", "content": answer["answer"], "time": now(), "model": answer["model"]}
    return as_message(reply | given(optional))


def next_order(session: Sequence[Message]) -> str:
    """The sequence number of a turn that follows these messages."""
    last = session[-1].get("order", "") if session else ""
    return str(max(int(last) if last.isdecimal() and len(last) < 18 else 0, len(session)) + 1)


def words_of(message: Message) -> Fields:
    """The fields that can hold the user's words."""
    return {key: text for key, text in fields_of(message).items() if key not in _STRUCTURAL}


def redacted(message: Message, phrase: Phrase) -> Message:
    """The same object when it lacks the phrase."""
    texts = {key: phrase.redact(text) for key, text in words_of(message).items()}
    if "status" in message:  # it may have stopped in the middle of the phrase
        texts["content"] = phrase.redact_unfinished(message["content"])
    return message if texts.items() <= message.items() else as_message(fields_of(message) | texts)


def typed_text(question: Message) -> str:
    """The question without the two labels that `stored_question` put around it."""
    if repository := question.get("repository"):
        return question["content"].removeprefix("Task: ").removesuffix(f"\nRepository: {repository}")
    return question["content"]


def without_preamble(prompt: str) -> str:
    """Front ends put tagged instructions before what the user typed. A prompt all in tags is the user's."""
    text, start = prompt.strip(), 0
    while preamble := _PREAMBLE.match(text, start):
        start = preamble.end()
    return text[start:] or text


def is_unfinished(last: Message) -> bool:
    """Whether a turn that ends with this message still lacks a complete answer."""
    return "command" not in last if last["role"] == "user" else last.get("status", "complete") != "complete"


def recall_again(question: Message, wanted: str) -> str:
    """A question that is asked again recalls no more widely than it did at first."""
    return next((scope for scope in _NARROW_RECALL if scope in (question.get("recall"), wanted)), wanted)


def images_of(message: Message) -> list[tuple[str, str]]:
    """The hash and media type of each."""
    return [line.partition(" ")[::2] for line in message.get("images", "").splitlines()]


def stored_place(question: Message, user_id: str) -> Place | None:
    """Where a question was asked. None if it does not say, or if another user's id signed it.

    An imported file can hold any keys, and must not choose the folder that `retry --yes` writes to.
    """
    turn = question.get("turn", "")
    if "folder" not in question or turn[_RANDOM_DIGITS:] != _signature(
        turn[:_RANDOM_DIGITS], fields_of(question), user_id
    ):
        return None
    return Place(
        folder=question["folder"],
        cwd=question.get("cwd", question["folder"]),
        repository=question.get("repository", ""),
        inputs=tuple(question.get("inputs", "").splitlines()),
        attached="attached" in question,
        output=question.get("output", ""),
        implied="named" not in question,
    )


def now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")


def _signature(random: str, question: Mapping[str, str], user_id: str) -> str:
    signed = ascii([user_id, random, *(question.get(key, "") for key in _PLACE_KEYS)])
    return hashlib.sha256(signed.encode()).hexdigest()[:8]
