"""Makes earlier steps acceptable to this model, whichever model took them and whatever was trimmed since.

A reply with tool calls is stamped with its maker, and its opaque reasoning is sealed with a hash of all that
came before it. Reasoning goes back only to its maker, and signed reasoning only while its seal holds:
Anthropic refuses a thinking block once the system prompt, a tool or an earlier message has changed.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from repomaster.daemon.models.advice import address
from repomaster.daemon.models.protocol import ChatMessage, Prompt
from repomaster.daemon.models.quirks import Need, Quirks
from repomaster.shared.settings import ModelChoice

_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_SHORT_ID = re.compile(r"[A-Za-z0-9]{9}")
_UNSEEN = "[An image was attached here, which you cannot see.]"


def adapted(prompt: Prompt, choice: ModelChoice, quirks: Quirks) -> Prompt:
    messages = prompt.messages
    if "images" in quirks.refused:
        messages = [
            replace(m, content=f"{m.content}\n{_UNSEEN}", images=()) if m.images else m for m in messages
        ]
    if any(message.tool_calls for message in messages):
        maker = _maker(choice, quirks)
        messages = list(_with_usable_ids(messages, maker, Need.SHORT_IDS in quirks.needs))
        messages = list(_with_valid_echoes(replace(prompt, messages=messages), maker, quirks))
    return replace(prompt, messages=messages)


def stamped(reply: ChatMessage, sent: Prompt, choice: ModelChoice, quirks: Quirks) -> ChatMessage:
    """`sent` is what `adapted` returned."""
    if not reply.tool_calls:
        return reply
    stamp = {"maker": _maker(choice, quirks)}
    if reply.echo or any(call.echo for call in reply.tool_calls):
        prefix = _Prefix(sent)
        for message in sent.messages:
            prefix.add(message)
        stamp["seal"] = prefix.seal_for(reply)
    return replace(reply, echo=reply.echo | stamp)


def has_new_images(messages: Sequence[ChatMessage]) -> bool:
    """Whether the question that is being answered has any, as against the turns before it."""
    for at, message in reversed(list(enumerate(messages))):
        if message.images and not (at and messages[at - 1].role == "tool"):  # or a step read it
            return True
        if message.role == "assistant" and not message.tool_calls:
            break
    return False


class _Prefix:
    """A running hash of a prompt as the server gets it."""

    def __init__(self, prompt: Prompt) -> None:
        self._hash = hashlib.sha256(ascii(list(prompt.tools)).encode())

    def add(self, message: ChatMessage) -> None:
        ids = [message.tool_call_id, *(call.id for call in message.tool_calls)]
        images = [hashlib.sha256(image.data).hexdigest() for image in message.images]
        self._hash.update(_wording(message) + ascii((ids, images, message.echo.get("seal"))).encode())

    def seal_for(self, reply: ChatMessage) -> str:
        return hashlib.sha256(self._hash.digest() + _wording(reply)).hexdigest()[:16]


def _wording(message: ChatMessage) -> bytes:
    parts = [message.role, message.content, *(call.name + call.arguments for call in message.tool_calls)]
    return "\0".join(parts).encode(errors="surrogatepass")


def _maker(choice: ModelChoice, quirks: Quirks) -> str:
    return _digest(f"{quirks.api} {address(choice.base_url)} {choice.name}")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:9]


def _with_usable_ids(messages: Sequence[ChatMessage], maker: str, short: bool) -> Iterator[ChatMessage]:
    """Each id occurs once. A new one depends only on what precedes it, so prompt caches hold."""
    used: set[str] = set()
    awaiting: defaultdict[str, list[str]] = defaultdict(list)  # the new ids of calls without a result yet
    for message in messages:
        if message.tool_calls:
            awaiting.clear()
            calls = []
            for call in message.tool_calls:
                is_own = message.echo.get("maker") == maker  # a server takes the ids that it made
                usable = _SHORT_ID.fullmatch(call.id) if short else is_own or _PORTABLE_ID.fullmatch(call.id)
                new = call.id if usable and call.id not in used else _digest(f"{len(used)} {call.id}")
                used.add(new)
                awaiting[call.id].append(new)
                calls.append(replace(call, id=new))
            message = replace(message, tool_calls=tuple(calls))
        elif message.role == "tool" and (ids := awaiting[message.tool_call_id]):
            message = replace(message, tool_call_id=ids.pop(0))
        yield message


def _with_valid_echoes(prompt: Prompt, maker: str, quirks: Quirks) -> Iterator[ChatMessage]:
    prefix = _Prefix(prompt)
    for message in prompt.messages:
        if message.tool_calls:
            seal = message.echo.get("seal")
            is_own = message.echo.get("maker") == maker and seal not in quirks.refused_echoes
            if not is_own or (_is_bound(message) and seal != prefix.seal_for(message)):
                calls = tuple(replace(call, echo={}) for call in message.tool_calls)
                message = replace(message, tool_calls=calls, echo={})
        prefix.add(message)
        yield message


def _is_bound(message: ChatMessage) -> bool:
    """Whether its reasoning is Anthropic's, which OpenRouter passes on under another name."""
    details = message.echo.get("reasoning_details", ())
    return "blocks" in message.echo or any("anthropic" in str(detail.get("format")) for detail in details)
