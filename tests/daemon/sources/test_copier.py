import os

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from repomaster.daemon.history import labels
from repomaster.daemon.sources import registry
from repomaster.daemon.sources.cursors import Cursors
from repomaster.shared.marks import Marks
from repomaster.shared.phrase import Phrase
from repomaster.shared.report import Silent
from repomaster.shared.transfer.transcripts import databases, opencode
from support.transcripts import ClaudeSession, CodexSession, OpencodeDatabase, append, lines


def delete(rig, *texts):
    for address, held in rig.stored().items():
        if ids := [message["id"] for message in held if message["content"] in texts]:
            rig.run(lambda services, at=address, ids=ids: services.eraser.erase(at, ids, Silent()))


def forget(rig, text):
    rig.run(lambda services: services.eraser.forget(Phrase(text), Silent()))


def whole_transcript(kind):
    if kind == "aider":
        chat = "# aider chat started at 2026-03-02 09:00:00\n\n#### yes  \n\nOne.\n\nTwo.\n\n> Applied edit to a  \n"
        return f"{chat}\n#### yes  \n\nOne.\n".encode()
    if kind == "codex":
        s = CodexSession()
        return lines(
            [
                *s.begin(),
                *s.ask("yes"),
                *s.say("One."),
                *s.patch("a"),
                *s.say("Two."),
                *s.ask("yes"),
                *s.say("One."),
            ]
        )
    s = ClaudeSession()
    return lines(
        [s.ask("yes"), *s.use("Bash", command="ls"), s.say("One."), s.say("Two."), *s.turns("yes", "One.")]
    )


