"""What a question recalls from other conversations, by keywords alone."""

from datetime import date, datetime, timedelta

import pytest

from repomaster.daemon.memory import indexer
from repomaster.shared.ids import identified
from repomaster.shared.naming import Address
from support.histories import buried, chatter, exchange

MARCH, JULY = "2025-03-04T10:00:00", "2025-07-08T10:00:00"


def days_ago(days):
    return (datetime.now() - timedelta(days)).isoformat(timespec="seconds")


@pytest.mark.parametrize("filler", [0, 40])
@pytest.mark.parametrize(
    "asked",
    [
        "Check the staging database",
        "Back up the staging database please",
        "Write a script that dumps the staging database every night",
        "Tell me about marmalade",
    ],
)
def test_a_task_recalls_what_it_names_although_its_verbs_are_new(rig, asked, filler):
    rig.write("ops", buried(*exchange("The staging database is called marmalade."), turns=filler))
    assert "is called marmalade" in rig.recalled(asked)
    assert rig.recalled("Which database did Codd design for IBM?") == ""


def test_passages_say_where_and_when_in_the_order_of_time(rig):
    rig.write("later", exchange("The invoice prefix is INV.", time=JULY, project="ledger-0a1b2c"))
    rig.write("early", exchange("The invoice prefix is RE.", time=MARCH))
    context = rig.context([], "What is the invoice prefix?")
    assert context.recalled == (
        "[2025-03-04 in early]\nUser: The invoice prefix is RE.\nAssistant: Noted.\n"
        "[2025-07-08 in later, project ledger]\nUser: The invoice prefix is INV.\nAssistant: Noted."
    )
    place = {"conversation": "early", "mode": "unified", "number": 1, "time": MARCH}
    first = next(
        identified(exchange("The invoice prefix is RE.", time=MARCH), Address("u", "unified", "early"))
    )
    ids = {"id": first["id"], "session": first["session"], "title": "The invoice prefix is RE."}
    assert context.sources[0] == place | ids


def test_room_is_not_filled_for_its_own_sake(rig):
    rig.write("long", buried(*exchange("The invoice prefix is INV."), turns=200))
    assert 0 < len(rig.recalled("What is the invoice prefix?", budget=24_000)) < 1000


def test_among_equals_the_own_conversation_and_one_that_the_question_names_come_first(rig):
    for name in ("ledger-0a1b2c", "shop-3d4e5f", "blog-6a7b8c"):
        rig.write(name, exchange(f"The job queue is {name[-3:]}.", time=MARCH))
    own = exchange("The job queue is own.", time=MARCH) + chatter(30)
    for question, first in (("Which job queue?", "own"), ("Which job queue is in shop?", "e5f")):
        for budget in range(500, 900, 20):
            if "job queue" in (recalled := rig.recalled(question, own, budget)):
                assert f"queue is {first}" in recalled


def test_what_a_task_did_is_found(rig):
    task = exchange("Fix the build.", "Done.")
    task[1]["actions"] = "ran `make lint`: exit 2, E0502\nedited src/pool.rs"
    rig.write("work", buried(*task))
    assert "edited src/pool.rs" in rig.recalled("Where did I see E0502?")


@pytest.mark.parametrize("slow", [False, True])
def test_corrections_follow_a_passage_although_they_share_no_word_with_the_question(rig, slow):
    rig.write("a", buried(*exchange("Decision: Celery is our task queue.", time=MARCH)))
    rig.write("b", buried(*exchange("We ripped out Celery, it's Dramatiq from here on.", time=JULY)))
    rig.write("c", exchange("Dramatiq was replaced by Huey.", time="2025-09-01T10:00:00"))
    rig.write("before", exchange("I read that Celery was dropped by some.", time="2024-01-01T10:00:00"))
    recalled = rig.recalled("Which task queue do we use?", slow=slow)
    assert recalled.index("task queue") < recalled.index("from here on") < recalled.index("Huey")
    assert "I read that" not in recalled
    hits = rig.search("task queue", 3)
    assert [hit["conversation"] for hit in hits] == ["a", "b", "c"]


