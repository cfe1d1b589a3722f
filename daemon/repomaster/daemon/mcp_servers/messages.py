"""What the daemon and a server's bridge process say to each other."""

from typing import NamedTuple

from msgspec import Struct


class RemoteTool(NamedTuple):
    name: str
    description: str
    schema: str  # JSON, whose numbers and strings need not fit MessagePack


class ToolCall(NamedTuple):
    tool: str
    arguments: str  # JSON


LIST_CHANGES = ToolCall("", "")  # asks only whether the list of tools has changed


class BridgeReply(Struct):
    """One answers the bridge's start, and one each call."""

    text: str = ""
    ok: bool = True
    tools: list[RemoteTool] | None = None  # at the start, and when the server has changed its list
    left_out: str = ""  # with `tools`: those that cannot be offered, and why
    protocol: str = ""
    problem: str = ""  # why the connection is lost; the bridge then exits
    never_ran: bool = False  # it was lost before the call, which is therefore safe to send again
