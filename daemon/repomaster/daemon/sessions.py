"""The sessions of one conversation, whose messages may be interleaved in its file."""

from array import array
from collections.abc import Iterator, Sequence
from typing import overload

from repomaster.daemon.journal import Journal, Journals
from repomaster.daemon.memory.files import Prefix, Snapshot
from repomaster.shared.exchange import is_unfinished
from repomaster.shared.ids import derived_id, latest_session
from repomaster.shared.messages import Message
from repomaster.shared.naming import Address


class SessionMessages(Sequence[Message]):
    """One session's messages at one moment. Making it copies nothing, however many they are."""

    def __init__(self, conversation: Sequence[Message] = (), numbers: Sequence[int] = ()) -> None:
        """`numbers` are theirs in the conversation, from 0."""
        self.conversation, self.numbers = conversation, numbers

    @property
    def last_question(self) -> int | None:
        return next((at for at in reversed(range(len(self))) if self[at]["role"] == "user"), None)

    @property
    def is_unfinished(self) -> bool:
        return bool(self) and "turn" in self[-1] and is_unfinished(self[-1])

    def before(self, at: int) -> "SessionMessages":
        return SessionMessages(self.conversation, Prefix(self.numbers, at))

    def __len__(self) -> int:
        return len(self.numbers)

    def __reversed__(self) -> Iterator[Message]:
        return map(self.conversation.__getitem__, reversed(self.numbers))

    @overload
    def __getitem__(self, at: int) -> Message: ...
    @overload
    def __getitem__(self, at: slice) -> list[Message]: ...
    def __getitem__(self, at: int | slice) -> Message | list[Message]:
        if isinstance(at, slice):
            return list(map(self.conversation.__getitem__, self.numbers[at]))
        return self.conversation[self.numbers[at]]


class Sessions:
    """Which messages belong to which. One thread may extend it while another reads."""

    def __init__(self, address: Address) -> None:
        self._address, self._snapshot = address, Snapshot()
        self._numbers: dict[str, array[int]] = {}
        self._by_terminal: dict[str, list[str]] = {}
        self.latest = ""  # that of the last message

    def following(self, snapshot: Snapshot) -> "Sessions":
        """Only what was added is read, as long as the conversation has only grown. Blocks."""
        has_only_grown = not self._snapshot or self._snapshot.stamp in snapshot.stamps
        current = self if has_only_grown else Sessions(self._address)
        current._extend(snapshot)
        return current

    def messages(self, session: str) -> SessionMessages:
        count = len(numbers := self._numbers.get(session, ()))
        return SessionMessages(self._snapshot, Prefix(numbers, count))

    def of_terminal(self, terminal: str) -> str:
        """The session in which that terminal last asked, if any."""
        return self._by_terminal.get(terminal, [""])[-1]

    def all_of_terminal(self, terminal: str) -> set[str]:
        return set(self._by_terminal.get(terminal, ()))

    def of_turn(self, turn: str) -> str:
        for session in reversed(list(self._numbers)):
            if any(message.get("turn") == turn for message in reversed(self.messages(session))):
                return session
        return ""

    def has_other_than(self, session: str) -> bool:
        return len(self._numbers) > (session in self._numbers)

    def _extend(self, snapshot: Snapshot) -> None:
        start, session = len(self._snapshot), self.latest
        self._snapshot, numbers = snapshot, self._numbers.get(session)
        for number, message in enumerate(snapshot[start:] if start else snapshot, start):
            if numbers is None or "topic" in message or message.get("session", session) != session:
                session = latest_session([message], self._address)
                numbers = self._numbers.setdefault(session, array("L"))
            numbers.append(number)
            if "terminal" in message:
                asked_in = self._by_terminal.setdefault(message["terminal"], [session])
                asked_in += [session] * (asked_in[-1] != session)
        self.latest = session


async def open_session_journal(journals: Journals, address: Address, session: str) -> Journal:
    """It is named for no turn, so erasing any message of the conversation removes it."""
    return await journals.open(address, derived_id("session", session))
