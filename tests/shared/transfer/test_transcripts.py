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
from repomaster.shared.transfer.collector import Collector
from repomaster.shared.transfer.faults import Fault
from repomaster.shared.transfer.transcripts import READERS, json_lines
from repomaster.shared.work import edits_of, line_hash
from support.transcripts import ClaudeSession, CodexSession, OpencodeDatabase, lines, moment

QUESTION = {"role": "user", "content": "Which queue?", "cwd": "/home/dev/ledger"}
ANSWER = {
    "role": "assistant",
    "content": "I will look.\n\nDramatiq.",
    "asides": "0",
    "actions": "ran `pytest -q` (exit 0)\nedited jobs.py",
    "edits": f"{line_hash('TOOL OUTPUT')} jobs.py",
}


def essence(imported):
    left_out = ("time", "model", "source", "id", "session", "revision")
    return [
        [{key: message[key] for key in message if key not in left_out} for message in thread.messages]
        for thread in imported.conversations
    ]


def contents(imported):
    return [[message["content"] for message in thread.messages] for thread in imported.conversations]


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
        *session.use("Edit", file_path="/home/dev/ledger/jobs.py", new_string="TOOL OUTPUT"),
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


def tool(name, **arguments):
    return {
        "type": "tool",
        "tool": name,
        "state": {"status": "completed", "input": arguments, "output": "OUTPUT", "metadata": {"exit": 0}},
    }


@pytest.mark.parametrize("version", [1, 2])
def test_opencode_is_read_without_a_trace_in_its_folder(tmp_path, version):
    database = OpencodeDatabase(tmp_path / "what? #1/opencode.db")
    injected = {"type": "text", "text": "INJECTED", "synthetic": True}
    database.add("s", "user", "Which queue?", injected, version=version)
    parts = {"type": "reasoning", "text": "REASONING"}, "I will look.", tool("bash", command="pytest -q")
    database.add(
        "s",
        "assistant",
        *parts,
        tool("edit", filePath="/home/dev/ledger/jobs.py", newString="TOOL OUTPUT"),
        version=version,
    )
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
    into = Collector()
    with database.path.open("rb") as file:
        READERS["opencode"].read(file, str(database.path), {}, into)
    assert [message["content"] for message in into.threads[0].messages] == ["Whole."]


@pytest.mark.parametrize("version", [1, 2])
def test_opencode_gives_outcomes_reasons_answers_reports_and_a_forks_ids(tmp_path, version):
    def ended(name, arguments, **state):
        return {"type": "tool", "tool": name, "state": {"status": "completed", "input": arguments, **state}}

    refusal = (
        "The user rejected permission to use this specific tool call with the following feedback: Keep it"
    )
    parts = [
        ended("bash", {"command": "make"}, output="make: no rule", metadata={"exit": 2}),
        ended("edit", {"filePath": "a.py"}, status="error", error="Could not find oldString"),
        ended("task", {}, output='<task id="1">\n<task_result>\nIt is in a.py.\n</task_result>\n</task>'),
        ended("bash", {"command": "rm -r ledger"}, status="error", error=refusal),
        ended("question", {"questions": [{"question": "Which?"}]}, metadata={"answers": [["Both"]]}),
    ]
    database = OpencodeDatabase(tmp_path / "opencode.db")
    for session in ("s", "fork"):
        database.add(session, "user", "Go", version=version, title="Tidy up", time={"created": 1772442000000})
        database.add(session, "assistant", *parts, version=version)
    thread, fork = reader.read(str(database.path)).conversations
    _, reply, reason, answer = thread.messages
    assert reply["actions"].splitlines() == [
        "ran `make` (exit 2): failed",
        "  make: no rule",
        "failed to edit a.py",
        "  Could not find oldString",
        "refused to let it run `rm -r ledger`",
    ]
    assert (thread.title, reply["content"], "edits" in reply) == ("Tidy up", "It is in a.py.", False)
    assert [(m["content"], m["during"]) for m in (reason, answer)] == [
        ("Keep it", "yes"),
        ("> Which?\nBoth", "yes"),
    ]
    assert [m["id"] for m in fork.messages] == [m["id"] for m in thread.messages]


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
        assert (reply["actions"], reply["model"]) == (
            "edited jobs.py\nran `pytest -q`: outcome unknown",
            "ollama:qwen",
        )
        assert imported.conversations[1].messages[0]["time"] == "2026-03-03T10:00:00"


def test_aider_gives_nothing_twice_and_none_of_its_own_output(read):
    edit = "a.py\n```python\n<<<<<<< SEARCH\na = 1\n=======\na = 1\nb = 2\n>>>>>>> REPLACE\n```"
    history = [
        "# aider chat started at 2026-03-02 09:00:00\n",
        "#### /architect Add b  \n\n#### Add b  \n",
        "<thinking-content-7b>\n\nREASONING\n\n</thinking-content-7b>\n\nThe plan:\n\n1. Add b after a.\n",
        "> Tokens: 2k sent, 1k cache hit, 9 received.\nCost: $0.01 message, $0.01 session.  \n",
        "#### The plan:  \n####   \n#### 1. Add b after a.  \n",
        f"{edit}\n",
        "> Applied edit to a.py  \n> Commit ad650cb Add b  \n> OUTPUT\nwith a hard break  \nOUTPUT  ",
        "> rm -r ledger  \n> Run shell command? (Y)es/(N)o/(D)on't ask again [Yes]: n  \n",
    ]
    question, reply = read("\n".join(history)).conversations[0].messages
    assert (question["content"], reply["content"]) == ("Add b", f"The plan:\n\n1. Add b after a.\n\n{edit}")
    assert reply["actions"] == "edited a.py\nrefused to let it run `rm -r ledger`"
    assert edits_of(reply) == {"a.py": [line_hash("b = 2")]} and "asides" not in reply
    undone = (
        read("\n".join([*history, "#### /undo  \n> Removed: ad650cb Add b  \n"])).conversations[0].messages[1]
    )
    assert undone["actions"].startswith("edited a.py: undone") and not edits_of(undone)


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


def assert_clean(kind, file, path=""):
    into = Collector()
    json.dumps(READERS[kind].read(file, path, {}, into))
    for message in (message for thread in into.threads for message in thread.messages):
        assert message["role"] in ("user", "assistant") and message["content"].strip()
        assert message["id"] and message["session"]
        assert all(isinstance(value, str) for value in message.values())


@settings(max_examples=200)
@given(st.data(), st.sampled_from([("claude-code", claude_records()), ("codex", codex_records())]))
def test_wrong_values_in_records_give_clean_messages(data, sample):
    assert_clean(sample[0], io.BytesIO(lines(damaged(data, sample[1]))))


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
        assert_clean("opencode", file, str(path))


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
        assert_clean(kind, io.BytesIO(data))
    try:
        read(data)
    except RepoMasterError as error:
        assert str(error).startswith("Cannot import file") and "\n" not in str(error)
