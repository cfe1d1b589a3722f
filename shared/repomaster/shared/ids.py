"""The ids of messages and sessions.

Our own are random. A copy's come from its source's record ids. What was stored without any gets them from its
text and the message before it, so every reader derives the same ones until they are written down.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence

from repomaster.shared.messages import Message
from repomaster.shared.naming import Address

_BYTES = 8


def new_id() -> str:
    return os.urandom(_BYTES).hex()


def derived_id(*parts: str) -> str:
    data = "\0".join(parts).encode("utf-8", "surrogatepass")
    return hashlib.blake2b(data, digest_size=_BYTES).hexdigest()


def identified(
    messages: Iterable[Message], address: Address, before: Message | None = None
) -> Iterator[Message]:
    """Each with its `id` and `session`; one that has both is given as it is.

    To go on from the middle of a conversation, pass the result for the message `before` these.
    """
    for message in messages:
        if "id" not in message or "session" not in message:
            starts = before is None or "topic" in message
            session = message.get("session") or (
                before["session"] if before and not starts else _session_from(message, address)
            )
            previous = before["id"] if before and not starts else session
            message = message | {"id": message.get("id") or _id_after(previous, message), "session": session}
        yield (before := message)


def latest_session(messages: Sequence[Message], address: Address) -> str:
    """The session of the last message, without deriving any message's id. Empty when there is none."""
    for message in reversed(messages):
        if "session" in message or "topic" in message:
            return message.get("session") or _session_from(message, address)
    return _session_from(messages[0], address) if messages else ""


def _session_from(first: Message, address: Address) -> str:
    return _id_after(f"{address.mode}/{address.name}/{first.get('turn', '')}", first)


def _id_after(previous: str, message: Message) -> str:
    return derived_id(previous, message["role"], message.get("time", ""), message["content"])
