import contextlib
import io
import json
import os
import sqlite3
import time

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from repomaster.shared.errors import RepoMasterError
from repomaster.shared.transfer import reader
from repomaster.shared.transfer.faults import Fault
from repomaster.shared.transfer.transcripts import READERS, json_lines
from repomaster.shared.transfer.transcripts.entries import as_message, turns
from support.transcripts import ClaudeSession, CodexSession, OpencodeDatabase, github_token, lines, moment

QUESTION = {"role": "user", "content": "Which queue?", "cwd": "/home/dev/ledger"}
ANSWER = {
    "role": "assistant",
    "content": "I will look.\n\nDramatiq.",
    "actions": "ran pytest -q\nedited /home/dev/ledger/jobs.py",
}


def essence(imported):
    return [
        [
            {key: message[key] for key in message if key not in ("time", "model", "source")}
            for message in thread
        ]
        for _, thread in imported.conversations
    ]


def contents(imported):
    return [[message["content"] for message in thread] for _, thread in imported.conversations]


def claude_records():
    session = ClaudeSession()
    return [
        {"type": "file-history-snapshot", "snapshot": {}},
        session.ask("INJECTED", isMeta=True),
        session.ask("<command-name>/clear</command-name>\n<command-args></command-args>"),
        session.ask("<local-command-stdout>INJECTED</local-command-stdout>"),
        session.ask(
            [
                "<ide_opened_file>INJECTED</ide_opened_file>",
                "Which queue?\n<system-reminder>x</system-reminder>",
            ]
        ),
        session.record("assistant", [{"type": "thinking", "thinking": "REASONING"}]),
        session.say("I will look."),
        *session.use("Bash", command="pytest\n  -q"),
        *session.use("mcp__repomaster__search_memory", "RECALLED", query="queue"),
        session.say("SUB-AGENT", isSidechain=True),
        session.ask("SUMMARY", isCompactSummary=True, parentUuid=None),
        *session.use("Edit", file_path="/home/dev/ledger/jobs.py", new_string="CODE"),
        {"type": "hologram"},
        session.say("Dramatiq."),
        session.ask("[Request interrupted by user]"),
    ]


def codex_records(era="completed"):
    session = CodexSession(era)
    return [
        *session.begin(),
        *session.ask("Which queue?"),
        session.record("response_item", type="reasoning", summary=[{"text": "REASONING"}]),
        *session.say("I will look."),
        *session.run("pytest -q"),
        session.record("compacted", message="SUMMARY"),
        session.record("hologram"),
        *session.patch("jobs.py"),
        *session.say("Dramatiq."),
    ]


def test_claude_code_gives_what_was_said_and_done_and_nothing_else(read):
    imported = read(lines(claude_records()))
    assert (imported.format, essence(imported)) == ("Claude Code", [[QUESTION, ANSWER]])
    question, answer = imported.conversations[0].messages
    assert (question["time"], question["source"], answer["model"]) == (moment(4), "claude-code", "opus")
    assert imported.skipped["records of unknown type"] == 1


def test_a_rewind_leaves_its_dead_branch_out(read):
    session = ClaudeSession()
    records = session.turns("one", "1")
    fork = session.last
    records += session.turns("dead", "end", "dead too", "end")
    session.last = fork
    imported = read(lines(records + session.turns("two", "2")))
    assert contents(imported) == [["one", "1", "two", "2"]]
    assert imported.skipped == {"messages on abandoned branches": 4}


@pytest.mark.parametrize("era", ["items", "events", "completed"])
def test_codex_gives_everything_once_in_each_of_its_formats(read, era):
    imported = read(lines(codex_records(era)))
    assert (imported.format, essence(imported)) == ("Codex", [[QUESTION, ANSWER]])
    assert imported.conversations[0].messages[1]["model"] == "openai:gpt"
    assert imported.skipped["records of unknown type"] == 1


def test_codex_drops_what_was_rolled_back_and_the_editors_context(read):
    session = CodexSession("events")
    records = [*session.begin(), *session.ask("<div>why?</div>"), *session.say("1"), *session.ask("dead")]
    records += [*session.say("end"), session.record("event_msg", type="thread_rolled_back", num_turns=1)]
    records += session.ask("# Context from my IDE setup:\n\nINJECTED\n\n## My request for Codex:\ntwo")
    assert contents(read(lines(records))) == [["<div>why?</div>", "1", "two"]]


