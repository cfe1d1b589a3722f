import pytest

from repomaster.cmd.render import status


class Clock:
    now = 100.0

    def monotonic(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(status, "time", Clock())
    return status.time


def test_the_row_appears_only_after_a_short_wait(clock):
    waiting = status.StatusLine()
    waiting.update("Thinking", 0, 0)
    assert waiting.parts(80, True) is None
    clock.now += 3
    label, figures = waiting.parts(80, True)
    assert (label[2:], figures) == ("Thinking", " 3s")


def test_the_bar_gives_way_on_a_narrow_screen(clock):
    waiting = status.StatusLine()
    waiting.update("Downloading", 1, 4)
    clock.now += 1
    assert waiting.parts(80, False)[1] == " ####............ 25%"
    assert waiting.parts(40, False)[1] == " 25%"


@pytest.mark.parametrize(
    ("total", "seconds", "count"), [(1000, 0.5, 0), (1000, 12, 3), (1000, 600, 10), (0, 600, 0)]
)
def test_a_log_gets_few_lines_and_only_for_long_measurable_work(clock, total, seconds, count):
    waiting, lines = status.StatusLine(), []
    for done in range(1000):
        clock.now += seconds / 1000
        waiting.update("Indexing", done, total)
        lines += filter(None, [waiting.log_line()])
    assert len(lines) == count
