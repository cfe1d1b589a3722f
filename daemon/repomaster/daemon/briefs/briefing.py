"""From a prompt to a brief. A hook says little, once; saying nothing is the normal case."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from repomaster.daemon.briefs import prompts, sections
from repomaster.daemon.briefs.choosing import SESSIONS, choose, words_of
from repomaster.daemon.briefs.handover import handover
from repomaster.daemon.briefs.quotations import Line, laid_out
from repomaster.daemon.briefs.sections import EarlierSession, Quotations
from repomaster.daemon.memory import Audience, Budget, Memory, Question, Recalled, Session
from repomaster.daemon.memory.audience import with_id_prefix
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.exchange import without_preamble
from repomaster.shared.messages import Message, clip
from repomaster.shared.projects import branch_of
from repomaster.shared.protocol.memory import Hit
from repomaster.shared.quoting import PLACEHOLDER
from repomaster.shared.report import Reporter
from repomaster.shared.settings import Settings
from repomaster.shared.timeline import zone_of

if TYPE_CHECKING:
    from repomaster.shared.recall.relevance import Verdict

_HITS = 8
_CLOSE_SECOND = 0.8  # of the best score
_CONSIDERED = 300  # of the latest sessions, beside those that match
_OPENING, _SUMMED_UP, _HANDED_OVER = 4, 16, 600  # how many messages are read, of the first and the last
_SIDE_QUESTIONS = 5  # in a row, at most, are passed over


class Briefing:
    """One request. After `deadline`, on the event loop's clock, it goes on with what is indexed."""

    def __init__(
        self,
        memory: Memory,
        audience: Audience,
        settings: Settings,
        reporter: Reporter,
        deadline: float | None = None,
    ) -> None:
        self._memory, self._catalog, self._settings = memory, memory.catalog, settings
        self._reporter, self._deadline = reporter, deadline
        self._anywhere, self._here = audience, replace(audience, reach="project")
        self._has_waited = False

    async def first(self, prompt: str, chars: int) -> Quotations:
        """For a session's first prompt: up to three sessions, unless it is a general question."""
        if not (prompt := without_preamble(prompt)):
            return Quotations()
        if prompts.asks_only_where_work_stands(prompt):
            return await self.handover(chars)
        verdict = await self._judge(prompt, self._anywhere)
        related, looks_back = bool(verdict and verdict.related), _looks_back(prompt, verdict)
        if not (related or prompts.is_about_the_work(prompt)):
            return Quotations()
        hits = await self._search(prompt, self._anywhere if looks_back else self._here)
        # The best match may be the answer, whichever files its session changed.
        leading = (
            _leading(hits, _CLOSE_SECOND if looks_back else 1) if prompts.is_question(prompt) else hits[:1]
        )
        chosen = await self._sessions_of(leading if related else ())
        if not (chosen or prompts.is_about_the_work(prompt)):  # it was related to another project only
            return Quotations()
        if not (chosen and looks_back and prompts.is_question(prompt)):
            chosen = await self._choose(prompt, hits, chosen)
        return await self._quote(chosen, prompt, hits, chars)

    async def later(self, prompt: str, told: Sequence[str], chars: int) -> Quotations:
        """Only for an error or a rare name that was met before, or a question about the past."""
        # In the middle of a session, "What is left to do?" is about that session.
        if not (prompt := without_preamble(prompt)) or prompts.asks_only_where_work_stands(prompt):
            return Quotations()
        verdict = await self._judge(prompt, audience := self._anywhere)
        if not _looks_back(prompt, verdict):
            if verdict and verdict.strong:
                verdict = await self._judge(prompt, audience := self._here)
            if not (verdict and verdict.strong and verdict.rare_name):
                return Quotations()
        hits = _leading(await self._search(prompt, audience), _CLOSE_SECOND)
        # Otherwise the same prompt would bring the next best each time.
        if any(hit["id"] in told for hit in _leading(hits, 1)[-1:]):
            return Quotations()
        hits = [hit for hit in hits if hit["id"] not in told]
        return await self._quote(await self._sessions_of(hits), prompt, hits, chars, told)

    async def again(self, told: Sequence[str], chars: int) -> Quotations:
        """After a compaction: the sessions that it was told of, or else those that bear on what it is doing."""
        own = await self._catalog.session(self._anywhere.session)
        requests = (await self._read(own)).requests if own else []
        prompt = "\n".join(each["content"] for each in [*requests[:1], *requests[1:][-2:]])
        first = await self._with_ids(told)
        hits = await self._search(prompt, self._anywhere if first else self._here) if prompt.strip() else []
        chosen = first[:SESSIONS] or await self._choose(prompt, hits, ())
        read = [
            (await self._read(session, hits, _HANDED_OVER)).with_passage_among(told) for session in chosen
        ]
        return sections.summaries(read, prompt, chars)

    async def handover(self, chars: int, session_id: str = "", question: str = "") -> Quotations:
        """Of that session, or of the latest here in which work was done."""
        sessions = await self._sessions(self._anywhere if session_id else self._here)
        if not (sessions or session_id):
            return Quotations()
        chosen = _named(session_id, sessions) if session_id else await self._latest_work(sessions)
        hits = await self._search(question, self._anywhere) if question.strip() else ()
        earlier = await self._read(chosen, hits, _HANDED_OVER)
        root = self._here.folder if self._here.recalls(chosen) else ""
        lines = await asyncio.to_thread(handover, earlier, root, chars)
        others = [] if session_id else [each for each in sessions if each != chosen][: SESSIONS - 1]
        # One that began with a handover has its goal from the session before.
        is_continued = any(PLACEHOLDER in each["content"] for each in earlier.requests[:1])
        for other in [await self._read(session) for session in others]:
            goals = [sections.quoted("Goal:", each, 3) for each in other.requests[:1] if is_continued]
            lines += [sections.heading(other), *(goals or [Line("Title:", other.session.title)])]
        ids = [each.id for each in (chosen, *others)]
        return Quotations(laid_out(lines, chars, words_of(question)), ids)

    async def _latest_work(self, sessions: Sequence[Session]) -> Session:
        """A single question that was asked on the side is not where the work stands."""
        for session in sessions[:_SIDE_QUESTIONS]:
            if session.messages != 2 or any(
                "actions" in each for each in (await self._read(session)).messages
            ):
                return session
        return sessions[0]

    async def _choose(self, prompt: str, hits: Sequence[Hit], first: Sequence[Session]) -> list[Session]:
        matches = {hit["session"]: hit["score"] for hit in reversed(hits)}
        sessions = await self._sessions(self._here)
        considered = [
            each
            for age, each in enumerate(sessions)
            if each.id in matches or (age < _CONSIDERED and (each.project or each.cwd))
        ]
        return choose(considered, prompt, branch_of(self._here.folder), matches, first)

    async def _quote(
        self,
        chosen: Sequence[Session],
        prompt: str,
        hits: Sequence[Hit],
        chars: int,
        told: Sequence[str] = (),
    ) -> Quotations:
        read = [await self._read(session, hits) for session in chosen[:SESSIONS]]
        return sections.summaries(read, prompt, chars, told)

    async def _read(
        self, session: Session, hits: Sequence[Hit] = (), last: int = _SUMMED_UP
    ) -> EarlierSession:
        messages = [message for _, message in await self._catalog.messages(session, last, _OPENING)]
        passages = (
            Message(role="", content=hit["text"], id=hit["id"], time=hit["time"] or "")
            for hit in hits
            if hit["session"] == session.id
        )
        return EarlierSession(session, messages, next(passages, None), zone_of(self._settings.zone))

    async def _sessions(self, audience: Audience) -> list[Session]:
        """The latest first."""
        every = await self._catalog.sessions(audience.user_id, self._reporter, quick=True)
        return [each for each in every if each.id != audience.session and audience.recalls(each)]

    async def _sessions_of(self, hits: Sequence[Hit]) -> list[Session]:
        return await self._with_ids([hit["session"] for hit in hits])

    async def _with_ids(self, ids: Sequence[str]) -> list[Session]:
        """In that order, as far as they may be seen."""
        by_id = {
            each.id: each for each in await self._catalog.sessions_with(ids) if self._anywhere.recalls(each)
        }
        return [by_id[id] for id in dict.fromkeys(ids) if id in by_id]

    async def _search(self, prompt: str, audience: Audience) -> Sequence[Hit]:
        return (await self._recall(prompt, audience, Budget(hits=_HITS))).hits

    async def _judge(self, prompt: str, audience: Audience) -> "Verdict | None":
        return (await self._recall(prompt, audience, Budget(judges=True))).verdict

    async def _recall(self, prompt: str, audience: Audience, budget: Budget) -> Recalled:
        question = Question(prompt, self._settings)
        if not self._has_waited:
            self._has_waited = True
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(self._deadline):
                    return await self._memory.recall(question, audience, budget, self._reporter)
        return await self._memory.recall(question, audience, budget)


def _looks_back(prompt: str, verdict: "Verdict | None") -> bool:
    """Whether it asks about the past or holds an error that was met before, in whichever project."""
    if not (verdict and verdict.related):
        return False
    return verdict.exact_error or (verdict.about_past and prompts.is_short(prompt))


def _leading(hits: Sequence[Hit], share: float) -> list[Hit]:
    """Those with this share of the best score. A correction has the score of what it corrects."""
    return [hit for hit in hits if hit["score"] >= share * hits[0]["score"]]


def _named(typed: str, sessions: Sequence[Session]) -> Session:
    found = with_id_prefix(typed, sessions)
    if not found:
        raise RepoMasterError(
            f"No session that may be shared has the id {clip(typed, 60)!r}; see `repomaster sessions`."
        )
    if len({each.id for each in found}) > 1:
        raise RepoMasterError(f"Several sessions' ids begin with {typed!r}; give more of it.")
    return found[0]
