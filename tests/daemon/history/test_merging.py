from hypothesis import given
from hypothesis import strategies as st

from repomaster.daemon.history.merging import merged, with_ids
from repomaster.shared.ids import identified
from repomaster.shared.naming import Address
from repomaster.shared.transfer import portions

ADDRESS = Address("u", "unified", "notes")


def after_import(held, *threads):
    held = list(identified(held, ADDRESS))
    result = merged(held, with_ids(held, list(threads), ADDRESS, by_text=True))
    assert len({message["id"] for message in result}) == len(result)
    return " ".join(message["content"] for message in result)


def thread(*items):
    """ "Q3" is a question on the third of March, and "a" an answer with no time."""
    return [
        {"role": "user" if item[0].isupper() else "assistant", "content": item}
        | ({"time": f"2026-03-0{item[1]}T12:00:00Z"} if item[1:] else {})
        for item in items
    ]


def test_a_grown_file_adds_only_what_is_new_and_a_repeated_word_is_no_duplicate():
    assert after_import(thread("A", "B", "M"), thread("A", "B", "C")) == "A B M C"
    assert after_import(thread("Y", "B"), thread("Y", "C")) == "Y B Y C"
    assert after_import(thread("B2", "C3"), thread("A1", "B2", "C3")) == "A1 B2 C3"


def test_a_file_that_was_imported_without_ids_is_recognised_when_it_has_them():
    with_its_ids = [m | {"id": m["content"], "session": "s"} for m in thread("A1", "a1", "B2")]
    assert after_import(thread("A1", "a1"), with_its_ids) == "A1 a1 B2"


def test_turns_take_their_place_in_time_and_answers_stay_with_their_questions():
    held = thread("O", "o", "A2", "a5", "B6", "b6")
    result = after_import(held, thread("U", "u"), thread("X3", "x3", "Y", "y", "Z7"), thread("W1", "w"))
    assert result == "O o W1 w A2 a5 X3 x3 Y y B6 b6 Z7 U u"


def test_a_clock_that_went_back_reorders_nothing():
    assert after_import(thread("A5", "B1"), thread("X7", "Y2")) == "A5 B1 X7 Y2"


def test_times_in_different_zones_compare_as_moments():
    early, late = (
        {"role": "user", "content": t, "time": f"2026-03-01T{t}"} for t in ("13:00+05:00", "09:00Z")
    )
    assert after_import([late], [early]) == "13:00+05:00 09:00Z"


def test_a_higher_revision_replaces_a_lower_in_its_place():
    def reply(revision):
        return {
            "role": "assistant",
            "content": f"r{revision}",
            "id": "r",
            "session": "s",
            "revision": revision,
        }

    held = [reply("9"), {"role": "user", "content": "Next", "id": "n", "session": "s"}]
    assert after_import(held, [reply("10")]) == "r10 Next"
    assert after_import(held, [reply("8")]) == "r9 Next"


@given(st.permutations(range(8)), st.integers(1, 8))
def test_turns_made_apart_end_in_one_order_however_they_arrive(arrival, at_once):
    turns = [("1", "a", 9), ("2", "b", 1), ("2", "c", 5), ("3", "d", 2)]  # with the day on each one's clock
    messages = [
        message | {"id": message["content"], "session": "s", "order": order, "turn": turn}
        for order, turn, day in turns
        for message in thread(f"{turn.upper()}{day}", f"{turn}{day}")
    ]
    held = []
    for start in range(0, 8, at_once):
        held = merged(held, [[messages[at]] for at in arrival[start : start + at_once]])
    assert held == messages


@given(st.lists(st.dictionaries(st.sampled_from(["content", "actions"]), st.text(max_size=300))))
def test_portions_are_small_and_join_up_again(monkeypatch, fields):
    monkeypatch.setattr(portions, "_PORTION_CHARS", 50)
    messages = [{"role": "user", **each} for each in fields]
    split = list(portions.split(messages))
    assert all(sum(len(value) for item in portion for value in item.values()) <= 104 for portion in split)
    assert portions.join(item for portion in split for item in portion) == messages