@pytest.mark.parametrize("records", [claude_records(), codex_records()])
def test_a_transcript_reads_alike_however_it_was_saved(read, records):
    clean = lines(records)
    for saved in (b"\xef\xbb\xbf" + clean.replace(b"\n", b"\r\n\r\n"), clean[:-1], zstandard.compress(clean)):
        assert read(saved) == read(clean)
    torn = read(clean + b'{"type": "user", "mess')
    assert (essence(torn), torn.skipped["damaged records"]) == ([[QUESTION, ANSWER]], 1)


def test_a_record_past_the_limit_is_skipped_and_counted(read, monkeypatch):
    monkeypatch.setattr(json_lines, "MAX_RECORD_BYTES", 1000)
    imported = read(lines(ClaudeSession().turns("one", "x" * 3000, "two")))
    assert (contents(imported), imported.skipped) == ([["one", "two"]], {"records over 64 MiB": 1})


def test_actions_are_masked_before_they_are_shortened_and_edits_are_not_crowded_out(read):
    session = ClaudeSession()
    records = [
        session.ask("Go"),
        *session.use("Bash", command=f"echo {'x' * 170}={github_token()} {'y ' * 99}"),
    ]
    records += [record for n in range(60) for record in session.use("Bash", command=f"step {n}")]
    answer = read(lines(records + session.use("Write", file_path="/a.py"))).conversations[0].messages[1]
    actions = answer["actions"].splitlines()
    assert (answer["content"], len(actions), actions[-1]) == ("(no reply)", 41, "edited /a.py")
    assert "x=[masked] y" in actions[0] and actions[0].endswith(" y...")


def tool(name, **arguments):
    return {
        "type": "tool",
        "tool": name,
        "state": {"status": "completed", "input": arguments, "output": "OUTPUT"},
    }


@pytest.mark.parametrize("version", [1, 2])
def test_opencode_is_read_without_a_trace_in_its_folder(tmp_path, version):
    database = OpencodeDatabase(tmp_path / "what? #1/opencode.db")
    injected = {"type": "text", "text": "INJECTED", "synthetic": True}
    database.add("s", "user", "Which queue?", injected, version=version)
    parts = {"type": "reasoning", "text": "REASONING"}, "I will look.", tool("bash", command="pytest -q")
    database.add("s", "assistant", *parts, tool("edit", filePath="/home/dev/ledger/jobs.py"), version=version)
    database.add("s", "assistant", "SUMMARY", summary=True, version=version)
    database.add("s", "assistant", "Dramatiq.", version=version, model={"providerID": "ollama", "id": "qwen"})
    database.add("child", "user", "SUB-AGENT", parent="s", version=version)
    before = database.path.read_bytes()
    imported = reader.read(str(database.path))
    assert essence(imported) == [[QUESTION, ANSWER]]
    assert imported.conversations[0].messages[1]["model"] == "ollama:qwen"
    assert (os.listdir(database.path.parent), database.path.read_bytes()) == (["opencode.db"], before)


def test_opencode_holds_back_a_reply_that_is_still_being_written(tmp_path):
    database = OpencodeDatabase(tmp_path / "opencode.db")
    now = {"created": int(time.time() * 1000)}
    done, growing = ({"type": "text", "text": "Half", "time": times} for times in ({"end": 1}, {"start": 1}))
    database.add("s", "assistant", done | {"text": "Whole."}, growing, time=now)
    with database.path.open("rb") as file:
        reading = READERS["opencode"].read(file, str(database.path), {})
    assert [entry.text for entry in reading.chats["s"]] == ["Whole."]


