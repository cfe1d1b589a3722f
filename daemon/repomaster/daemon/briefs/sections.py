"""What a brief says of one session."""

from collections.abc import Sequence
from datetime import tzinfo
from typing import NamedTuple

from repomaster.daemon.briefs.choosing import words_of
from repomaster.daemon.briefs.quotations import Line, laid_out, one_line
from repomaster.daemon.memory.audience import OURS, Session
from repomaster.shared.exchange import without_preamble
from repomaster.shared.messages import Message, clip
from repomaster.shared.projects import project_label
from repomaster.shared.timeline import parse_time
from repomaster.shared.work import NO_REPLY, aside_spans

_WEIGHTS = (1.6, 1.0, 1.0)  # of the sessions' shares of the room
_NAME_CHARS = 60
_FILES_CHARS = 150
_SIGN_OFF_CHARS = 200  # a last reply below this, such as "Committed.", does not say what was done


class Quotations(NamedTuple):
    lines: Sequence[str] = ()
    sessions: Sequence[str] = ()  # their ids, best first
    messages: Sequence[str] = ()  # the ids of those that need not be quoted again


class EarlierSession(NamedTuple):
    session: Session
    messages: Sequence[Message]
    passage: Message | None = None  # as much of one as best matches the prompt
    zone: tzinfo | None = None  # the user's

    @property
    def requests(self) -> list[Message]:
        return [each for each in self.messages if each["role"] == "user" and "command" not in each]

    @property
    def last_reply(self) -> Message | None:
        replies = (each for each in reversed(self.messages) if each["role"] != "user")
        return next((each for each in replies if each["content"] != NO_REPLY), None)

    @property
    def ends(self) -> list[str]:
        """The ids of its first request and its last reply."""
        return [each["id"] for each in (*self.requests[:1], self.last_reply) if each]

    def with_passage_among(self, ids: Sequence[str]) -> "EarlierSession":
        """With one of these messages as its passage, if it holds any."""
        wanted = set(ids).difference(self.ends)
        among = [each for each in self.messages if each["id"] in wanted]
        if not among or (self.passage and self.passage["id"] in ids):
            return self
        return self._replace(passage=among[-1])


def summaries(
    read: Sequence[EarlierSession], prompt: str, chars: int, told: Sequence[str] = ()
) -> Quotations:
    """Each session's request, outcome and files, unless it is `told`, and its passage if that adds to them."""
    asked, blocks = words_of(prompt), []
    for earlier, weight in zip(read, _WEIGHTS, strict=False):
        block = [heading(earlier), *(() if earlier.session.id in told else _summary(earlier, weight))]
        if passage := earlier.passage:
            alone = " ".join(laid_out(block, int(chars * weight / sum(_WEIGHTS[: len(read)]))))
            is_said = len(block) > 1 and all(one_line(line.quotation) in alone for line in block)
            adds_words = asked & words_of(passage["content"]) - words_of(alone)
            if not (is_said and passage["id"] in earlier.ends) or adds_words:
                block.append(passage_line(passage, earlier.zone, weight))
        blocks.append(block)
    lines = [line for block in blocks for line in block]
    texts = laid_out(lines, chars, asked)
    whole = [
        line.message for line, text in zip(lines, texts, strict=True) if one_line(line.quotation) in text
    ]
    messages = [*filter(None, whole), *(each.passage["id"] for each in read if each.passage)]
    return Quotations(texts, [each.session.id for each in read], messages)


def heading(earlier: EarlierSession) -> Line:
    session = earlier.session
    details = [
        _day(session.last_time, earlier.zone),
        session.source or OURS,
        session.project and f"project {project_label(session.project)}",
        session.branch and f"branch {session.branch}",
        f"session {session.id}",
    ]
    return Line(f"## {', '.join(clip(each, _NAME_CHARS) for each in details if each)}")


def _summary(earlier: EarlierSession, weight: float) -> list[Line]:
    lines = [quoted("Request:", request, weight) for request in earlier.requests[:1]]
    if reply := earlier.last_reply:
        editing = next((each for each in reversed(earlier.messages) if "edits" in each), reply)
        if (
            editing is not reply
            and len(reply["content"]) < _SIGN_OFF_CHARS
            and editing["content"] != NO_REPLY
        ):
            lines.append(quoted("After its last edit:", editing, 1.5 * weight))
        lines.append(quoted("Outcome:", reply, 1.5 * weight))
    if files := earlier.session.files:
        shown = [path for at, path in enumerate(files) if len(", ".join(files[: at + 1])) <= _FILES_CHARS]
        more = f" and {len(files) - len(shown)} more" * (len(shown) < len(files))
        lines.append(
            Line(f"Files: {', '.join(shown) or clip(files[0], _FILES_CHARS)}{more if shown else ''}")
        )
    return lines


def _day(time: str, zone: tzinfo | None) -> str:
    return f"{parsed.astimezone(zone):%Y-%m-%d}" if (parsed := parse_time(time)) else "undated"


def passage_line(passage: Message, zone: tzinfo | None, weight: float) -> Line:
    label = f"Passage ({_day(passage.get('time', ''), zone)}):"
    return Line(label, passage["content"], 3 * weight, is_match=True)


def quoted(label: str, message: Message, weight: float) -> Line:
    """Without the asides or a front end's preamble, unless there is nothing else."""
    text = without_preamble(message["content"]) if message["role"] == "user" else message["content"]
    for start, end in reversed(aside_spans(message)):
        text = text[:start] + text[end:]
    return Line(
        label, text.strip() or message["content"], weight, "" if "actions" in message else message["id"]
    )
