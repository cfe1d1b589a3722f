"""What one turn remembers: its context, the model's own look-ups, and the upkeep after it."""

import contextlib
import logging
import os
from collections.abc import Coroutine, Sequence

from repomaster.daemon.call import Call
from repomaster.daemon.conversations import Conversation
from repomaster.daemon.memory import Audience, Budget, Context, Memory, Question, Recalled
from repomaster.daemon.memory.audience import project_ids
from repomaster.daemon.memory.blame import Target, find_authors
from repomaster.daemon.memory.context import Layout
from repomaster.daemon.memory.paging import MessagePage, read_page
from repomaster.daemon.memory.tables import Summary
from repomaster.daemon.models.protocol import Model
from repomaster.daemon.sessions import SessionMessages
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.marks import Marks
from repomaster.shared.messages import Message
from repomaster.shared.naming import Address
from repomaster.shared.paths import Paths, make_private
from repomaster.shared.protocol.memory import Author, Hit
from repomaster.shared.protocol.turn import Ask
from repomaster.shared.recall.terms import question_terms
from repomaster.shared.report import Reporter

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
        question: Message,
        conversation: Conversation | None,
        memory: Memory,
        marks: Marks,
        paths: Paths,
    ) -> None:
        self._request, self._conversation = request, conversation
        self._session, self._project = question.get("session", ""), question.get("project", "")
        self._memory, self._marks, self._paths = memory, marks, paths
        self._layout: Layout | None = None  # the latest, which is the best guess at the next
        self._earlier = SessionMessages()  # those before this turn's question
        self._branch = question.get("branch", "")
        self._has_told = False
        self.reach = request.recall

    async def context(
        self, earlier: SessionMessages, question: str, budget: int, model: Model, reporter: Reporter
    ) -> Context:
        """What to send of the history, in `budget` characters. `earlier` does not hold the question."""
        request, settings, conversation = self._request, self._request.settings, self._conversation
        if question:
            self._earlier = earlier
        if conversation is None or budget <= 0:
            return Context("", [], "")
        await self._memory.catalog.files.refresh()
        audience = self.audience()
        alone = audience.is_alone(self._memory.catalog.files.stamps)
        layout = self._layout = Layout(budget, model.policy.keep_prompt_prefix, alone)
        if question:
            self._announce(earlier, alone, reporter)
        start, whole = layout.start(earlier)
        if whole and self._is_only_session(conversation, layout):
            return Context("", layout.recent(earlier, start, whole, ()), "")

        recent, recalled = layout.recent(earlier, start, whole, question_terms(question)), Recalled()
        try:
            is_summarized = settings.summaries and not whole
            stored = await conversation.summarizer.stored(self._session) if is_summarized else Summary()
            summary = conversation.summarizer.for_prompt(self._session, stored, layout, start)
            if question and (room := layout.room_for_recall(summary, recent)) > 0:
                asked = self._question(question, earlier, start)
                # A question waits for nothing slow, but the next one will find it done.
                waiting = reporter if request.dry_run else None
                recalled = await self._memory.recall(
                    asked, audience, Budget(room, cautious=layout.keep_prefix), waiting
                )
        except Exception as error:  # the index is only a cache, so the question goes out whatever ails it
            _log.exception("Recall failed")
            reporter.notice(
                f"Warning: nothing is recalled ({type(error).__name__}); see `repomaster daemon logs`."
            )
            return Context("", recent, "")
        if not recalled.text:
            return Context(summary, recent if whole else layout.widened(earlier, summary, recent), "")
        self._tell(recalled.hits, reporter)
        sources = [
            {key: value for key, value in hit.items() if key not in ("text", "score")}
            for hit in recalled.hits
        ]
        return Context(summary, recent, recalled.text, sources, recalled.quotes)

    async def search(self, query: str, chars: int, reporter: Reporter) -> Recalled:
        asked = self._question(query, self._earlier, len(self._earlier))
        return await self._memory.recall(asked, self.audience(), Budget(chars, _HITS), reporter)

    async def read(self, address: Address, id: str, number: int, offset: int, chars: int) -> MessagePage:
        return await read_page(self._memory.catalog, self.audience(), address, id, number, offset, chars)

    async def blame(self, target: Target, reporter: Reporter) -> tuple[list[Author], tuple[str, ...]]:
        return await find_authors(self._memory.catalog, target, self.audience(), reporter)

    async def hidden(self, ids: set[str]) -> set[str]:
        """Those of the messages that were erased, or that this turn's model may not see."""
        if self._conversation is None or not ids:
            return ids
        return await self._memory.catalog.hidden(ids, self.audience())

    def after_turn(self, messages: SessionMessages, model: Model, reporter: Reporter) -> None:
        """Start to bring the index and the summary up to date."""
        conversation, layout, indexer = self._conversation, self._layout, self._memory.indexer
        if conversation is None or layout is None:
            return
        whole, stamp = layout.fits_whole(messages), conversation.snapshot.stamp
        is_all = whole and self._is_only_session(conversation, layout)
        indexer.index_in_background(self._request.settings, reporter, begin=not is_all)

        async def summarize() -> None:
            await indexer.model_jobs.wait((conversation.address, "read ahead"))
            await conversation.summarizer.advance(
                self._session, messages, messages.numbers, stamp, layout, model
            )

        if self._request.settings.summaries and not whole:
            indexer.model_jobs.start((conversation.address, "summary"), summarize())

    def read_ahead(self, work: Coroutine[None, None, None]) -> None:
        """Run work that lays out the next context. The summary waits for it."""
        self._memory.indexer.model_jobs.start((self._request.address, "read ahead"), work)

    def audience(self) -> Audience:
        request, settings = self._request, self._request.settings
        if self._conversation is None:
            raise RepoMasterError("This question was asked without history.")
        try:
            privacy, projects = self._marks.privacy(), project_ids(self._marks, self._project)
        except OSError:  # any session might be private
            privacy, projects = None, frozenset()
        return Audience(
            request.address.user_id,
            privacy,
            sees_local=settings.share_local or settings.model.is_local,
            project=self._project,
            projects=projects,
            branch=self._branch,
            reach=self.reach,
            session=self._session,
            own=request.address,
            is_our_turn=True,
        )

    def _is_only_session(self, conversation: Conversation, layout: Layout) -> bool:
        """Whether there is no other to recall from."""
        return layout.alone and not conversation.has_session_other_than(self._session)

    def _question(self, text: str, earlier: SessionMessages, recent_start: int) -> Question:
        numbers = earlier.numbers
        return Question(
            text,
            self._request.settings,
            conversation=earlier.conversation,
            recent=numbers[recent_start:],
            turn_start=numbers[-1] + 1 if numbers else 0,
        )

    def _announce(self, earlier: Sequence[Message], alone: bool, reporter: Reporter) -> None:
        """Once, and not to those whose history began under this rule."""
        paths, address = self._paths, self._request.address
        if os.path.exists(mark := f"{paths.data}/recall_announced"):
            return
        is_new = not earlier and self._memory.catalog.files.stamps.keys() <= {address}
        is_upgrade = any("model" in message and "turn" not in message for message in earlier[-2:])
        is_due = self._request.recall == "all" and (is_upgrade or not alone)
        if is_due or (is_new and not self._request.dry_run):
            with contextlib.suppress(OSError):  # it is not said at every question to one whose disk is full
                make_private(paths.data)
                os.close(os.open(mark, os.O_CREAT | os.O_EXCL, 0o600))
                if is_due:
                    reporter.notice(_NOW_SPANS_CONVERSATIONS)

    def _tell(self, hits: Sequence[Hit], reporter: Reporter) -> None:
        own = self._request.address
        places = (own._replace(name=hit["conversation"], mode=hit["mode"]) for hit in hits)
        others = [
            each.mode if each.name == own.name else each.name or "(default)" for each in places if each != own
        ]
        if (names := list(dict.fromkeys(others))) and isinstance(reporter, Call) and not self._has_told:
            more = f" and {len(names) - _NAMED_PLACES} more" if len(names) > _NAMED_PLACES else ""
            reporter.step(f"Recalled from {', '.join(names[:_NAMED_PLACES])}{more}")
            self._has_told = True
