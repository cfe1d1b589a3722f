"""A program on a pseudo-terminal, and what an emulator makes of its output."""

import time

import pexpect
import pyte

PROMPT = "Please describe your task:"


class Emulator:
    def __init__(self, columns=80, rows=24):
        self.screen = pyte.HistoryScreen(columns, rows, history=100_000)
        self._stream = pyte.ByteStream(self.screen)
        self.raw = b""

    def feed(self, data):
        self.raw += data
        self._stream.feed(data)

    def _all_rows(self):
        screen = self.screen
        rows = [*screen.history.top, *(screen.buffer[y] for y in range(screen.lines))]
        columns = range(screen.columns)
        return [[row[x] for x in columns] for row in rows]

    @property
    def lines(self):
        """Every row, those that scrolled away too, without the blank ones at the end."""
        rows = ("".join(cell.data for cell in row).rstrip() for row in self._all_rows())
        return "\n".join(rows).rstrip().split("\n")

    @property
    def text(self):
        return "\n".join(self.lines)

    def cell(self, text):
        """The first cell of `text`, with its colour and weight."""
        y = next(y for y, line in enumerate(self.lines) if text in line)
        return self._all_rows()[y][self.lines[y].index(text)]


class Terminal(Emulator):
    def __init__(self, command, env, cwd=None, columns=80, rows=24):
        super().__init__(columns, rows)
        program, *arguments = map(str, command)
        self.child = pexpect.spawn(program, arguments, env=env, cwd=cwd, dimensions=(rows, columns))
        self.child.delaybeforesend = None
        self._ended = False

    def type(self, keys):
        self.child.send(keys)

    def _read(self):
        try:
            data = self.child.read_nonblocking(2**16, timeout=0.05)
        except pexpect.TIMEOUT:
            return
        except pexpect.EOF:
            self._ended = True
            return
        self.feed(data)
        if b"\x1b[6n" in data:
            self.type(f"\x1b[{self.screen.cursor.y + 1};{self.screen.cursor.x + 1}R")

    def until(self, condition, what="the condition"):
        deadline = time.monotonic() + 60
        while not condition():
            assert not self._ended, f"ended before {what}:\n{self.text}"
            assert time.monotonic() < deadline, f"gave up on {what}:\n{self.text}"
            self._read()

    def see(self, text, times=1):
        self.until(lambda: self.text.count(text) >= times, repr(text))

    def finish(self):
        """Read to the end, and return the exit status."""
        self.until(lambda: self._ended, "the end")
        return self.child.wait()

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.child.close(force=True)


class Chat:
    """Types at each new prompt, as a person would."""

    def __init__(self, terminal):
        self.terminal, self.prompts = terminal, 0

    def type(self, keys):
        self.prompts += 1
        self.terminal.see(PROMPT, self.prompts)
        self.terminal.type(keys)

    def leave(self, keys="quit\r"):
        self.type(keys)
        assert self.terminal.finish() == 0
        assert "Traceback" not in self.terminal.text
