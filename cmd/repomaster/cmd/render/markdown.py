"""Markdown that is laid out as it arrives.

A parser of whole documents would have to start again at each chunk, and could change rows that have
scrolled away. Here a line is final once it ends; only a table waits for its last line.
"""

import re
from collections.abc import Iterator

from repomaster.cmd.render.highlight import Highlighter
from repomaster.cmd.render.prose import ITEM, Prose
from repomaster.cmd.render.spans import DIM, chop, paint
from repomaster.cmd.render.table import is_divider, table_rows
from repomaster.cmd.render.verbatim import formula_block_end

_FENCE = re.compile(rf"([ \t]*(?:{ITEM})?)(`{{3,}}(?=[^`]*$)|~{{3,}}) *([\w+#-]*)")
_RULE = re.compile(r" {0,3}(?!(?:\* ){4}\* *$)([-*_])(?: *\1){2,} *")  # five stars are cron's
_MARKS_ONLY = re.compile(r"[\s`~*_#>+-]*")
_PROSE_AFTER_CHARS = 120  # characters after which an unfinished line is no fence or rule
_FED_CHARS = 4000


def markdown_rows(text: str, width: int, unicode: bool) -> Iterator[str]:
    """Of a whole safe text, laid out only as far as it is read. Code and long words may pass the width."""
    stream = MarkdownStream(unicode)
    stream.width = width
    for start in range(0, len(text), _FED_CHARS):
        stream.feed(text[start : start + _FED_CHARS])
        yield from stream.take()
    stream.flush()
    yield from stream.take()


class MarkdownStream:
    """Takes safe text. `take` gives the rows that are final, and `preview` those that may yet change."""

    def __init__(self, unicode: bool = True) -> None:
        self.width = 79
        self._unicode = unicode
        self._rows: list[str] = []
        self._line = ""  # the unfinished line, until it is known to be prose
        self._prose: Prose | None = None
        self._table: list[str] = []
        self._code: Highlighter | None = None
        self._fence = self._fence_indent = ""
        self._formula_end = ""
        self._started = self._blank_row_due = self._in_list = self._indented = self._flushed_mid_line = False

    def feed(self, text: str) -> None:
        if self._flushed_mid_line and text:  # `flush` has ended this line already
            text, self._flushed_mid_line = text.removeprefix("\n"), False
        *lines, rest = text.split("\n")
        for line in lines:
            self._extend(line)
            self._end_line()
        self._extend(rest)

    def flush(self) -> None:
        """Make all text so far final, as something else is about to be printed. A code block stays open."""
        if self._line or self._prose:
            self._end_line()
            self._flushed_mid_line = True
        self._end_table()

    def take(self) -> list[str]:
        rows, self._rows = self._rows, []
        return rows

    def preview(self, height: int) -> list[str]:
        line = "" if _MARKS_ONLY.fullmatch(self._line) else self._line
        if self._prose:
            rows = self._prose.rows(self.width, live=True)
        elif self._table:
            lines = self._table[:2] + self._table[2:][-height:]
            rows = self._table_rows(lines, live=True) if len(lines) > 1 else []
        elif line and (self._code or self._formula_end or self._is_indented_code(line)):
            line = self._dedent(line)[-self.width * height :].expandtabs()
            spans = self._code.line(line, finished=False) if self._code else [(line, "")]
            rows = [paint(row) for row in chop(spans, self.width)]
        elif line and not _FENCE.match(line) and not line.lstrip().startswith("|"):
            rows = Prose(line.expandtabs(4), self.width, self._unicode).rows(self.width, live=True)
        else:
            rows = []
        return ["", *rows] if rows and self._blank_row_due else rows

    def _extend(self, text: str) -> None:
        if self._prose:
            self._prose.add(text.replace("\t", "    "))
        else:
            self._line += text
            if self._code or self._formula_end or not self._line.strip() or self._continues_table(self._line):
                return
            self._end_table()
            if len(self._line) < _PROSE_AFTER_CHARS or self._is_indented_code(self._line):
                return
            if (
                self._line.lstrip().startswith("|")
                or _FENCE.match(self._line)
                or formula_block_end(self._line)
            ):
                return
            self._prose, self._line = self._begin_prose(self._line), ""
        self._add(self._prose.take_final_rows(self.width))

    def _end_line(self) -> None:
        line, prose, self._line, self._prose = self._line, self._prose, "", None
        if prose:
            self._add(prose.rows(self.width))
        elif self._code:
            self._code_line(self._code, line)
        elif self._continues_table(line):
            self._table.append(line)
            if len(self._table) == 2 and not is_divider(line):
                self._end_table()
        else:
            self._end_table()
            self._block_line(line)

    def _block_line(self, line: str) -> None:
        if not line.strip():
            self._blank_row_due, self._formula_end = self._started, ""
        elif self._formula_end and not _FENCE.match(line):
            self._formula_end = "" if self._formula_end in line else self._formula_end
            self._add([line])
        elif end := formula_block_end(line):
            self._formula_end = end
            self._add([line])
        elif fence := _FENCE.match(line):
            if fence[1].strip():
                self._add(self._begin_prose(fence[1]).rows(self.width))
            self._code, self._formula_end = Highlighter(fence[3].lower()), ""
            self._fence, self._fence_indent = fence[2], re.sub(r"\S", " ", fence[1])
            self._blank_row_due = self._started
        elif self._is_indented_code(line):
            self._indented = True
            self._add([line])
        elif _RULE.fullmatch(line):
            self._add([paint([(("─" if self._unicode else "-") * self.width, DIM)])])
        elif line.lstrip().startswith("|"):
            self._table = [line]
        else:
            self._add(self._begin_prose(line).rows(self.width))

    def _begin_prose(self, line: str) -> Prose:
        self._indented = False
        self._in_list = bool(re.match(rf"\s*{ITEM}", line)) or (self._in_list and line[0].isspace())
        return Prose(line.replace("\t", "    "), self.width, self._unicode)

    def _is_indented_code(self, line: str) -> bool:
        may_begin = self._blank_row_due or self._indented or not self._started
        return line.startswith(("    ", "\t")) and may_begin and not self._in_list

    def _code_line(self, code: Highlighter, line: str) -> None:
        line = self._dedent(line)
        marks = line.strip()
        if (
            marks.startswith(self._fence)
            and not marks.strip(marks[0])
            and not line.startswith(("    ", "\t"))
        ):
            self._code, self._fence_indent, self._blank_row_due = None, "", self._started
        else:
            # No margin, and the terminal folds a long line, so that what is copied is the code.
            self._add([paint(code.line(line))])

    def _dedent(self, line: str) -> str:
        indent = self._fence_indent
        return line.removeprefix(indent) if line.startswith(indent) else line.lstrip(" ")

    def _continues_table(self, line: str) -> bool:
        return bool(self._table) and line.lstrip().startswith("|")

    def _end_table(self) -> None:
        lines, self._table = self._table, []
        self._add(self._table_rows(lines))

    def _table_rows(self, lines: list[str], live: bool = False) -> list[str]:
        if len(lines) > 1 and is_divider(lines[1]) and (rows := table_rows(lines, self.width)):
            return rows if self._unicode else [row.replace("─", "-") for row in rows]
        as_prose = (Prose(line.expandtabs(4), self.width, self._unicode) for line in lines)
        return [row for prose in as_prose for row in prose.rows(self.width, live)]

    def _add(self, rows: list[str]) -> None:
        if rows:
            self._rows += ["", *rows] if self._blank_row_due else rows
            self._started, self._blank_row_due = True, False
