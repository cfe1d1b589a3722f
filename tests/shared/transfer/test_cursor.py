import contextlib

import pytest

from repomaster.shared.transfer import reader
from repomaster.shared.transfer.transcripts import cursor
from support.more_transcripts import CursorDatabase, contents, cursor_line
from support.transcripts import append

DATABASE = ".config/Cursor/User/globalStorage/state.vscdb"
PROJECT = ".cursor/projects/home-dev-ledger"


@pytest.fixture
def db(tmp_path):
    with contextlib.closing(CursorDatabase(tmp_path / DATABASE)) as database:
        yield database


def chats(path):
    return {each.session: contents(each.messages) for each in reader.read(str(path)).conversations}


def test_each_layout_of_a_chat_is_read_and_a_damaged_row_is_counted(db):
    db.put("composerData:inline", {"conversation": [db.ask("a", bubbleId="1"), db.say("b")]})
    db.chat("paged", [db.ask("c"), db.say("lost"), db.say("d")], fullConversationHeadersOnly=[])
    db.put("composerConvHeaders:paged:000001", [{"bubbleId": "paged2"}])
    db.put("composerConvHeaders:paged:000000", [{"bubbleId": "paged0"}, {"bubbleId": "paged1"}])
    db.put("bubbleId:paged:paged1", b"\xff{")
    db.put("composerData:deleted", None)
    assert chats(db.path) == {"inline": ["a", "b"], "paged": ["c", "d"]}
    assert reader.read(str(db.path)).skipped == {"damaged records": 1}


def test_a_sub_agent_gives_its_report_and_no_session(db):
    db.chat("sub", [db.ask("Find it"), db.say("Looking."), db.say("The report.")], subagentInfo={"a": 1})
    db.chat(
        "one",
        [
            db.ask("Go"),
            db.use("task_v2", {}, {"agentId": "sub"}),
            db.use("create_plan", {"plan": "The plan."}, {}),
        ],
    )
    assert chats(db.path) == {"one": ["Go", "The report.\n\nThe plan."]}


def test_a_transcript_gives_the_query_its_time_and_steps_without_outcomes(tmp_path):
    path = tmp_path / PROJECT / "agent-transcripts/one/one.jsonl"
    time = "<timestamp>Monday, Mar 2, 2026, 3:01 PM (UTC-5)</timestamp>"
    shell = {"type": "tool_use", "name": "Shell", "input": {"command": "make"}}
    records = [
        cursor_line("user", "<user_info>INJECTED</user_info>\n<rules>INJECTED</rules>"),
        cursor_line(
            "user", f"<attached_files>INJECTED</attached_files>\n{time}\n<user_query>\nFix it\n</user_query>"
        ),
        cursor_line("assistant", "Looking.\n\n[REDACTED]", shell),
        {"type": "turn_ended", "status": "success"},
    ]
    append(path, records)
    (tmp_path / PROJECT / ".workspace-trusted").write_text('{"workspacePath": "/home/dev/ledger"}')
    question, reply = reader.read(str(path)).conversations[0].messages
    assert (question["content"], question["time"]) == ("Fix it", "2026-03-02T15:01:00-05:00")
    assert (question["session"], question["cwd"]) == ("one", "/home/dev/ledger")
    assert (reply["content"], reply["actions"]) == ("Looking.", "ran `make`: outcome unknown")


def test_a_chat_that_the_editor_also_wrote_as_a_transcript_has_the_same_ids_either_way(db, tmp_path):
    db.chat("one", [db.ask("Go"), db.say("Done.")])
    path = tmp_path / PROJECT / "agent-transcripts/one.jsonl"
    append(path, [cursor_line("user", "<user_query>Go</user_query>")])
    assert reader.read(str(path)).conversations == reader.read(str(db.path)).conversations


def test_only_cursors_own_places_are_found_from_any_folder_that_leads_to_them(db, tmp_path):
    own = tmp_path / PROJECT / "agent-transcripts/one/one.jsonl"
    for path in (own, own.parent / "subagents/two.jsonl", tmp_path / "notes.jsonl"):
        append(path, b"")
    assert list(cursor.find(str(tmp_path))) == [str(db.path), str(own)]
    assert list(cursor.find(str(tmp_path / ".config/Cursor"))) == [str(db.path)]
    assert (
        list(cursor.find(str(tmp_path / PROJECT)))
        == list(cursor.find(str(tmp_path / ".cursor")))
        == [str(own)]
    )


def test_an_editor_without_any_chat_does_not_hold_up_the_clis_transcripts(tmp_path):
    append(tmp_path / DATABASE, b"")
    path = tmp_path / PROJECT / "agent-transcripts/one.jsonl"
    append(path, [cursor_line("user", "Go"), cursor_line("assistant", "Done.")])
    assert chats(path) == {"one": ["Go", "Done."]}
