"""How many steps and seconds a turn has left, what the model is told of that, and asking the user for more."""

import time

from repomaster.daemon.journal.events import Noted
from repomaster.daemon.tools import Task

LAST_STEP = "[No tool calls are left. Answer now with what you have, and say what remains undone.]"
_WARNING = "[This turn has {} left. Finish what you have begun, check it, and keep the plan up to date.]"
_RENEWED = "[The user lets you go on, so the warning about this turn's limit no longer holds.]"
_MOST_STEPS_WARNED_AHEAD = 20
_TIME_WARNED_AHEAD = 0.1  # of limits.seconds


class Allowance:
    """One grant of steps and seconds. Time spent waiting for the user is not counted."""

    def __init__(self, task: Task, steps: int) -> None:
        self._task, self.steps, self._seconds = task, steps, task.settings.limits.seconds
        self._began, self._has_warned = self._clock(), False
        self.step = 0
        notes = [note for note in task.journal.of(Noted) if note.kind == "limit"]
        if notes and notes[-1].text != _RENEWED:
            task.journal.record(Noted(_RENEWED, "limit"))

    @property
    def reached(self) -> str:
        """The limit that forbids running this step's calls, if any."""
        if self.step >= self.steps:
            return f"{self.steps} steps (limits.steps)"
        return f"{self._seconds:g} s (limits.seconds)" if self._seconds_left < 0 else ""

    def warn_if_near(self) -> None:
        """In the journal, since a note that came and went would change the prompt's prefix."""
        steps_left = self.steps - self.step - 1  # the last one is for the answer
        if 0 < steps_left <= min(max(self.steps // 5, 2), _MOST_STEPS_WARNED_AHEAD):
            left = f"{steps_left} step{'s' * (steps_left != 1)}"
        elif 0 < self._seconds_left < self._seconds * _TIME_WARNED_AHEAD:
            left = f"{self._seconds_left:.0f} seconds"
        else:
            return
        if not self._has_warned:
            self._has_warned = True
            self._task.journal.record(Noted(_WARNING.format(left), "limit"))

    @property
    def _seconds_left(self) -> float:
        return self._began + self._seconds - self._clock()

    def _clock(self) -> float:
        return time.monotonic() - self._task.client.waited_for_user