@pytest.mark.parametrize("kind", ["claude-code", "codex", "aider"])
@settings(max_examples=4)
@given(cuts=st.lists(st.integers(0, 100), min_size=3, max_size=6))
def test_the_copy_is_the_same_wherever_the_file_was_torn_at_each_sync(make_rig, kind, cuts):
    data = whole_transcript(kind)
    at_once, by_pieces = make_rig(kind), make_rig(kind)
    append(at_once.file, data)
    assert at_once.sync() == [["yes", "One.\n\nTwo.", "yes", "One."]]
    written = 0
    for end in [*(len(data) * cut // 100 for cut in sorted(cuts)), len(data), len(data)]:
        append(by_pieces.file, data[written:end])
        written = end
        by_pieces.sync()
    without_folder = [
        [{**m, "cwd": ""} for m in next(iter(each.stored().values()))] for each in (at_once, by_pieces)
    ]
    assert without_folder[0] == without_folder[1]


def test_a_replaced_shrunk_or_deleted_file_removes_and_repeats_nothing(rig):
    session = ClaudeSession()
    first, second, third = session.turns("a", "b"), session.turns("c", "d"), session.turns("e", "f")
    append(rig.file, first + second)
    rig.sync()
    rig.file.write_bytes(lines(first))
    assert rig.sync() == [["a", "b", "c", "d"]]
    rig.file.write_bytes(lines(second + third))  # as long as it was before it shrank
    assert rig.sync() == [list("abcdef")]
    rig.file.write_bytes(lines(second + session.turns("g", "h")))  # again as long
    assert rig.sync() == [list("abcdefgh")]
    rig.file.unlink()
    assert rig.sync() == [list("abcdefgh")]


def test_sessions_that_share_their_ids_stay_apart_and_sub_agents_stay_out(rig):
    sessions = {folder: ClaudeSession(sessionId="same") for folder in ("one", "two", "one/session/subagents")}
    for texts in ("abc", "def"):
        for (folder, session), text in zip(sessions.items(), texts, strict=True):
            append(rig.folder / folder / "session.jsonl", session.turns(text, "ok"))
        rig.sync()
    assert rig.contents() == [["a", "ok", "d", "ok"], ["b", "ok", "e", "ok"]]


def test_a_session_that_is_archived_and_packed_is_still_the_same(make_rig):
    rig, session = make_rig("codex"), CodexSession()
    live = rig.folder / "sessions/2026/03/02/rollout-1.jsonl"
    append(live, session.begin() + session.ask("a") + session.say("b"))
    append(rig.folder / "history.jsonl", session.ask("no transcript"))
    rig.sync()
    packed = zstandard.compress(live.read_bytes() + lines(session.ask("c")))
    append(rig.folder / "archived_sessions/rollout-1.jsonl.zst", packed)
    live.unlink()
    assert rig.sync() == [["a", "b", "c"]]


def test_what_was_deleted_stays_out_when_the_file_grows_is_read_anew_or_is_forked(rig):
    session = ClaudeSession()
    append(rig.file, session.turns("keep", "kept", "drop", "dropped"))
    rig.sync()
    delete(rig, "drop", "dropped")
    append(rig.file, [session.say("more"), *session.turns("next", "reply")])
    rig.file.write_bytes(b"\n" + rig.file.read_bytes())
    assert rig.sync() == [["keep", "kept", "next", "reply"]]
    append(
        rig.file.with_name("fork.jsonl"), ClaudeSession().turns("keep", "kept", "drop", "dropped", "other")
    )
    assert rig.sync() == [["keep", "kept", "next", "reply"], ["other"]]
    assert b"drop" not in rig.bytes_kept()


def test_a_forgotten_text_is_known_in_any_spelling_and_is_kept_nowhere(make_rig):
    rig, session = make_rig("codex"), CodexSession(cwd="/home/dev/nightingale")
    for text in ("Hauptstraße 5 in Bonn", "Hauptstraße 5 in Bonn", "nightingale", "never said"):
        forget(rig, text)
    records = session.begin() + session.ask("I live at HAUPTSTRASSE\n  5 in bonn, not Hauptstraße 6.")
    append(rig.file, records + session.run(f"echo {'x' * 1985} Hauptstraße 5 in Bonn"))
    assert rig.sync() == [["I live at […], not Hauptstraße 6.", "(no reply)"]]
    assert next(iter(rig.stored().values()))[1]["actions"].endswith("x […]` (exit 0)")
    assert b"nightingale" not in rig.bytes_kept() + str(rig.stored()).encode()
    assert not any(word in rig.bytes_kept().lower() for word in (b"bonn", b"x haupt"))


def test_what_a_fork_repeats_is_stored_with_its_parent_whichever_file_comes_first(rig):
    parent, fork = ClaudeSession(sessionId="parent"), ClaudeSession(sessionId="fork")
    append(rig.file.with_name("z.jsonl"), parent.turns("a", "b"))
    append(rig.file.with_name("a.jsonl"), fork.turns("a", "b", "c", "d"))
    os.utime(rig.file.with_name("z.jsonl"), (1, 1))
    assert rig.sync() == [["a", "b"], ["c", "d"]]
    assert (rig.result["added"], rig.result["sources"][0]["messages"]) == (4, 4)


@pytest.mark.parametrize("cleared", [False, True])
@pytest.mark.parametrize("how", ["claude fork", "codex fork", "codex replay", "codex rewind"])
def test_a_private_session_gives_no_public_copy_however_it_goes_on(make_rig, how, cleared):
    def first_turn(session, **header):
        if how == "claude fork":
            return ClaudeSession(sessionId=session).turns("secret", "kept")
        codex = CodexSession()
        return codex.begin(session, **header) + codex.turn("t1", codex.ask("secret"), codex.say("kept"))

    rig, later = make_rig("claude-code" if how == "claude fork" else "codex"), CodexSession(start=99)
    append(rig.file, first_turn("one"))
    rig.sync()
    (address,) = rig.stored()
    rig.run(lambda services: labels.set_private(services.eraser, address, True))
    if cleared:
        rig.run(lambda services: services.eraser.erase(address, None, Silent()))
    start = {
        "codex fork": later.begin("two", forked_from_id="one", history_base={}),
        "codex rewind": later.begin("one", history_base={}),
    }.get(how) or first_turn("two", forked_from_id="one")
    rest = (
        ClaudeSession(start=99, sessionId="two").turns("new")
        if how == "claude fork"
        else later.turn("t2", later.ask("new"))
    )
    append(rig.file.with_name("second.jsonl"), start + rest)
    assert sorted(text for held in rig.sync() for text in held) == (
        ["new"] if cleared else ["kept", "new", "secret"]
    )
    privacy = Marks(rig.paths).privacy()
    assert all(privacy.covers(at, held[-1]["session"]) for at, held in rig.stored().items())


def test_a_conversation_that_cannot_be_written_holds_up_no_other_and_is_tried_again(rig):
    sessions = {name: ClaudeSession(f"/{name}", sessionId=name) for name in ("blocked", "free")}
    for name, session in sessions.items():
        append(rig.file.with_stem(name), session.turns(f"{name} 1"))
    rig.sync()
    folder = os.path.join(rig.paths.conversations, min(rig.stored()).name)
    os.rename(folder, f"{rig.folder}/aside")
    append(folder, b"a file in its folder's place")
    for name, session in sessions.items():
        append(rig.file.with_stem(name), session.turns(f"{name} 2"))
    assert rig.sync() == [["free 1", "free 2"]] and len(rig.result["sources"][0]["problems"]) == 1
    os.unlink(folder)
    os.rename(f"{rig.folder}/aside", folder)
    assert rig.sync() == [["blocked 1", "blocked 2"], ["free 1", "free 2"]]


def test_catching_up_passes_over_the_session_that_asks(rig):
    async def catch_up(services):
        await services.sources.add(rig.sources[0])
        await services.sources.catch_up(60, but="asking")

    for name in ("asking", "other"):
        append(rig.file.with_stem(name), ClaudeSession().turns(name))
    rig.run(catch_up)
    assert rig.contents() == [["other"]]


def test_a_crash_between_the_conversation_and_the_cursor_repeats_nothing(rig, monkeypatch):
    def sync_and_crash():
        with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
            patched.setattr(Cursors, "save", lambda *_: 1 / 0)
            rig.sync()

    session = ClaudeSession()
    for records in (session.turns("a", "b"), [session.say("c"), session.ask("d")], [session.say("e")]):
        append(rig.file, records)
        sync_and_crash()
    assert rig.sync() == [["a", "b\n\nc", "d", "e"]]
    append(rig.file, session.turns("f", "g"))
    sync_and_crash()
    delete(rig, "f", "g")
    assert rig.sync() == [["a", "b\n\nc", "d", "e"]]


def test_a_database_is_followed_through_its_log_and_a_lock_loses_nothing(make_rig, monkeypatch):
    monkeypatch.setattr(opencode, "_SESSIONS_AT_ONCE", 1)
    monkeypatch.setattr(databases, "_LOCK_WAIT_SECONDS", 0)
    rig = make_rig("opencode")
    database = OpencodeDatabase(rig.folder / "opencode.db")
    with database.connect() as writer:
        writer.execute("SELECT * FROM session")  # while it is open, commits stay in the log
        database.add("one", "user", "a")
        database.add("two", "user", "b")
        assert rig.sync() == [["a"], ["b"]]
        stamp = registry.transcripts(rig.sources[0])[0].stamp
        database.add("one", "assistant", "c")
        assert registry.transcripts(rig.sources[0])[0].stamp != stamp
        writer.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        rig.sync()
        assert "locked" in rig.result["sources"][0]["problems"][0]
    assert rig.sync() == [["a", "c"], ["b"]]
    assert b"CREDENTIAL" not in rig.bytes_kept()


def test_aider_is_found_in_each_repository_of_a_folder_and_a_pipe_is_no_transcript(make_rig):
    rig = make_rig("aider")
    for folder in ("one", "team/two", "one/vendored", "node_modules/three"):
        (rig.folder / folder / ".git").mkdir(parents=True)
        chat = f"# aider chat started at 2026-03-02 09:00:00\n\n#### {folder}\n"
        append(rig.folder / folder / rig.file.name, chat.encode())
    os.mkfifo(rig.file)
    assert rig.sync() == [["one"], ["team/two"]]
