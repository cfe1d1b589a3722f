from hypothesis import given
from hypothesis import strategies as st

from repomaster.shared.transfer import portions
from repomaster.shared.transfer.merging import merged_by_time, not_yet_in


def thread(*items):
    """ "Q3" is a question on the third of March, and "a" an answer with no time."""
    return [
        {"role": "user" if item[0].isupper() else "assistant", "content": item}
        | ({"time": f"2026-03-0{item[1]}T12:00:00Z"} if item[1:] else {})
        for item in items
    ]


def test_a_grown_file_adds_only_what_is_new_and_a_repeated_word_is_no_duplicate():
    assert not_yet_in(thread("A", "B", "M"), [thread("A", "B", "C")]) == [thread("C")]
    assert not_yet_in(thread("Y", "B"), [thread("Y", "C")]) == [thread("Y", "C")]
    assert not_yet_in(thread("B2", "C3"), [thread("A1", "B2", "C3")]) == [thread("A1")]


def test_turns_take_their_place_in_time_and_answers_stay_with_their_questions():
    held = thread("O", "o", "A2", "a5", "B6", "b6")
    merged = merged_by_time(held, [thread("U", "u"), thread("X3", "x3", "Y", "y", "Z7"), thread("W1", "w")])
    assert merged == thread("O", "o", "W1", "w", "A2", "a5", "X3", "x3", "Y", "y", "B6", "b6", "Z7", "U", "u")


def test_a_clock_that_went_back_reorders_nothing():
    assert merged_by_time(thread("A5", "B1"), [thread("X7", "Y2")]) == thread("A5", "B1", "X7", "Y2")


def test_times_in_different_zones_compare_as_moments():
    early, late = (
        {"role": "user", "content": "a", "time": f"2026-03-01T{t}"} for t in ("13:00+05:00", "09:00Z")
    )
    assert merged_by_time([late], [[early]]) == [early, late]


@given(st.lists(st.dictionaries(st.sampled_from(["content", "actions"]), st.text(max_size=300))))
def test_portions_are_small_and_join_up_again(monkeypatch, fields):
    monkeypatch.setattr(portions, "_PORTION_CHARS", 50)
    messages = [{"role": "user", **each} for each in fields]
    split = list(portions.split(messages))
    assert all(sum(len(value) for item in portion for value in item.values()) <= 104 for portion in split)
    assert portions.join(item for portion in split for item in portion) == messages
