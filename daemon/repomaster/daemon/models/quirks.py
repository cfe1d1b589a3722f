"""What a model refuses, learned from its own errors: a table of models would be stale in a month."""

import json
import re
from dataclasses import dataclass
from typing import Any

from repomaster.daemon.models.faults import Fault, Kind, overflow_sizes

_OPTIONAL = ("temperature", "stream_options", "max_tokens", "max_completion_tokens")
_NO_TOOLS = re.compile(
    r"(tools?|tool use|(tool|function) calling) (is |are )?not (supported|enabled)"
    r"|not support (tool|function)|enable-auto-tool-choice|requires --jinja|support tool use",
    re.IGNORECASE,
)
_CAP = re.compile(r"max_(completion_|output_)?tokens|(in|for) the (completion|output)|output tokens")
_TOO_LARGE = re.compile(r"too large|at most|maximum|valid range|less than|>", re.IGNORECASE)


@dataclass
class Quirks:
    refused: frozenset[str] = frozenset()
    max_tokens: int = 0  # the most that the model will write
    surveyed: bool = False  # the server was asked whether the model takes tools
    warned: bool = False  # the user was told that this server truncates

    def learn(self, fault: Fault, body: dict[str, Any]) -> bool:
        """Whether the fault shows how to word the same request so that it is accepted."""
        cap = body.get("max_tokens") or body.get("max_completion_tokens") or 0
        if fault.kind is Kind.OVERFLOW:
            # Some servers count the cap against the window, and then no history is short enough.
            share = overflow_sizes(fault)[0] // 4
            return bool(_CAP.search(fault.raw)) and self._lower(share, cap)
        if fault.kind in (Kind.KEY, Kind.QUOTA, Kind.FILTERED) or fault.status == 429:
            return False
        if "tools" in body and _NO_TOOLS.search(fault.raw):
            return self._refuse("tools")
        if fault.kind is not Kind.REJECTED:
            return False
        if _CAP.search(fault.raw) and _TOO_LARGE.search(fault.detail):
            limits = [int(number) for number in re.findall(r"(?<![\w-])\d{3,}\b", fault.detail)]
            return self._lower(max((limit for limit in limits if limit < cap), default=0), cap)
        for name in _OPTIONAL:
            if name in body and name in fault.raw:
                return self._refuse(name)
        if "cache_control" in fault.raw and '"cache_control":' in json.dumps(body):
            return self._refuse("cache_control")
        return False

    def _refuse(self, name: str) -> bool:
        self.refused |= {name}
        return True

    def _lower(self, limit: int, cap: int) -> bool:
        if not 0 < limit < cap:
            return False
        self.max_tokens = limit
        return True
