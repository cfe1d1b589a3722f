"""Every request but Ask, apart so that `repomaster ask` need not build them."""

from typing import NamedTuple

from repomaster.shared.messages import Fields
from repomaster.shared.naming import Address
from repomaster.shared.settings import Settings


class Status(NamedTuple):
    pass


class Stop(NamedTuple):
    pass


class Ping(NamedTuple):
    """Has no handler. A daemon whose installation was upgraded answers it, as any request, with Retiring."""


class CheckModel(NamedTuple):
    settings: Settings


class Show(NamedTuple):
    address: Address
    last: int = 0  # 0 is every message
    role: str = ""
    since: float | None = None  # seconds since the epoch
    until: float | None = None
    by_time: bool = False  # in place of the file's order


class ListConversations(NamedTuple):
    user_id: str


class Search(NamedTuple):
    user_id: str
    text: str
    mode: str | None = None
    name: str | None = None
    since: float | None = None
    until: float | None = None
    limit: int = 0


class Clear(NamedTuple):
    address: Address


class Delete(NamedTuple):
    address: Address
    ids: list[str] | None  # refused if any of them has gone since the user saw it; None is all
    session: str = ""  # only in this one of its sessions


class SetPrivate(NamedTuple):
    address: Address
    private: bool
    project: str = ""  # of the folder that the user is in
    whole_project: bool = False
    session: str = ""  # only this one of the conversation's


class Rename(NamedTuple):
    address: Address
    name: str


class Forget(NamedTuple):
    text: str


class Fork(NamedTuple):
    address: Address
    name: str


class Import(NamedTuple):
    """Followed by `batches` Batch messages, so that no file is too large for one request."""

    address: Address
    batches: int


class Batch(NamedTuple):
    thread: int  # which of the file's conversations it continues
    name: str
    messages: list[Fields]  # a long one is in several parts
    is_copy: bool = False  # of another assistant's transcript


class Reindex(NamedTuple):
    address: Address
    settings: Settings


class RepoSearch(NamedTuple):
    root: str
    query: str
    limit: int


class RepoMap(NamedTuple):
    root: str
    budget: int
    focus: str = ""
    limit: int = 0
