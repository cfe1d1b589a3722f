"""Sessions, ids and literal search, which need no keyword index."""

import asyncio
import resource
import threading
from pathlib import Path
from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from repomaster.daemon.memory import files, indexer, tables
from repomaster.shared.phrase import Phrase, fold
from repomaster.shared.protocol.requests import Search
from repomaster.shared.store import file as store
from support.histories import chatter, exchange

LETTERS = "asSeEiI.ßſẞéÉẹ\u0301\u0323\u0307İıﬁａ²2Σσςя Я\n\t\x1c\xa0\u2028…，,\0"
LETTERS += "日が\u3099かｶﾞ가\u1100\u1161\u11a8´\ud800"


def said(id, session, content="text", role="user", **fields):
    return {"role": role, "content": content, "id": id, "session": session, **fields}


def search(rig, text):
    return rig.run(rig.catalog.search(Search("u", text), rig))[0]


def test_a_session_is_what_its_messages_say_although_another_is_interleaved(rig, indexed):
    march, may = "2025-03-04T10:00:00+00:00", "2025-05-06T10:00:00+00:00"
    rig.write(
        "work",
        [
            said("1", "a", "Fix  the\nbuild", time=march, branch="main", project="p-1", hosted="no"),
            said("2", "b", time=march, title="Old", source="codex", parent="a", hosted="no"),
            said("3", "a", role="assistant", time=may, branch="fix"),
            said("4", "b", title="New", hosted="yes"),
        ],
    )
    a, b = rig.run(rig.catalog.sessions("u"))
    assert (a.id, a.title, a.branch, a.project, a.messages) == ("a", "Fix the build", "fix", "p-1", 2)
    assert (a.first_time, a.last_time, a.local_only, a.address.name) == (march, may, True, "work")
    assert (b.title, b.source, b.parent, b.local_only) == ("New", "codex", "a", False)
    assert [(number, each["id"]) for number, each in rig.run(rig.catalog.messages(a))] == [(0, "1"), (2, "3")]
    rig.restart()
    assert rig.run(rig.catalog.session("b")) == b
    assert rig.run(rig.catalog.sessions("another user")) == indexed == []


def test_a_title_is_what_the_user_typed_after_a_front_ends_instructions(rig):
    preamble, report = (
        f"<system_instruction>{'You work here. ' * 40}</system_instruction>",
        "<bug_report>It hangs</bug_report>",
    )
    rig.write("work", [said("1", "a", f"{preamble}\n\nFix the build"), said("2", "b", report)])
    assert [rig.run(rig.catalog.session(id)).title for id in "ab"] == ["Fix the build", report]


def test_ids_follow_a_fork_and_a_rewrite(rig):
    def holders():
        found = rig.run(rig.catalog.sessions_holding(["1", "2", "nowhere"]))
        return {id: sorted(session.id for session in sessions) for id, sessions in found.items()}

    rig.write("origin", [said("1", "a"), said("2", "a")])
    fork = rig.write("fork", [said("1", "b")])
    assert holders() == {"1": ["a", "b"], "2": ["a"]}
    rig.write("origin", [said("2", "a")])
    assert holders() == {"1": ["b"], "2": ["a"]}
    fork.unlink()
    assert holders() == {"2": ["a"]}
    assert rig.run(rig.catalog.session("b")) is None


