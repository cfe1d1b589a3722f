"""Lays out a turn's requests: what changes least comes first, so that prompt caches keep serving it."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from repomaster.daemon.agents import history, modes, rules, steps
from repomaster.daemon.agents.refusals import Refusals
from repomaster.daemon.agents.steps import size
from repomaster.daemon.agents.surroundings import Surroundings
from repomaster.daemon.journal import Journal, progress, quotes
from repomaster.daemon.journal.events import Noted, Planned, Read, Summarized
from repomaster.daemon.journal.freshness import Stale
from repomaster.daemon.journal.recalled import SentPassages
from repomaster.daemon.memory import Context
from repomaster.daemon.models.protocol import ChatMessage, Image, Model, Prompt, alternate
from repomaster.daemon.sessions import SessionMessages
from repomaster.daemon.tools import Task, Tool
from repomaster.shared.messages import with_history
from repomaster.shared.notes import notes_text
from repomaster.shared.report import Reporter, Silent

_MAX_STEPS_CHARS = 200_000  # of the running turn, however large the window
_MAX_CARRIED_CHARS = 120_000  # of earlier turns' steps
_CARRIED_UNIT = 2000
_SLOW_MODEL_RULES_CHARS = 1000
_GAP_SEARCH = 40  # messages
_SHORT_ENDING_CHARS = 1000  # it fits in the room kept for the answer, so nothing is trimmed for it
_SUMMARY_CHARS = 6000
_COMPACTED = "Your own summary of this conversation so far:\n"
_SUMMARIZE = (
    "[{what} will now be replaced by a summary that you write. Call no tool. In at most {words} words, give all "
    "that you need to go on: what the user wants and has ruled out, what is done and checked, the files, names "
    "and commands that matter, what you learned, what failed, and what comes next. Keep what still holds of an "
    "earlier summary. Reply with the summary alone.]"
)


class _Conditions(NamedTuple):
    """The opening of the prompt, up to the question, is laid out anew only when these change."""

    room: int
    forgotten_phrases: int
    refusals: int
    is_crowded: bool  # this turn's steps need the room, so earlier turns give way


class SummaryRequest(NamedTuple):
    prompt: Prompt
    most_chars: int
    quotes: tuple[str, ...]
    last_call: int = 0


class Prompter:
    """`earlier` is the conversation before the question, and `question` the text that the model gets."""

    def __init__(
        self,
        mode: modes.Mode,
        task: Task,
        model: Model,
        tools: Sequence[Tool],
        earlier: SessionMessages,
        question: str,
        images: tuple[Image, ...],
        refusals: Refusals,
    ) -> None:
        self._task, self._model, self._earlier, self._refusals = task, model, earlier, refusals
        self._mode, self._tools = mode, tools
        self.question, self._images = question, images
        self.recalled: list[dict[str, object]] = []
        self._rules: list[rules.Rules] = []
        self._warn = functools.cache(task.client.notice)  # each warning once
        self._surroundings = Surroundings(task) if tools and mode.has_folder else None
        self._system = self._system_prompt()
        self._opening: list[ChatMessage] = []
        self._conditions = _Conditions(0, 0, 0, is_crowded=False)
        self._earlier_plan = "" if task.journal.of(Planned) else progress.open_plan(task.session_journal)
        self._summary_tried_at = 0
        self._stale: Stale = {}
        self._recalled_quotes: tuple[str, ...] = ()

    @property
    def tool_chars(self) -> int:
        return sum(tool.chars for tool in self._tools)

    async def prompt(self, room: int, ending: Sequence[ChatMessage] = ()) -> Prompt:
        """The next request, within `room` characters if history and older output can give way enough."""
        await self._make_room(room - size(ending) if size(ending) > _SHORT_ENDING_CHARS else room)
        return self._finished([*steps.fit(self._steps(), self._steps_room), *ending])

    async def steps_summary(self, room: int) -> SummaryRequest | None:
        """Due when the next request would drop steps. It begins as the last request did."""
        await self._make_room(room)
        whole, room = self._steps(), self._steps_room
        first_kept = steps.first_call(steps.fit(whole, room))
        if first_kept <= max(steps.first_call(whole), self._summary_tried_at):
            return None
        self._summary_tried_at = first_kept
        seen = steps.fit(steps.without_latest_step(whole), room)
        return self._summary_request(seen, "Your earlier steps", room)._replace(last_call=first_kept - 1)

    async def session_summary(self, room: int) -> SummaryRequest:
        await self._make_room(room)
        return self._summary_request(self._steps(), "This conversation", room - self.tool_chars)

    async def next_opening(self, messages: SessionMessages) -> Prompt | None:
        """How the next turn's request will begin, unless that is just what the model has read and said."""
        room = self._model.prompt_chars - self.tool_chars - self._system_chars
        context = await self._recall(messages, "", room, Silent())
        upcoming = alternate([*(await self._lay_out(context, room))[:-1], ChatMessage("user", "?")])
        answer = ChatMessage("assistant", messages[-1]["content"])
        if upcoming[:-1] == alternate([*self._opening, *self._steps(), answer]):
            return None
        return Prompt(upcoming, [tool.spec for tool in self._tools], max_tokens=1, background=True)

    def note_further_rules(self) -> None:
        """After a step: the rules of any subfolder that it touched, and of a repository that it moved to."""
        task = self._task
        if not self._mode.has_folder:
            return
        in_prompt = {message.content for message in self._opening}
        notes = [note for journal in task.earlier_journals.values() for note in journal.of(Noted)]
        notes = [note for note in notes if note.text in in_prompt] + task.journal.of(Noted)
        sent = {each.file for each in self._rules} | {file for note in notes for file in note.files}
        touched = rules.touched_paths(task.journal, task.folder)
        if more := rules.further_rules(task.paths, task.folder, touched, sent, self._warn, self._rules_chars):
            task.journal.record(rules.rules_note(more))

    async def _make_room(self, room: int) -> None:
        """What is oldest gives way first: the steps of earlier turns, before any of this one's."""
        was_crowded = self._conditions.is_crowded
        if await self._check_quotes():
            self._opening = []
        await self._open(
            _Conditions(room, len(self._task.journal.forgotten), self._refusals.attempts, was_crowded)
        )
        if size(self._steps()) > self._steps_room:
            await self._open(self._conditions._replace(is_crowded=True))

    async def _open(self, conditions: _Conditions) -> None:
        if self._opening and conditions == self._conditions:
            return
        task, self._conditions = self._task, conditions
        free = conditions.room - self.tool_chars - self._system_chars - len(self.question)
        free //= 4 if conditions.is_crowded else 1
        self._recalled_quotes = ()
        context = await self._recall(self._earlier, task.request, free, task.client)
        self._opening, self.recalled = await self._lay_out(context, free), list(context.sources)
        self._recalled_quotes = context.quotes
        if context.recalled:
            task.record_once(Read("local"))
            if self._tools and not task.journal.forgotten:
                task.journals.recalled.keep(
                    task.journal.turn, SentPassages(self._reader(), context.recalled, context.quotes)
                )

    def _quoted(self) -> set[str]:
        """The ids of the stored messages that the prompt may have words of, beside its recent turns."""
        task = self._task
        ids = quotes.quoted_in([*task.all_journals, task.session_journal]).union(self._recalled_quotes)
        return ids.union(*(each.quotes for each in self._earlier_passages().values())) - task.hidden

    async def _check_quotes(self) -> bool:
        """Whether any more of them have to be withheld."""
        self._task.hidden |= (hidden := await self._task.memory.hidden(self._quoted()))
        return bool(hidden)

    def _earlier_passages(self) -> dict[str, SentPassages]:
        task = self._task
        sent = task.journals.recalled.sent_to(self._reader(), task.earlier_journals)
        return {turn: each for turn, each in sent.items() if task.hidden.isdisjoint(each.quotes)}

    def _finished(self, after_opening: Sequence[ChatMessage]) -> Prompt:
        shown = not self._refusals.withholds_images
        messages = [*self._opening, *steps.with_images(after_opening, self._task.images, shown)]
        for phrase in self._task.journal.forgotten:
            messages = [replace(message, content=phrase.redact(message.content)) for message in messages]
        return Prompt(alternate(messages), [tool.spec for tool in self._tools])

    def _summary_request(self, seen: Sequence[ChatMessage], what: str, room: int) -> SummaryRequest:
        chars = min(room // 6, _SUMMARY_CHARS)
        instruction = ChatMessage("user", _SUMMARIZE.format(what=what, words=max(chars // 9, 30)))
        quoted = self._quoted() | {message["id"] for message in self._task.earlier if "id" in message}
        return SummaryRequest(
            replace(self._finished([*seen, instruction]), must_answer=True),
            max(chars, 300),
            tuple(sorted(quoted)),
        )

    @property
    def _system_chars(self) -> int:
        facts = self._surroundings.chars if self._surroundings else 0
        return len(self._system) + facts + len(self._task.settings.system)

    @property
    def _steps_room(self) -> int:
        return min(self._conditions.room - self.tool_chars - size(self._opening), _MAX_STEPS_CHARS)

    @property
    def _carries_steps(self) -> bool:
        """Whether earlier turns' steps may go as tool messages."""
        return bool(self._tools) and not self._conditions.is_crowded

    @property
    def _rules_chars(self) -> int:
        if self._model.policy.keep_prompt_prefix:
            return _SLOW_MODEL_RULES_CHARS
        return min(rules.MAX_RULES_CHARS, self._model.prompt_chars // 4)

    def _steps(self) -> list[ChatMessage]:
        rendered = steps.step_messages(self._task.readable(self._task.journal), self._stale)
        if self._tools and self._earlier_plan and not steps.shows_plan(self._opening, self._earlier_plan):
            return [*steps.plan_note(self._earlier_plan), *rendered]
        if self._tools or not (lines := steps.digest_lines(rendered)):
            return rendered
        # A model without tools, given a turn that another model began.
        return [ChatMessage("user", steps.digest(lines, self._model.history_chars // 2))]

    def _system_prompt(self) -> str:
        task, warn = self._task, self._warn
        if self._mode.has_folder:
            tell = Silent().notice if self._model.policy.keep_prompt_prefix else warn
            self._rules = rules.standing_rules(
                task.paths, task.folder, task.place.cwd, tell, self._rules_chars
            )
        notes = notes_text(task.paths, task.question.get("project", ""), warn) if task.keeps_history else ""
        task.has_notes = bool(notes) or bool(self._rules)
        task.has_outside_context |= any(each.scope for each in self._rules)
        parts = (
            modes.system_prompt(self._mode, task, bool(self._tools)),
            rules.rules_text(self._rules),
            notes,
        )
        return "\n\n".join(filter(None, parts))

    async def _recall(
        self, earlier: SessionMessages, question: str, room: int, reporter: Reporter
    ) -> Context:
        """Also tells the task which earlier turns its prompt holds."""
        task = self._task
        latest = await task.journals.find(task.address, history.follow_up_range(earlier))
        budget = min(task.settings.history_chars or self._model.history_chars, room)
        if latest or any("actions" in message for message in earlier[-2:]):
            budget = min(budget, self._shared_room(room) - self._carried_chars(room))
        budget -= len(history.NO_ANSWER) * len(history.unanswered(earlier[-_GAP_SEARCH:]))
        compacted = next(
            (s for s in reversed(task.readable(task.session_journal).of(Summarized)) if s.text), None
        )
        summary = f"{_COMPACTED}{compacted.text}" if compacted else ""
        context = await task.memory.context(earlier, question, budget - len(summary), self._model, reporter)
        if self._refusals.withholds_recall:
            context = replace(context, recalled="", sources=[], quotes=())
        task.earlier = context.recent
        if not task.settings.history_chars and self._carried_chars(room) == _MAX_CARRIED_CHARS:
            task.earlier = history.with_last_task(context.recent, earlier, latest)
        if compacted:
            task.earlier = history.since(task.earlier, compacted.last_message)
            context = replace(context, summary=f"{context.summary}\n\n{summary}".strip())
        task.earlier = self._refusals.acceptable(task.earlier)
        found: dict[str, Journal] = await task.journals.find(task.address, task.earlier)
        task.earlier_journals = {
            turn: each for turn, each in found.items() if turn != task.journal.turn or not question
        }
        task.has_outside_context |= bool(context.summary)
        await self._check_quotes()
        return context

    def _reader(self) -> object:
        return self._model.label, self._task.memory.reach

    def _shared_room(self, room: int) -> int:
        """For the history and the earlier steps together."""
        return min(self._task.settings.history_chars or room, room)

    def _carried_chars(self, room: int) -> int:
        if not self._carries_steps:
            return min(self._shared_room(room), self._model.history_chars) // 5
        half = self._shared_room(room) // 2
        # In round amounts, or each question's length would trim the same steps differently.
        return min(half - half % _CARRIED_UNIT if half > 4 * _CARRIED_UNIT else half, _MAX_CARRIED_CHARS)

    async def _lay_out(self, context: Context, room: int) -> list[ChatMessage]:
        task = self._task
        self._stale = await history.find_stale(task)
        facts = news = ""
        if self._surroundings:
            facts, task.earlier, news = await self._surroundings.describe(task.earlier)
        question = news + self.question
        question = with_history(context.recalled, question) if context.recalled else question
        used = len(context.summary) + len(question) - len(self.question)
        used += sum(len(message["content"]) + 2 for message in task.earlier)
        used += len(history.NO_ANSWER) * len(history.unanswered(task.earlier))
        for_steps = min(self._carried_chars(room), self._shared_room(room) - used - 2)
        recalled = {turn: each.text for turn, each in self._earlier_passages().items()}
        return [
            ChatMessage(
                "system",
                "\n\n".join(filter(None, (self._system, facts, task.settings.system, context.summary))),
            ),
            *await history.recent_messages(
                task, self._stale, recalled, for_steps, native=self._carries_steps
            ),
            ChatMessage("user", question, images=self._images),
        ]
