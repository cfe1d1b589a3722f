"""A passage that recall has found, and how it is shown: as a hit, or in a transcript."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from repomaster.daemon.memory.audience import Session
from repomaster.shared.messages import Message, as_message, fields_of, well_formed
from repomaster.shared.naming import Address
from repomaster.shared.projects import project_label
from repomaster.shared.protocol.memory import Hit
from repomaster.shared.recall.packing import Excerpt
from repomaster.shared.recall.passages import beginning
from repomaster.shared.recall.retrieval import HIT_CHARS
from repomaster.shared.recall.transcript import date_line, transcript


class Found(NamedTuple):
    session: Session
    id: str
    excerpt: Excerpt
    score: float = 0.0


def as_hit(found: Found) -> Hit:
    session, message = found.session, found.excerpt.message
    return Hit(
        text=beginning(well_formed(message["content"]), HIT_CHARS),
        conversation=session.address.name,
        mode=session.address.mode,
        number=found.excerpt.number + 1,
        time=message.get("time"),
        score=round(found.score, 4),
        id=found.id,
        session=session.id,
        title=session.title,
    )


def origin_label(session: Session) -> str:
    address, project = session.address, project_label(session.project)
    details = [address.name or "the default conversation"]
    details += [address.mode] if address.mode != "unified" else []
    details += [f"project {project}"] if project not in details[0] else []
    return ", ".join([*details, f'"{session.title}"'] if session.is_titled else details)


def _placed(message: Message, where: str) -> Message:
    return as_message(fields_of(message) | {"where": where}) if where else message


def heading_length(where: str) -> int:
    return len(date_line(_placed({"role": "", "content": "", "time": "2000-01-01"}, where)))


def in_time_order(found: Iterable[Found]) -> list[Found]:
    """One session's messages of one day stay together."""
    days: dict[tuple[Address, str, str], list[Found]] = {}
    for each in sorted(found, key=lambda each: (each.excerpt.moment, each.session.key, each.excerpt.number)):
        day = each.excerpt.message.get("time", "")[:10]
        days.setdefault((each.session.address, each.session.id, day), []).append(each)
    return [each for day in days.values() for each in sorted(day, key=lambda each: each.excerpt.number)]


def as_transcript(found: Iterable[Found], where: Callable[[Session], str]) -> str:
    numbered, place, following = {}, 0, None
    for session, _, excerpt, _ in found:
        place += 1 if (session.address, excerpt.number) == following else 2
        numbered[place] = _placed(excerpt.message, where(session))
        following = session.address, excerpt.number + 1
    return transcript(numbered)
