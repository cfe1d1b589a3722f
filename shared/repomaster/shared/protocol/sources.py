"""Requests about the transcripts of other assistants that the daemon follows."""

from typing import NamedTuple


class AddSource(NamedTuple):
    kind: str
    path: str  # absolute
    user_id: str  # whose conversations the copies become


class RemoveSource(NamedTuple):
    kind: str
    path: str = ""  # empty for every source of the kind


class ListSources(NamedTuple):
    pass


class SyncSources(NamedTuple):
    pass
