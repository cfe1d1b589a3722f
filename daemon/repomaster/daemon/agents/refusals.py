"""Keeps what a provider refused in one turn from failing every later one.

An error seldom says which part of a prompt it is about. So a refused request is sent again without the likely
parts of earlier turns, and if that one is accepted, the session's journal keeps them from that model.
"""

from collections.abc import Sequence

from repomaster.daemon.journal.events import Refused
from repomaster.daemon.models.protocol import PromptRefused
from repomaster.daemon.tools import Task
from repomaster.shared.exchange import is_unfinished
from repomaster.shared.messages import Message, as_message, fields_of

_NO_IMAGES = "[An image was attached here, which the provider refused.]"
_NO_TURN = "[A message is left out here, because the provider refused it.]"


class Refusals:
    def __init__(self, task: Task, model: str) -> None:
        self._task, self._model = task, model
        self._trial: list[Refused] = []  # left out to see whether that helps
        self.withholds_recall = False
        self.withholds_images = False  # those that this turn's steps read

    @property
    def attempts(self) -> int:
        """Changes whenever the prompt has to."""
        return len(self._trial) + self.withholds_recall + self.withholds_images

    def acceptable(self, messages: Sequence[Message]) -> list[Message]:
        images, turns = self._marked("images"), self._marked("turn")
        kept: list[Message] = []
        is_left_out = False
        for message in messages:
            if message["role"] == "user" and (is_left_out := _key(message) in turns):
                kept.append({"role": "user", "content": _NO_TURN})
            elif "images" in message and _key(message) in images:
                rest = as_message({k: v for k, v in fields_of(message).items() if k != "images"})
                kept.append(rest | {"content": f"{message['content']}\n{_NO_IMAGES}", "attached": "yes"})
            elif not is_left_out:
                kept.append(message)
        return kept

    def leave_out_more(self, refusal: PromptRefused, has_recalled: bool) -> bool:
        """False when no suspect is left, and this turn's own content is the likely cause."""
        earlier, before = self._task.earlier, self.attempts
        if refusal.about != "text" and self._task.images and not self.withholds_images:
            self.withholds_images = True
        elif refusal.about != "text":
            self._trial += (Refused(self._model, _key(m), "images") for m in earlier if "images" in m)
        if self.attempts == before:
            suspects = self._marked("nothing")
            self._trial += (
                Refused(self._model, _key(question), "turn")
                for question in _without_whole_answer(earlier)
                if _key(question) and (refusal.about == "text" or _key(question) in suspects)
            )
            self.withholds_recall |= has_recalled and refusal.about == "text"
        return self.attempts > before

    def accepted(self) -> None:
        session = self._task.session_journal
        if confirmed := [mark for mark in self._trial if mark not in session.events]:
            session.record(*confirmed)
            what = "question" if confirmed[-1].left_out == "turn" else "image"
            self._task.client.notice(f"{self._model} refuses an earlier {what}, so that is left out.")

    def refused(self, refusal: PromptRefused) -> None:
        """This turn ends in a refusal."""
        question = self._task.question
        blames_images = refusal.about == "image" and "images" in question
        mark = Refused(self._model, _key(question), "images" if blames_images else "nothing")
        self._task.session_journal.record(mark)

    def _marked(self, left_out: str) -> set[str]:
        marks = (*self._task.session_journal.of(Refused), *self._trial)
        return {mark.question for mark in marks if mark.model == self._model and mark.left_out == left_out}


def _key(question: Message) -> str:
    return question.get("id") or question.get("turn", "")


def _without_whole_answer(messages: Sequence[Message]) -> list[Message]:
    questions: list[Message] = []
    for message in messages:
        if message["role"] == "user":
            questions.append(message)
        elif questions and not is_unfinished(message):
            questions.pop()
    return questions
