"""A turn's question and answer, as they are stored."""

from collections.abc import Sequence
from datetime import datetime

from repomaster.shared.messages import Message, clip, repository_task, split_repository_task
from repomaster.shared.protocol.turn import Answer, Ask

_MAX_RECORDS = 20


def stored_question(ask: Ask) -> Message:
    place, text = ask.place, ask.question.strip()
    content = repository_task(text, place.repository) if place.repository else text
    inputs = {"inputs": "\n".join(place.inputs)} if place.inputs else {}
    attached = {"attached": "yes"} if place.attached else {}
    return {"role": "user", "content": content, "time": _now(), **inputs, **attached}


def is_question_of(message: Message, ask: Ask) -> bool:
    forms = message["content"], split_repository_task(message["content"])[0]
    return message["role"] == "user" and ask.question.strip() in (form.strip() for form in forms)


def stored_reply(answer: Answer, records: Sequence[str]) -> Message | None:
    """The answer with a record of what was done for it, or None when there is neither."""
    if len(records) > _MAX_RECORDS:
        records = [f"{len(records) - _MAX_RECORDS} earlier steps", *records[-_MAX_RECORDS:]]
    done = f"[Actions: {'; '.join(clip(record, 160) for record in records)}]" if records else ""
    if not (content := f"{answer['answer']}\n\n{done}".strip()):
        return None
    status = {} if answer["status"] == "complete" else {"status": answer["status"]}
    return {"role": "assistant", "content": content, "time": _now(), "model": answer["model"], **status}


def _now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")
