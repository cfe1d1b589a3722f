import os
import shutil
from pathlib import Path

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from repomaster.daemon.sources import forgotten, ledger, registry
from repomaster.daemon.sources.copier import Copier
from repomaster.shared.naming import stored_addresses
from repomaster.shared.paths import locate
from repomaster.shared.phrase import Phrase
from repomaster.shared.store import Store, read_messages
from repomaster.shared.transfer.faults import Fault
from repomaster.shared.transfer.transcripts import opencode
from support.transcripts import ClaudeSession, CodexSession, OpencodeDatabase, append, lines


class Rig:
    """One source and a data folder, with the copier run in this process."""

    def __init__(self, root, kind="claude-code"):
        self.paths, self.folder = locate({"REPOMASTER_HOME": str(root / "home")}), root / "source"
        self.source = registry.Source(kind, str(self.folder), "me")
        self.file = self.folder / (".aider.chat.history.md" if kind == "aider" else "project/session.jsonl")

    def sync(self):
        with ledger.opened(self.paths) as opened:
            copier = Copier(self.paths, opened)
            for transcript in registry.transcripts(self.source):
                copier.copy(transcript)
        return self.contents()

    def files(self):
        folder = self.paths.conversations
        return {address: Path(folder, address.relative_path) for address in stored_addresses(folder)}

    def stored(self):
        return [read_messages(file) for file in self.files().values()]

    def contents(self):
        return sorted([message["content"] for message in messages] for messages in self.stored())

    def delete(self, *texts):
        for address, file in self.files().items():
            if removed := [message for message in read_messages(file) if message["content"] in texts]:
                Store(file, print).rewrite([], lambda held: [m for m in held if m["content"] not in texts])
                with ledger.opened(self.paths) as opened:
                    opened.note_deleted(address, removed)

    def forget(self, text):
        with registry.state_lock(self.paths):
            forgotten.record(self.paths, Phrase(text))

    def bytes_kept(self):
        return b"".join(path.read_bytes() for path in Path(self.paths.data).rglob("*") if path.is_file())


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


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
@settings(max_examples=12)
@given(cuts=st.lists(st.integers(0, 100), min_size=3, max_size=6))
def test_the_copy_is_the_same_wherever_the_file_was_torn_at_each_sync(tmp_path_factory, kind, cuts):
    data = whole_transcript(kind)
    at_once, by_pieces = (Rig(tmp_path_factory.mktemp("rig"), kind) for _ in range(2))
    append(at_once.file, data)
    assert at_once.sync() == [["yes", "One.\n\nTwo.", "yes", "One."]]
    written = 0
    for end in [*(len(data) * cut // 100 for cut in sorted(cuts)), len(data), len(data)]:
        append(by_pieces.file, data[written:end])
        written = end
        by_pieces.sync()
    without_folder = [[{**m, "cwd": ""} for m in each.stored()[0]] for each in (at_once, by_pieces)]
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
    rig.file.write_bytes(rig.file.read_bytes().replace(b'"e"', b'"g"').replace(b'"f"', b'"h"'))
    assert rig.sync() == [list("abcdefgh")]
    rig.file.unlink()
    assert rig.sync() == [list("abcdefgh")]


def test_sessions_that_share_their_ids_stay_apart_and_sub_agents_stay_out(rig):
    for folder, text in [("one", "a"), ("two", "b"), ("one/session/subagents", "c")]:
        append(rig.folder / folder / "session.jsonl", ClaudeSession().turns(text, "ok"))
    assert rig.sync() == [["a", "ok"], ["b", "ok"]]


def test_a_session_that_is_archived_and_packed_is_still_the_same(tmp_path):
    rig, session = Rig(tmp_path, "codex"), CodexSession()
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
    rig.delete("drop", "dropped")
    append(rig.file, [session.say("more"), *session.turns("next", "reply")])
    rig.file.write_bytes(b"\n" + rig.file.read_bytes())
    assert rig.sync() == [["keep", "kept", "next", "reply"]]
    append(
        rig.file.with_name("fork.jsonl"), ClaudeSession().turns("keep", "kept", "drop", "dropped", "other")
    )
    assert rig.sync()[1] == ["keep", "kept", "other"]
    assert b"drop" not in rig.bytes_kept()


def test_a_forgotten_text_is_known_in_any_spelling_and_is_kept_nowhere(tmp_path):
    rig, session = Rig(tmp_path, "codex"), CodexSession(cwd="/home/dev/nightingale")
    for text in ("Hauptstraße 5 in Bonn", "Hauptstraße 5 in Bonn", "nightingale", "never said"):
        rig.forget(text)
    records = session.begin() + session.ask("I live at HAUPTSTRASSE\n  5 in bonn, not Hauptstraße 6.")
    append(rig.file, records + session.run(f"echo {'x' * 1975} Hauptstraße 5 in Bonn"))
    assert rig.sync() == [["I live at […], not Hauptstraße 6.", "(no reply)"]]
    assert rig.stored()[0][1]["actions"].endswith("x […]` (exit 0)")
    assert b"nightingale" not in rig.bytes_kept() + str(rig.files()).encode()
    assert b"bonn" not in rig.bytes_kept().lower()


@given(st.text("abß é\udc80", min_size=1, max_size=12), st.text("abß é\udc80", max_size=40))
def test_a_fingerprint_finds_what_forget_finds(tmp_path, monkeypatch, wanted, text):
    monkeypatch.setattr(forgotten, "_CHUNK_CHARS", 7)
    monkeypatch.setattr(forgotten, "_ITERATIONS", 1)
    rig = Rig(tmp_path)
    shutil.rmtree(rig.paths.data, ignore_errors=True)
    rig.forget(wanted)
    for each in (text, text[:9] + wanted + text[9:]):
        assert bool(forgotten.Forgotten(rig.paths).phrases_in(each)) == Phrase(wanted).found_in(each)


def test_a_crash_between_the_conversation_and_the_ledger_repeats_nothing(rig, monkeypatch):
    def sync_and_crash():
        with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
            patched.setattr(ledger.Ledger, "save_position", lambda *_: 1 / 0)
            rig.sync()

    session = ClaudeSession()
    for records in (session.turns("a", "b"), [session.say("c"), session.ask("d")], [session.say("e")]):
        append(rig.file, records)
        sync_and_crash()
    assert rig.sync() == [["a", "b\n\nc", "d", "e"]]
    append(rig.file, session.turns("f", "g"))
    sync_and_crash()
    rig.delete("f", "g")
    assert rig.sync() == [["a", "b\n\nc", "d", "e"]]


def test_a_database_is_followed_through_its_log_and_a_lock_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(opencode, "_SESSIONS_AT_ONCE", 1)
    monkeypatch.setattr(opencode, "_LOCK_WAIT_SECONDS", 0)
    rig = Rig(tmp_path, "opencode")
    database = OpencodeDatabase(rig.folder / "opencode.db")
    with database.connect() as writer:
        writer.execute("SELECT * FROM session")  # while it is open, commits stay in the log
        database.add("one", "user", "a")
        database.add("two", "user", "b")
        assert rig.sync() == [["a"], ["b"]]
        stamp = registry.transcripts(rig.source)[0].stamp
        database.add("one", "assistant", "c")
        assert registry.transcripts(rig.source)[0].stamp != stamp
        writer.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        with pytest.raises(Fault, match="locked"):
            rig.sync()
    assert rig.sync() == [["a", "c"], ["b"]]
    assert b"CREDENTIAL" not in rig.bytes_kept()


def test_aider_is_found_in_each_repository_of_a_folder_and_a_pipe_is_no_transcript(tmp_path):
    rig = Rig(tmp_path, "aider")
    for folder in ("one", "team/two", "one/vendored", "node_modules/three"):
        (rig.folder / folder / ".git").mkdir(parents=True)
        chat = f"# aider chat started at 2026-03-02 09:00:00\n\n#### {folder}\n"
        append(rig.folder / folder / rig.file.name, chat.encode())
    os.mkfifo(rig.file)
    assert rig.sync() == [["one"], ["team/two"]]