@settings(max_examples=150)
@given(st.lists(st.text(st.sampled_from(LETTERS), min_size=1, max_size=6), min_size=1, max_size=5), st.data())
def test_search_finds_just_what_the_phrase_would(rig, texts, data):
    folded = fold("".join(texts))
    start = data.draw(st.integers(0, len(folded) - 1))
    phrase = Phrase(folded[start : start + data.draw(st.integers(1, 4))], clipped=False)
    rig.hold([{"role": "user", "content": text} for text in texts])
    assert [match["content"] for match in search(rig, phrase.text)] == list(filter(phrase.found_in, texts))


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 9), st.lists(st.sampled_from("abc"), max_size=7)), max_size=4))
def test_after_any_cuts_and_additions_the_catalog_holds_just_the_messages(rig, monkeypatch, edits):
    for name, value in (("_CHARS_A_STEP", 250), ("_COMPARED_A_STEP", 2), ("_SMALL_BLOCK", 12)):
        monkeypatch.setattr(tables, name, value)
    messages = []
    for kept, added in edits:
        messages = messages[:kept] + [said(word, word, f"{word}!") for word in added]
        rig.hold(messages)
        place = {"conversation": "", "mode": "unified"}
        assert search(rig, "!") == [each | place | {"number": n} for n, each in enumerate(messages, 1)]
        counts = {each.id: each.messages for each in rig.run(rig.catalog.sessions("u"))}
        assert counts == {m["id"]: messages.count(m) for m in messages}


def test_messages_that_a_full_disk_keeps_in_memory_are_found(rig):
    rig.hold(saved := chatter(2000))
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, before[1]))
    try:
        conversation = rig.hold(saved + exchange("The vault code is zebra."))
        assert [match["number"] for match in search(rig, "zebra")] == [len(saved) + 1]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert b"zebra" not in conversation.file.read_bytes()


def test_erased_text_leaves_a_catalog_that_has_no_index(rig, indexed):
    rig.hold(chatter(50) + exchange("The vault code is Zebra.") + chatter(50, seed=1))
    assert search(rig, "zebra") and b"ebra" in rig.cached_bytes()
    rig.hold(chatter(50))
    rig.run(rig.indexer.erase(rig.address, [], []))
    rig.settle()
    assert b"ebra" not in rig.cached_bytes()
    assert indexed == []


def test_the_first_listing_shows_progress_and_the_next_reads_nothing(rig):
    for number in range(5):
        rig.write(f"c{number}", chatter(1))
    shown = []
    reporter = SimpleNamespace(progress=lambda *step: shown.append(step))
    for _ in range(2):
        rig.run(rig.catalog.conversations(reporter))
        rig.restart()
    assert shown == [("Reading conversations", done, 5) for done in range(1, 5)]


def test_neither_an_import_nor_an_erasure_waits_for_a_long_backlog(rig, indexed, monkeypatch):
    monkeypatch.setattr(indexer, "_AWAITED_BY_COMMANDS_BYTES", 10_000)
    monkeypatch.setattr(indexer, "_HEAD_START_SECONDS", 3600)
    rig.reindex(exchange("The vault code is zebra."))
    indexed.clear()
    rig.hold(long := chatter(2000))
    rig.run(rig.indexer.searchable(rig))
    assert indexed == []
    rig.run(rig.indexer.erase(rig.address, [], []))
    assert b"ebra" not in rig.cached_bytes() and len(indexed) < len(long) // 2
    assert rig.search("Q0x1999") and indexed == [message["content"] for message in long]


def test_a_look_in_the_middle_of_our_own_append_reads_nothing_anew(rig, monkeypatch):
    conversation, looking, go_on = rig.hold(chatter(40)), threading.Event(), threading.Event()
    rig.run(rig.catalog.sessions("u"))
    read = []
    monkeypatch.setattr(files, "read_bytes", lambda path: read.append(path) or Path(path).read_bytes())
    monkeypatch.setattr(store, "sync", lambda descriptor: (looking.set(), go_on.wait(30)))

    async def look_during_an_append():
        append = asyncio.create_task(conversation.append([said("new", "b")], rig))
        await asyncio.to_thread(looking.wait, 30)
        await rig.catalog.sessions("u")
        go_on.set()
        await append
        assert not rig.catalog.is_outdated(await rig.catalog.open(), rig.address)
        return await rig.catalog.session("b")

    assert rig.run(look_during_an_append()).messages == 1
    assert read == []
