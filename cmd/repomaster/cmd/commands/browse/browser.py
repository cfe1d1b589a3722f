"""What the screen shows, and what its keys do. The daemon is asked in the background, so no key waits."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from repomaster.cmd import client, render
from repomaster.cmd.commands.browse.reading import END, Numbered, Reading
from repomaster.cmd.commands.browse.resuming import Resumption, resumption_of
from repomaster.cmd.commands.sessions import title_of
from repomaster.cmd.render.marking import Marker
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.naming import Address
from repomaster.shared.paths import Paths
from repomaster.shared.protocol.browsing import ListedSession, ListSessions, ReadSession
from repomaster.shared.protocol.memory import MemorySearch
from repomaster.shared.protocol.requests import Delete, Search, SetPrivate
from repomaster.shared.protocol.wire import AnyMessage
from repomaster.shared.settings import Settings

_HITS = 100
_SHORTEST_LITERAL = 3  # characters
_TYPING_PAUSE, _LONGER_PAUSE = 0.06, 0.2  # seconds before the index is asked, and before all text is read

Key = tuple[str, str, str]


class Choice(NamedTuple):
    session: str
    elsewhere: Resumption | None = None


class Confirmation(NamedTuple):
    text: str
    change: Callable[[], Coroutine[Any, Any, None]]


@dataclass
class FoundSession:
    session: ListedSession
    hits: dict[int, str] = field(default_factory=dict)  # by message number, best first


class Browser:
    """It is used on the event loop only. As a Reporter, it is called from the requests' threads."""

    def __init__(self, paths: Paths, settings: Settings, user_id: str, sessions: list[ListedSession]) -> None:
        self._paths, self._settings, self._user_id = paths, settings, user_id
        self._sessions = {_key(each): each for each in sessions}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._typed, self._hit = "", 0
        self.redraw: Callable[[], None] = lambda: None
        self.query: str | None = None  # that the results are for
        self.marker = Marker("")
        self.results: list[FoundSession] = []
        self.selected = 0
        self.reading = Reading(self.marker)
        self.opened: FoundSession | None = None  # whose text that is, until the selected one's has come
        self.is_reading = False  # the keys go to the session's text
        self.question: Confirmation | None = None
        self.message = self.waiting_for = ""

    @property
    def current(self) -> FoundSession | None:
        return self.results[self.selected] if self.results else None

    @property
    def is_searching(self) -> bool:
        return "search" in self._tasks

    def search(self, typed: str) -> None:
        self._typed, self.is_reading = typed.strip(), False
        if self._typed != self.query or self.is_searching:
            self._start("search", self._search(self._typed))

    def move(self, rows: int) -> None:
        if self.is_reading:
            self.reading.scroll(rows)
        else:
            self._select(self.selected + rows)

    def next_hit(self) -> None:
        if self.current and (numbers := sorted(self.current.hits)):
            self._hit = next((number for number in numbers if number > self._hit), numbers[0])
            self.message = f"Hit {numbers.index(self._hit) + 1} of {len(numbers)} in this session."
            self._open(self._hit)

    def jump(self, to_end: bool) -> None:
        self._open(END if to_end else 0)

    def load_what_is_near(self) -> None:
        reading = self.reading
        is_wanted = reading.blocks and (reading.needs_later or reading.needs_earlier)
        if is_wanted and self.opened and "read" not in self._tasks:
            self._start("read", self._extend(self.opened.session, reading, not reading.needs_later))

    def choose(self, elsewhere: bool) -> Choice | None:
        if not (session := self._chosen()):
            return None
        try:
            return Choice(session["session"], resumption_of(session) if elsewhere else None)
        except (RepoMasterError, OSError) as error:
            self.message = str(error)
            return None

    def ask_about_privacy(self) -> None:
        if session := self._chosen():
            title = title_of(session)
            text = (
                f'Let other conversations and assistants recall "{title}" again?'
                if session["private"]
                else f'Keep "{title}" from other conversations and assistants?'
            )
            self.question = Confirmation(text, lambda: self._set_private(session, not session["private"]))

    def ask_about_deleting(self) -> None:
        if session := self._chosen():
            text = (
                f'Erase the {render.count(session["messages"], "message")} of "{title_of(session)}" for good?'
            )
            self.question = Confirmation(text, lambda: self._delete(session))

    def answer(self, yes: bool) -> None:
        question, self.question = self.question, None
        if question and yes:
            self._start("change", question.change())
        else:
            self.message = "Nothing was changed."

    async def finish_change(self) -> None:
        """Leaving would cancel it."""
        if task := self._tasks.get("change"):
            await task

    def notice(self, text: str) -> None:
        self.message = text
        self.redraw()

    def progress(self, label: str, done: int = 0, total: int = 0) -> None:
        self.waiting_for = f"{label} ({done:,} of {total:,})" if total else label
        self.redraw()

    def _chosen(self) -> ListedSession | None:
        """None while the list is about to be replaced, as a key would act on a session that nobody chose."""
        is_settled = self.query == self._typed and "change" not in self._tasks
        return self.current.session if self.current and is_settled else None

    async def _search(self, query: str) -> None:
        """Titles, then the index, then all text, for a word's start. Each only adds to the list's end."""
        words = query.casefold().split()
        found = {key: FoundSession(each) for key, each in self._sessions.items() if _is_called(each, words)}
        if found or not query:
            self._show(query, found)
        if not query:
            return
        await asyncio.sleep(_TYPING_PAUSE)
        hits = await self._send(MemorySearch(self._user_id, query, self._settings, _HITS))
        await self._add(found, hits, lambda hit: hit["text"])
        self._show(query, found)
        if len(hits) < _HITS and len(query) >= _SHORTEST_LITERAL:
            await asyncio.sleep(_LONGER_PAUSE)
            matches = await self._send(Search(self._user_id, query, limit=_HITS))
            await self._add(
                found, matches[::-1], lambda each: f"{each['content']}\n{each.get('actions', '')}"
            )
            self._show(query, found)

    async def _add(
        self, found: dict[Key, FoundSession], hits: Iterable[Any], text: Callable[[Any], str]
    ) -> None:
        hits = [hit for hit in hits if hit["session"]]  # a note is in none
        if any(_key(hit) not in self._sessions for hit in hits):
            await self._list_again()
        for hit in hits:
            if session := self._sessions.get(_key(hit)):
                found.setdefault(_key(hit), FoundSession(session)).hits.setdefault(hit["number"], text(hit))

    def _show(self, query: str, found: dict[Key, FoundSession]) -> None:
        is_new, self.results = query != self.query, list(found.values())
        if is_new:
            self.query, self.marker, self.selected = query, Marker(query), 0
        if is_new or not self.current or not (self._hit or self.is_reading):
            self._select(self.selected, again=True)
        self.redraw()

    def _select(self, at: int, again: bool = False) -> None:
        at = max(min(at, len(self.results) - 1), 0)
        if again or at != self.selected:
            self.selected = at
            self._hit = next(iter(self.current.hits), 0) if self.current else 0
            self._open(self._hit)

    def _open(self, number: int) -> None:
        self._start("read", self._read(self.current, number))

    async def _read(self, result: FoundSession | None, number: int) -> None:
        """The text on the screen stays until the new one has come, so that nothing flickers."""
        reading = Reading(self.marker)
        try:
            if result:
                reading.add(await self._page(result.session, number, False), earlier=False)
                reading.add(await self._page(result.session, number, True) if number else [], earlier=True)
                reading.seek(number)
        except RepoMasterError as error:
            self.message, reading = str(error), Reading(self.marker)
        reading.shows_steps = self.reading.shows_steps
        self.opened, self.reading = result, reading

    async def _extend(self, session: ListedSession, reading: Reading, earlier: bool) -> None:
        number = reading.blocks[0].number if earlier else reading.blocks[-1].number + 1
        try:
            reading.add(await self._page(session, number, earlier), earlier=earlier)
        except RepoMasterError:
            reading.add([], earlier=earlier)  # or each redraw would ask again
            raise

    async def _page(self, session: ListedSession, number: int, backwards: bool) -> Numbered:
        page: Numbered = await self._send(
            ReadSession(self._address(session), session["session"], number, backwards)
        )
        return page

    async def _set_private(self, session: ListedSession, private: bool) -> None:
        await self._send(SetPrivate(self._address(session), private, session=session["session"]))
        await self._list_again()
        self.message = "It is private now." if private else "It is no longer private."

    async def _delete(self, session: ListedSession) -> None:
        count = await self._send(Delete(self._address(session), None, session["session"]))
        await self._list_again()
        self.message, self.is_reading = f"Deleted {render.count(count, 'message')}.", False
        self._select(self.selected, again=True)
        if self.is_searching:  # it holds what is gone
            self._start("search", self._search(self._typed))

    async def _list_again(self) -> None:
        self._sessions = {_key(each): each for each in await self._send(ListSessions(self._user_id))}
        self.results = [each for each in self.results if _key(each.session) in self._sessions]
        self.selected = max(min(self.selected, len(self.results) - 1), 0)
        for each in self.results:
            each.session = self._sessions[_key(each.session)]

    def _address(self, session: ListedSession) -> Address:
        return Address(self._user_id, session["mode"], session["conversation"])

    def _start(self, kind: str, work: Coroutine[Any, Any, None]) -> None:
        """In place of any earlier work of that kind, whose results are thereby dropped."""

        def ended(task: "asyncio.Task[None]") -> None:
            if self._tasks.get(kind) is task:
                del self._tasks[kind]
                self.waiting_for = ""
            try:
                if not task.cancelled():
                    task.result()
            except (RepoMasterError, OSError) as error:
                self.message = str(error)
            self.redraw()

        if kind in self._tasks:
            self._tasks[kind].cancel()
        self._tasks[kind] = asyncio.create_task(work)
        self._tasks[kind].add_done_callback(ended)

    async def _send(self, request: AnyMessage) -> Any:
        """Cancelling it hangs up at the daemon's next tick, which stops the work there too."""
        result: Future[Any] = Future()
        unwanted = threading.Event()

        def hang_up_if_unwanted(event: object) -> None:
            if unwanted.is_set():
                raise RepoMasterError("Nobody waits for it.")

        def exchange() -> None:
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(client.request(self._paths, request, self, hang_up_if_unwanted))
                except Exception as error:  # it is raised again where it is awaited
                    result.set_exception(error)

        threading.Thread(target=exchange, daemon=True).start()  # a pool's would be waited for on leaving
        try:
            return await asyncio.wrap_future(result)
        finally:
            unwanted.set()


def _key(session: Mapping[str, Any]) -> Key:
    return session["conversation"], session["mode"], session["session"]


def _is_called(session: ListedSession, words: list[str]) -> bool:
    name = f"{session['title']} {session['branch'] or ''} {session['source'] or ''}".casefold()
    return all(word in name or (len(word) > 5 and session["session"].startswith(word)) for word in words)
