"""What every import format and transcript reader fills: threads of masked messages, and what was left out."""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from repomaster.shared.ids import derived_id
from repomaster.shared.messages import Message, as_message, given
from repomaster.shared.protocol.transfer import carried_keys
from repomaster.shared.quoting import OUR_TAG, without_our_data
from repomaster.shared.transfer.faults import Fault, as_record, quote
from repomaster.shared.transfer.masking import mask
from repomaster.shared.transfer.times import iso_time

DAMAGED, UNKNOWN, TOO_LONG = "damaged records", "records of unknown type", "records over 64 MiB"
UNUSABLE = (DAMAGED, UNKNOWN, TOO_LONG)  # the rest is left out by design
TOOLS, REASONING, INJECTED = "tool messages", "reasoning blocks", "injected messages"
ABANDONED, SUBAGENTS = "messages on abandoned branches", "sessions of sub-agents"

_ROLES = {"user": "user", "human": "user", **dict.fromkeys(("assistant", "ai", "bot", "model"), "assistant")}
_SKIPPED_ROLES = {
    **dict.fromkeys(("system", "developer"), "system messages"),
    **dict.fromkeys(("tool", "function"), TOOLS),
}
_SKIPPED_PARTS = {
    **dict.fromkeys(("thinking", "redacted_thinking", "reasoning"), REASONING),
    **dict.fromkeys(("tool_use", "tool_result"), TOOLS),
}
_KEYS = ("role", "content", "time", "status", "model")
_TEXT_KEYS = ("content", "actions", "title", "branch", "cwd", "model")
_THINKING = re.compile(r"\s*<think>.*?</think>\s*", re.DOTALL)


class Thread(NamedTuple):
    """One session, or the end of one."""

    title: str  # empty where the format has none
    messages: list[Message]

    @property
    def session(self) -> str:
        return self.messages[0].get("session", "")


class Format2Entry(NamedTuple):
    """A question, a text or an action, as format 2 counted them. The upgrade knows old copies by these."""

    role: str
    time: str
    text: str


def clean(text: str) -> str:
    """Another program's text as we may keep it: without secrets, and without what we recalled for it."""
    return mask(without_our_data(text) if OUR_TAG in text else text)


class Imported(NamedTuple):
    conversations: list[Thread]  # none of them empty
    skipped: dict[str, int]  # by reason, a plural such as "system messages"
    format: str


class Collector:
    """`redact` sees each text that is about to be shortened, after which it could no longer be recognised."""

    def __init__(self, redact: Callable[[str], str] = str) -> None:
        self.redact = redact
        self.threads: list[Thread] = []
        self.skipped: Counter[str] = Counter()
        self.warnings: list[str] = []
        self.continues = False  # the transcript's earlier turns are in another file
        self.entries: dict[str, list[Format2Entry]] | None = None  # by message, if the caller sets it to {}

    def thread(self, title: object = "") -> Thread:
        title = " ".join(clean(title).split()) if isinstance(title, str) else ""
        self.threads.append(Thread(title, []))
        return self.threads[-1]

    @contextlib.contextmanager
    def chat(self, title: object) -> Iterator[Thread]:
        """One of a service's many chats. A fault in it leaves it out, and the others are still taken."""
        thread = self.thread(title)
        try:
            yield thread
        except Fault as fault:
            thread.messages.clear()
            self.skipped["damaged chats"] += 1
            self.warn(f"it was left out, as {fault.cause}", *fault.places)

    def warn(self, cause: str, *places: str) -> None:
        """About the newest thread."""
        title = self.threads[-1].title
        chat = f"chat {len(self.threads)}" + (f" ({quote(title)})" if title else "")
        self.warnings.append(f"{', '.join([chat, *places])}: {cause}")

    def add(
        self, thread: Thread, item: object, ids: tuple[object, object] = ("", ""), verbatim: bool = False
    ) -> None:
        """Add a `role` and `content` object. Our own are `verbatim`: not masked, and a <think> block stays.

        `ids` are those that its program gave to the chat and to the record.
        """
        fields = {_key(key): value for key, value in as_record(item, "a message").items()}
        if not any(fields.values()):
            self.skipped["empty messages"] += 1
            return
        if "role" not in fields:
            raise Fault('the message has no "role"')
        name = str(fields["role"]).strip().lower()
        if name in _SKIPPED_ROLES:
            self.skipped[_SKIPPED_ROLES[name]] += 1
            return
        if name not in _ROLES:
            raise Fault(f"the role {quote(fields['role'])} is neither user nor assistant")
        if not fields.get("content") and (fields.get("tool_calls") or fields.get("function_call")):
            self.skipped[TOOLS] += 1
            return
        if "content" not in fields:
            raise Fault('the message has no "content"')

        role, content = _ROLES[name], self._text(fields["content"])
        if role == "assistant" and not verbatim and (thinking := _THINKING.match(content)):
            content = content[thinking.end() :]
            self.skipped[REASONING] += 1
        if not content.strip():
            self.skipped["empty messages"] += 1
            return
        message = {"role": role, "content": content}
        if time := iso_time(fields.pop("time", None)):
            message["time"] = time
        extras = {key: value for key, value in fields.items() if isinstance(value, str)}
        if verbatim:  # our own export may carry these as JSON
            extras |= {key: json.dumps(fields[key]) for key in carried_keys(fields)}
        message |= {key: value for key, value in extras.items() if key not in message}
        if not verbatim or "source" in message:
            message |= {key: clean(message[key]) for key in _TEXT_KEYS if key in message}
        if not verbatim:
            session, record = (each if isinstance(each, str) else "" for each in ids)
            own_id = derived_id(session, record, role, content) if session and record else ""
            message |= given(
                {"id": own_id, "session": session, "title": "" if thread.messages else thread.title}
            )
        thread.messages.append(as_message(message))

    def _text(self, content: object) -> str:
        if content is None or isinstance(content, str):
            return content or ""
        if not isinstance(content, list):
            raise Fault(f"the content should be text or a list of parts, not {quote(content)}")
        texts = []
        for part in content:
            if part is None or isinstance(part, str):
                texts.append(part)
                continue
            part = as_record(part, "a part of the content")
            if reason := _SKIPPED_PARTS.get(str(part.get("type"))):
                self.skipped[reason] += 1
            elif "text" not in part:
                self.skipped["attachments"] += 1
            elif isinstance(part["text"], str):
                texts.append(part["text"])
            else:
                raise Fault(f"the text of a part should be a string, not {quote(part['text'])}")
        return "\n".join(text for text in texts if text)


def _key(key: object) -> str:
    """Our own keys in any letter case; others as they are."""
    plain = str(key).strip().lower()
    return plain if plain in _KEYS else str(key)