AIDER = "\n".join(
    [
        "",
        "# aider chat started at 2026-03-02 09:00:00",
        "",
        "> Main model: ollama_chat/qwen with diff edit format  ",
        "",
        "#### /add jobs.py  ",
        "> Added jobs.py to the chat  ",
        "",
        "#### /ask Which queue  ",
        "#### do we use?  ",
        "",
        "#### Options",
        "",
        "> Celery is gone.",
        "",
        "````md",
        "```",
        "#### not a question",
        "",
        "> not output",
        "````",
        "",
        "> Applied edit to jobs.py  ",
        "> Running pytest -q  ",
        "> TOOL OUTPUT",
        "",
        "in several lines  ",
        "",
        "#### again  ",
        "",
        "```py",
        "cut(",
        "",
        "#### go on  ",
        "",
        "# aider chat started at 2026-03-03 10:00:00",
        "",
        "#### Hello  ",
        "",
    ]
)


def test_aider_tells_its_own_prefixes_from_those_in_a_reply(read):
    answer = "#### Options\n\n> Celery is gone.\n\n````md\n```\n#### not a question\n\n> not output\n````"
    for saved in (AIDER, "\ufeff" + AIDER.replace("\n", "\r\n"), AIDER.replace("\n", "\r")):
        imported = read(saved)
        assert contents(imported) == [
            ["Which queue\ndo we use?", answer, "again", "```py\ncut(", "go on"],
            ["Hello"],
        ]
        reply = imported.conversations[0].messages[1]
        assert (reply["actions"], reply["model"]) == ("edited jobs.py\nran pytest -q", "ollama:qwen")
        assert imported.conversations[1].messages[0]["time"] == "2026-03-03T10:00:00"


WRONG = st.sampled_from(
    [None, 7, -1e300, True, "", "text", "\ud83d", [], [[]], {}, {"text": {}}, {"type": []}]
)


def slots(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


def damaged(data, value):
    value = json.loads(json.dumps(value))
    for _ in range(3):
        container, key = data.draw(st.sampled_from(list(slots(value))))
        container[key] = json.loads(json.dumps(data.draw(WRONG)))
    return value


def assert_clean(reading):
    for entries in reading.chats.values():
        for message in (as_message(group, "kind", str) for group in turns(entries)):
            assert message["role"] in ("user", "assistant") and message["content"].strip()
            assert all(isinstance(value, str) for value in message.values())
    json.dumps(reading.cursor)


@settings(max_examples=200)
@given(st.data(), st.sampled_from([("claude-code", claude_records()), ("codex", codex_records())]))
def test_wrong_values_in_records_give_clean_messages(data, sample):
    assert_clean(READERS[sample[0]].read(io.BytesIO(lines(damaged(data, sample[1]))), "", {}))


@given(st.data())
def test_wrong_values_in_a_database_give_clean_messages(tmp_path, data):
    path = tmp_path / "opencode.db"
    database = OpencodeDatabase(path, journal="off") if not path.exists() else None
    if database:
        database.add("old", "assistant", "a")
        database.add("new", "assistant", "a", version=2)
    part = data.draw(st.sampled_from([{"type": "text", "text": "a"}, tool("bash", command="ls")]))
    row = {"role": "assistant", "time": {"created": 1}, "model": {"id": "m"}, "content": [part], **part}
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute("PRAGMA synchronous = OFF")
        for table in ("message", "part", "session_message"):
            value = data.draw(st.sampled_from([json.dumps(damaged(data, row))] * 4 + [None, 7, b"\xff", "{"]))
            connection.execute(f"UPDATE {table} SET data = ?", [value])
    with path.open("rb") as file:
        assert_clean(READERS["opencode"].read(file, str(path), {}))


SAMPLES = {
    "claude-code": lines(claude_records()),
    "codex": zstandard.compress(lines(codex_records())),
    "aider": AIDER.encode(),
}


@settings(max_examples=200)
@given(st.sampled_from(list(SAMPLES)), st.floats(0, 1), st.integers(0, 300), st.binary(max_size=20))
def test_damaged_bytes_give_clean_messages_or_one_line(read, kind, place, lost, junk):
    at = int(len(SAMPLES[kind]) * place)
    data = SAMPLES[kind][:at] + junk + SAMPLES[kind][at + lost :]
    with contextlib.suppress(Fault):
        assert_clean(READERS[kind].read(io.BytesIO(data), "", {}))
    try:
        read(data)
    except RepoMasterError as error:
        assert str(error).startswith("Cannot import file") and "\n" not in str(error)
