"""What a tool hands back."""

from typing import NamedTuple

from repomaster.shared.errors import RepoMasterError


class Outcome(NamedTuple):
    text: str  # what the model reads
    ok: bool = True
    record: str = ""  # a short line for the history; empty when nothing was done


class Refusal(RepoMasterError):
    """A tool call that is not carried out. The message tells the model why, and what to do instead."""