def test_a_question_about_a_period_gets_each_of_its_topics_and_nothing_else(rig):
    last_week = days_ago(date.today().weekday() + 4)
    rig.write("busy", chatter(150, time=last_week))
    for topic in ("tax return", "bicycle brakes", "wedding speech"):
        rig.write(topic, exchange(f"Help with the {topic}", time=last_week))
    rig.write("old", exchange("What did I work on last week at the quarry?", time=days_ago(40)))
    recalled = rig.recalled("What did I work on last week?")
    assert all(topic in recalled for topic in ("the tax return", "the bicycle", "the wedding", "Q0x0 "))
    assert "quarry" not in recalled


@pytest.mark.parametrize(("asked", "days"), [("yesterday", 1), ("three days ago", 3)])
def test_a_period_chooses_among_matches(rig, asked, days):
    for ago, view in ((0, "helps"), (1, "hurts"), (3, "lies"), (30, "pays")):
        rig.write(f"day{ago}", exchange(f"Caching {view}.", time=days_ago(ago)))
    context = rig.context([], f"What did I say about caching {asked}?")
    assert {source["conversation"] for source in context.sources} == {f"day{days}"}


def test_recent_turns_say_their_day_when_it_is_not_today(rig):
    today = exchange("And lunch?", time=days_ago(0))
    assert rig.context(today, "When?").recent == today
    old = exchange("The deadline is tomorrow.", time=MARCH) + exchange("Thanks.", time=MARCH)
    assert [m["content"] for m in rig.context(old + today, "When is the deadline?").recent[::2]] == [
        "[2025-03-04] The deadline is tomorrow.",
        "Thanks.",
        f"[{date.today()}] And lunch?",
    ]


def test_a_new_topic_leaves_earlier_turns_to_recall_from_then_on(rig, model):
    rig.set(summaries=True)
    earlier = chatter(30) + exchange("The vault code is 4711.")
    rig.turn(earlier)
    assert rig.context(earlier, "More").summary
    fresh = rig.context(earlier, "What is the vault code?", new_topic=True)
    assert (fresh.summary, fresh.recent, "4711" in fresh.recalled) == ("", [], True)

    topic = exchange("Name a moon.", "Io.")
    topic[0]["topic"] = "new"
    follow_up = rig.context(earlier + topic, "Another one?")
    assert (follow_up.summary, follow_up.recent, follow_up.recalled) == ("", topic, "")
    rig.turn(earlier + topic + chatter(12, seed=3))
    assert "Name a moon." in model.requests[-1].text
    assert "4711" not in model.requests[-1].text


def test_a_forks_recent_turns_are_not_recalled_from_its_origin(rig):
    shared = exchange("The vault code is 4711.")
    rig.write("origin", shared)
    assert rig.recalled("What is the vault code?", shared) == ""


@pytest.mark.parametrize("stage", ["stored", "catalogued", "indexed"])
def test_a_local_session_stays_out_of_a_hosted_one_in_its_own_conversation(rig, monkeypatch, stage):
    if stage != "indexed":
        monkeypatch.setattr(indexer, "_AWAITED_BYTES", 0)
        monkeypatch.setattr(indexer, "_AWAITED_AGAIN_BYTES", 0)
    local = exchange("My vault code is zebra.", session="a", hosted="no")
    hosted = exchange("My vault code was okapi.", session="b", hosted="yes")
    rig.hold(local + hosted)
    if stage == "catalogued":
        rig.run(rig.catalog.sessions("u"))
    recalled = rig.recalled("What is my vault code?", local + hosted, new_topic=True)
    assert "okapi" in recalled and "zebra" not in recalled


@pytest.mark.parametrize("zone", [("America/Los_Angeles", -25_200), ("PST8", -28_800), ("", -28_800)])
def test_a_passage_is_dated_in_the_askers_zone(rig, zone):
    rig.set(zone=zone)
    rig.write("evening", exchange("Our invoice prefix is INV.", time="2025-03-05T02:00:00+00:00"))
    assert rig.recalled("What is our invoice prefix?").startswith("[2025-03-04 in evening]")
