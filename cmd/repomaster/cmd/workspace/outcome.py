"""What a tool hands back."""

from typing import NamedTuple

from repomaster.shared.errors import RepoMasterError


class Outcome(NamedTuple):
    text: str  # what the model reads
    ok: bool = True
    record: str = (
        ""  # for the history, with every text whole so that `forget` finds it; empty if it only read
    )
    image: bytes = b""  # for the model to look at


class Refusal(RepoMasterError):
    """A tool call that is not carried out. The message tells the model why, and what to do instead."""
