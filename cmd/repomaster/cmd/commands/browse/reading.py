"""The part of a session that has been loaded, as rows to scroll through. Only rows in sight are laid out."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from repomaster.cmd import render
from repomaster.cmd.render.markdown import markdown_rows
from repomaster.cmd.render.marking import MARK, Marker
from repomaster.cmd.render.safety import one_line, safe
from repomaster.cmd.render.spans import BLUE, BOLD, DIM, GREEN, RED, Span, chop, fit_spans, fold, unpaint
from repomaster.shared.messages import Message, as_message, speaker
from repomaster.shared.timeline import parse_time
from repomaster.shared.work import aside_spans, steps_of

Row = list[Span]
Numbered = Sequence[tuple[int, Message]]

END = 2**31  # past the number of any message

_BLOCK_CHARS = 5000
_KEPT_BLOCKS = 300  # as rows
_MARGIN_BLOCKS = 60  # loaded ahead of those in sight
_FENCE = re.compile(r"^ *```", re.MULTILINE)


class Block(NamedTuple):
    """A piece of a message that is small enough to lay out between two keys."""

    number: int
    kind: Literal["user", "assistant", "question", "reply", "aside", "summary", "steps"]
    text: str


def blocks_of(number: int, message: Message) -> Iterator[Block]:
    content, steps, moment = message["content"], steps_of(message), parse_time(message.get("time", ""))
    details = [f"{moment.astimezone():%Y-%m-%d %H:%M}" if moment else "", message.get("status", "")]
    heading = " · ".join(filter(None, [speaker(message), *details]))
    yield Block(number, "user" if message["role"] == "user" else "assistant", heading)
    if steps:
        failed = sum(step.outcome == "failed" for step in steps)
        yield Block(number, "summary", render.count(len(steps), "step") + f", {failed} failed" * (failed > 0))
        yield from (Block(number, "steps", piece) for piece in _pieces(message["actions"]))
    if message["role"] == "user":
        yield from (Block(number, "question", piece) for piece in _pieces(content))
        return
    edges = [0, *itertools.chain(*aside_spans(message)), len(content)]
    for place, (start, end) in enumerate(itertools.pairwise(edges)):
        in_code = False
        for piece in _pieces(content[start:end]):
            yield Block(number, "aside" if place % 2 else "reply", "```\n" * in_code + piece)
            in_code ^= len(_FENCE.findall(piece)) % 2 == 1


def _pieces(text: str) -> Iterator[str]:
    text, start = text.strip("\n"), 0
    while start < len(text):
        end = start + _BLOCK_CHARS
        if end < len(text):
            end = text.rfind("\n", start, end) + 1 or text.rfind(" ", start, end) + 1 or end
        yield text[start:end].removesuffix("\n")
        start = end


class Reading:
    def __init__(self, marker: Marker) -> None:
        self.marker, self.shows_steps = marker, False
        self.blocks: list[Block] = []
        self.has_earlier = self.has_later = True
        self._top, self._skipped = 0, 0  # the first block in sight, and its rows above the screen
        self._bottom = 0
        self._sought = 0  # the message whose match is to come into sight, once the size is known
        self._width, self._height = 80, 20
        self._laid_out: dict[tuple[Block, int, bool], list[Row]] = {}

    def add(self, page: Numbered, *, earlier: bool) -> None:
        blocks = [block for number, message in page for block in blocks_of(number, message)]
        if earlier:
            self.blocks[:0], self.has_earlier = blocks, bool(page)
            self._top, self._bottom = self._top + len(blocks), self._bottom + len(blocks)
        else:
            self.blocks += blocks
            self.has_later = bool(page)

    @property
    def needs_earlier(self) -> bool:
        return self.has_earlier and self._top < _MARGIN_BLOCKS

    @property
    def needs_later(self) -> bool:
        return self.has_later and len(self.blocks) - self._bottom < _MARGIN_BLOCKS

    def seek(self, number: int) -> None:
        self._sought = number

    def turn_page(self, direction: int) -> None:
        self.scroll(direction * max(self._height - 2, 1))

    def scroll(self, rows: int) -> None:
        self._move(rows)
        if missing := self._height - len(self._in_sight()):
            self._move(-missing)

    def rows(self, width: int, height: int) -> list[Row]:
        if (width, height) != (self._width, self._height):
            self._width, self._height = width, height
            self._skipped = max(min(self._skipped, len(self._rows_of(self._top)) - 1), 0)
        if self._sought == END and self.blocks:
            self._top = len(self.blocks) - 1
            self._skipped = len(self._rows_of(self._top))
        elif self._sought:
            self._go_to_match(self._sought)
        self._sought = 0
        self.scroll(0)
        return self._in_sight()

    def _go_to_match(self, number: int) -> None:
        """A hit is a reply together with its request, so the words may be in the message before."""
        numbers = [block.number for block in self.blocks]
        before = max((each for each in numbers if each < number), default=number)
        near = [at for wanted in (number, before) for at, each in enumerate(numbers) if each == wanted]
        self._top = max(near, key=lambda at: self.marker.weight(self.blocks[at].text), default=self._top)
        marked = ["".join(text for text, style in row if style == MARK) for row in self._rows_of(self._top)]
        self._skipped = max(range(len(marked)), key=lambda at: self.marker.weight(marked[at]), default=0)
        self._move(-(self._height // 3))

    def _move(self, rows: int) -> None:
        self._skipped += rows
        while self._skipped < 0 and self._top > 0:
            self._top -= 1
            self._skipped += len(self._rows_of(self._top))
        while self._top < len(self.blocks) - 1 and self._skipped >= len(self._rows_of(self._top)):
            self._skipped -= len(self._rows_of(self._top))
            self._top += 1
        self._skipped = max(min(self._skipped, len(self._rows_of(self._top))), 0)

    def _in_sight(self) -> list[Row]:
        rows, self._bottom = self._rows_of(self._top)[self._skipped :], self._top
        while len(rows) < self._height and self._bottom < len(self.blocks) - 1:
            self._bottom += 1
            rows += self._rows_of(self._bottom)
        return rows[: self._height]

    def _rows_of(self, at: int) -> list[Row]:
        if at >= len(self.blocks):
            return []
        block = self.blocks[at]
        if (key := (block, self._width, self.shows_steps)) not in self._laid_out:
            if len(self._laid_out) > _KEPT_BLOCKS:
                self._laid_out.clear()
            self._laid_out[key] = self._lay_out(block)
        rows = self._laid_out[key]
        follows_prose = at > 0 and self.blocks[at - 1].kind in {"aside", "reply"} - {block.kind}
        has_gap = block.kind in ("user", "assistant") or (follows_prose and self.shows_steps)
        return [[], *rows] if has_gap and rows else rows

    def _lay_out(self, block: Block) -> list[Row]:
        """Folded steps and asides still show what matches."""
        text, width, marker = safe(block.text), self._width, self.marker
        match block.kind:
            case "user" | "assistant":
                name, dot, details = one_line(text).partition(" · ")
                colour = GREEN if block.kind == "user" else BLUE
                return [fit_spans([(name, f"{BOLD};{colour}"), (dot + details, DIM)], width)]
            case "summary":
                return [fit_spans([(f"{'▾' if self.shows_steps else '▸'} {text}", DIM)], width)]
            case "steps":
                lines = [each for each in text.split("\n") if self.shows_steps or marker.places(each)]
                rows = (row for line in lines for row in self._plain(line, _step_style(line), width - 2))
                return [[("│ ", DIM), *row] for row in rows]
            case "question":
                return [row for line in text.split("\n") for row in self._plain(line, "", width)]
            case "aside" if not self.shows_steps and not marker.places(text):
                return []
        painted = (unpaint(row.replace("\t", "    ")) for row in markdown_rows(text, width, unicode=True))
        return [part for row in painted for part in chop(marker.mark(row), width)]

    def _plain(self, line: str, style: str, width: int) -> list[Row]:
        return fold(self.marker.mark([(line.expandtabs(4), style)]), width)


def _step_style(line: str) -> str:
    steps = steps_of(as_message({"role": "assistant", "content": "", "actions": line}))
    return RED if line.startswith(" ") or any(step.outcome == "failed" for step in steps) else DIM
