"""What is being waited for, as a row that is redrawn or as occasional lines for a log."""

import time

DELAY = 0.4  # seconds; a shorter wait is over before it could be read
_LOG_INTERVAL = 5.0
_BAR = 16


class StatusLine:
    def __init__(self) -> None:
        self._label = ""
        self._done = self._total = 0
        self._waiting_since = self._label_since = self._log_after = 0.0
        self._logged_tenth = -1

    def update(self, label: str, done: int, total: int) -> None:
        now = time.monotonic()
        if not self._label:
            self._waiting_since, self._log_after = now, now + 1
        if label != self._label:
            self._label_since, self._logged_tenth = now, -1
        self._label, self._done, self._total = label, max(0, min(done, total)), total

    def show_latest(self, line: str) -> None:
        """Put a command's newest line in the label's place. The seconds go on counting."""
        self._label = " ".join(line.split()) or self._label

    @property
    def label(self) -> str:
        return self._label

    def clear(self) -> None:
        self._label = ""

    def log_line(self) -> str:
        """A line when measurable work has gone on for a while and come further; otherwise nothing."""
        now = time.monotonic()
        if not self._label or self._total <= 0 or now < self._log_after:
            return ""
        tenth = 10 * self._done // self._total
        if tenth == self._logged_tenth:
            return ""
        self._logged_tenth, self._log_after = tenth, now + _LOG_INTERVAL
        return f"{self._label}: {100 * self._done // self._total}%"

    def parts(self, width: int, unicode: bool) -> tuple[str, str] | None:
        """The spinner with the label, and the figures that follow them; None while nothing is due."""
        now = time.monotonic()
        label, done, total = self._label, self._done, self._total  # another thread may update them
        if not label or now < self._waiting_since + DELAY:
            return None
        frames, (full, empty) = ("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏", "█░") if unicode else ("|/-\\", "#.")
        figures = ""
        if total > 0:
            filled = _BAR * done // total
            bar = f" {full * filled}{empty * (_BAR - filled)}" if width >= 60 else ""
            figures = f"{bar} {100 * done // total}%"
        elif (seconds := int(now - self._label_since)) >= 2:
            figures = f" {seconds}s"
        return f"{frames[int(now * 10) % len(frames)]} {label}", figures
