"""What one turn remembers: its context, the model's own lookups, and the upkeep after it."""

import contextlib
import functools
import logging
import os
from collections.abc import Coroutine, Sequence
from typing import TYPE_CHECKING

from repomaster.daemon.call import Call
from repomaster.daemon.conversations import Conversation, Conversations
from repomaster.daemon.memory import Audience, Context, Memories
from repomaster.daemon.memory.audience import LOCAL_PROVIDERS
from repomaster.daemon.memory.context import Layout
from repomaster.daemon.memory.summary import Summary
from repomaster.daemon.models.protocol import Model
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.messages import Message
from repomaster.shared.naming import Address
from repomaster.shared.paths import make_private
from repomaster.shared.privacy import private_addresses
from repomaster.shared.projects import project_id
from repomaster.shared.protocol.memory import Hit
from repomaster.shared.protocol.turn import Ask
from repomaster.shared.recall.entries import ENTRY_CHARS
from repomaster.shared.recall.terms import question_terms
from repomaster.shared.report import Reporter

if TYPE_CHECKING:
    from repomaster.daemon.memory.finding import Recalled, View

_NOW_SPANS_CONVERSATIONS = (
    "Recall now spans all your conversations. To narrow it, use --recall project or --recall conversation, "
    "set `recall` in config.toml, or keep one out with `repomaster history private`."
)
_NAMED_PLACES = 3
_HITS = 10

_log = logging.getLogger(__name__)


