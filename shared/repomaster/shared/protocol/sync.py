"""Requests about the history that is shared with other machines. `env` is what rclone needs of the client's."""

from typing import NamedTuple

RCLONE = "rclone:"  # begins a place that is no folder


class StartSync(NamedTuple):
    """With a key it joins the history in the place, and without one it begins one."""

    place: str
    key: str | None
    env: dict[str, str]

    def __repr__(self) -> str:
        return "StartSync()"  # keeps the key out of tracebacks and logs


class SyncNow(NamedTuple):
    """The result, as that of StartSync, is {"received", "sent", "problems"}."""

    env: dict[str, str]


class SyncStatus(NamedTuple):
    env: dict[str, str]


class ShowSyncKey(NamedTuple):
    pass


class LeaveSync(NamedTuple):
    env: dict[str, str]


class RetireMachine(NamedTuple):
    machine: str  # its name, or the start of its id
    env: dict[str, str]
