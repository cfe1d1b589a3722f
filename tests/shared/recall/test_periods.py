from datetime import date

import pytest

from repomaster.shared.recall.periods import find_period

TODAY = date(2026, 6, 17)  # a Wednesday


@pytest.mark.parametrize(
    ("words", "first", "last"),
    [
        ("Yesterday", "2026-06-16", "2026-06-16"),
        ("the day before yesterday", "2026-06-15", "2026-06-15"),
        ("three days ago", "2026-06-14", "2026-06-14"),
        ("a couple of days ago", "2026-06-14", "2026-06-15"),
        ("last week", "2026-06-08", "2026-06-14"),
        ("2 weeks ago", "2026-06-01", "2026-06-07"),
        ("over the past 10 days", "2026-06-07", "2026-06-17"),
        ("last weekend", "2026-06-13", "2026-06-14"),
        ("on Friday", "2026-06-12", "2026-06-12"),
        ("last month", "2026-05-01", "2026-05-31"),
        ("in March", "2026-03-01", "2026-03-31"),
        ("in november", "2025-11-01", "2025-11-30"),
        ("since March", "2026-03-01", "2026-06-17"),
        ("on 9 March 2024", "2024-03-09", "2024-03-09"),
        ("March 9th, 2024", "2024-03-09", "2024-03-09"),
        ("2024-03-09", "2024-03-09", "2024-03-09"),
        ("in 2023", "2023-01-01", "2023-12-31"),
    ],
)
def test_a_period_is_read(words, first, last):
    days = find_period(f"What happened {words}?", TODAY).readings[0]
    assert (str(date.fromordinal(days[0])), str(date.fromordinal(days[-1]))) == (first, last)


@pytest.mark.parametrize("text", ["May I ask?", "this may be it", "They march on", "31 June", "2024-13-45"])
def test_other_words_are_no_period(text):
    assert find_period(text, TODAY) is None