class Recollection:
    """Without a conversation, as with --no-history, nothing is remembered."""

    def __init__(
        self,
        request: Ask,
        conversation: Conversation | None,
        conversations: Conversations,
        memories: Memories,
    ) -> None:
        self._request, self._conversation = request, conversation
        self._conversations, self._memories = conversations, memories
        self._layout: Layout | None = None  # the latest, which is the best guess at the next
        self._asked_at = 0  # the number of this turn's question
        self._has_told = False

    async def context(
        self, earlier: Sequence[Message], question: str, budget: int, model: Model, reporter: Reporter
    ) -> Context:
        """What to send of the history, in `budget` characters. `earlier` does not hold the question."""
        request, memories, conversation = self._request, self._memories, self._conversation
        if conversation is None or budget <= 0:
            return Context("", [], "")
        await memories.indexer.glance()
        audience = self.audience()
        alone = not any(map(audience.may_reach, memories.indexer.files))
        layout = self._layout = Layout(budget, model.policy.keep_prompt_prefix, alone)
        if question:
            self._asked_at = len(earlier)
            self._announce(earlier, alone, reporter)
        start, whole = (len(earlier), True) if request.new_topic and question else layout.start(earlier)
        if whole and not start and alone:
            return Context("", layout.recent(earlier, start, whole, ()), "")

        if request.dry_run:  # a question does not wait for this, but the next one will find it done
            await memories.wake(request.settings, reporter)
        query = memories.query(question, request.settings) if question else None
        recent = layout.recent(earlier, start, whole, question_terms(question))

        def look(view: "View") -> "tuple[str, Recalled | None]":
            stored = Summary()
            if request.settings.summaries and not whole and request.address not in view.outdated:
                stored = conversation.summarizer.stored(view.archive, earlier)
            summary = conversation.summarizer.for_prompt(stored, layout, start)
            if not query or (room := layout.room_for_recall(summary, recent)) <= 0:
                return summary, None
            return summary, view.recall(
                query(), earlier, start, room, alone=alone, cautious=layout.keep_prefix
            )

        is_cut = any(len(message["content"]) > ENTRY_CHARS for message in earlier[start:])
        needed = len(earlier) if is_cut else start
        try:
            summary, recalled = await memories.consult(
                audience, needed, look, lambda found: found[1].places if found[1] else ()
            )
        except Exception as error:  # the index is only a cache, so the question goes out whatever ails it
            _log.exception("Recall failed")
            reporter.notice(
                f"Warning: nothing is recalled ({type(error).__name__}); see `repomaster daemon logs`."
            )
            return Context("", recent, "")
        if request.dry_run:
            memories.keep_up(request.settings, reporter)
        if not (recalled and recalled.text):
            return Context(summary, recent if whole else layout.widened(earlier, summary, recent), "")
        self._tell(recalled.places, reporter)
        sources = [
            {"conversation": address.name, "mode": address.mode, "number": number, "time": time}
            for address, number, time in recalled.sources
        ]
        return Context(summary, recent, recalled.text, sources)

    async def search(self, query: str, chars: int, reporter: Reporter) -> list[Hit]:
        settings = self._request.settings
        return await self._memories.search(
            self.audience(), query, settings, reporter, _HITS, chars, own_stop=self._asked_at
        )

    async def read(self, address: Address, number: int, offset: int, chars: int, reporter: Reporter) -> str:
        audience = self.audience()
        messages = await self._conversations.peek(address).view(reporter)
        return await self._memories.read(audience, address, messages, number, offset, chars)

    def after_turn(self, messages: Sequence[Message], model: Model, reporter: Reporter) -> None:
        """Start to bring the index and the summary up to date."""
        conversation, layout, jobs = self._conversation, self._layout, self._memories.model_jobs
        if conversation is None or layout is None:
            return
        whole = layout.whole_topic(messages) is not None
        self._memories.keep_up(self._request.settings, reporter, begin=not whole)

        async def summarize() -> None:
            await jobs.wait((conversation.address, "read ahead"))
            await conversation.summarizer.advance(conversation.snapshot, layout, model)

        if self._request.settings.summaries and not whole:
            jobs.start((conversation.address, "summary"), summarize())

    def read_ahead(self, work: Coroutine[None, None, None]) -> None:
        """Run work that lays out the next context. The summary waits for it."""
        self._memories.model_jobs.start((self._request.address, "read ahead"), work)

    def audience(self) -> Audience:
        request, settings = self._request, self._request.settings
        if self._conversation is None:
            raise RepoMasterError("This question was asked without history.")
        try:
            reach, private = request.recall, private_addresses(self._memories.paths)
        except OSError:  # any conversation might be private
            reach, private = "conversation", set()
        sees_local = settings.share_local or settings.model.provider in LOCAL_PROVIDERS
        return Audience(request.address.user_id, request.address, reach, self._project, private, sees_local)

    @functools.cached_property
    def _project(self) -> str:
        return project_id(self._request.place.folder, self._memories.paths)

    def _announce(self, earlier: Sequence[Message], alone: bool, reporter: Reporter) -> None:
        """Once, and not to those whose history began under this rule."""
        paths, address = self._memories.paths, self._request.address
        if os.path.exists(mark := f"{paths.data}/recall_announced"):
            return
        is_new = not earlier and self._memories.indexer.files.keys() <= {address}
        is_upgrade = any("model" in message and "turn" not in message for message in earlier[-2:])
        is_due = self._request.recall == "all" and (is_upgrade or not alone)
        if is_due or (is_new and not self._request.dry_run):
            with contextlib.suppress(OSError):  # it is not said at every question to one whose disk is full
                make_private(paths.data)
                os.close(os.open(mark, os.O_CREAT | os.O_EXCL, 0o600))
                if is_due:
                    reporter.notice(_NOW_SPANS_CONVERSATIONS)

    def _tell(self, places: Sequence[Address], reporter: Reporter) -> None:
        own = self._request.address
        others = [
            each.mode if each.name == own.name else each.name or "(default)" for each in places if each != own
        ]
        if (names := list(dict.fromkeys(others))) and isinstance(reporter, Call) and not self._has_told:
            more = f" and {len(names) - _NAMED_PLACES} more" if len(names) > _NAMED_PLACES else ""
            reporter.step(f"Recalled from {', '.join(names[:_NAMED_PLACES])}{more}")
            self._has_told = True
