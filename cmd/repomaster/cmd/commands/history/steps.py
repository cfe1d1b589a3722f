"""The tool calls that `history show --steps` puts between a question and its answer."""

import json
import textwrap
from collections.abc import Mapping
from typing import Any

from repomaster.cmd import client
from repomaster.shared.messages import Message
from repomaster.shared.naming import Address
from repomaster.shared.protocol.journal import ShowSteps

Calls = list[dict[str, Any]]


def calls_by_message(address: Address, numbered: Mapping[int, Message]) -> dict[int, Calls]:
    """A turn's calls go with the last of its messages that is shown."""
    last = {message["turn"]: number for number, message in numbered.items() if "turn" in message}
    found = client.send(ShowSteps(address, tuple(last))) if last else {}
    return {last[turn]: calls for turn, calls in found.items() if calls}


def describe(message: Message, calls: Calls | None) -> str:
    """A message without a journal, such as a copy of another assistant's, has only its lines of actions."""
    done = "\n".join(map(_describe_call, calls)) if calls else message.get("actions", "")
    return textwrap.indent(done, "  | ", lambda line: True)


def _describe_call(call: Mapping[str, Any]) -> str:
    arguments = json.dumps(call["arguments"], ensure_ascii=False)
    return f"{call['tool']} {arguments} ({call['status']})\n{textwrap.indent(call['output'], '  ')}".rstrip()
