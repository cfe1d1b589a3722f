"""Transcripts in the shapes that other assistants write."""

import contextlib
import json
import sqlite3
from datetime import UTC, datetime, timedelta
from pathlib import Path

START = datetime(2026, 3, 2, 9, tzinfo=UTC)


def moment(seconds):
    return f"{START + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%S}.000Z"


def lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records).encode()


def append(path, data):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "ab") as file:
        file.write(data if isinstance(data, bytes) else lines(data))


def github_token():
    return "ghp" + "_" + "a1B2c3" * 6


class ClaudeSession:
    """Each record continues the one before, a second later."""

    def __init__(self, cwd="/home/dev/ledger", start=0, **common):
        self.cwd, self.clock, self.last, self.common = str(cwd), start, None, common

    def record(self, kind, content, **more):
        self.clock += 1
        message = {"role": kind, "content": content} | ({"model": "opus"} if kind == "assistant" else {})
        common = {
            "parentUuid": self.last,
            "isSidechain": False,
            "cwd": self.cwd,
            "timestamp": moment(self.clock),
            **self.common,
        }
        self.last = f"u{self.clock}"
        return {**common, "type": kind, "uuid": self.last, "message": message, **more}

    def ask(self, text, **more):
        return self.record("user", text, **more)

    def say(self, text, **more):
        return self.record("assistant", [{"type": "text", "text": text}], **more)

    def use(self, tool, output="TOOL OUTPUT", error=False, beside=None, **arguments):
        """`beside` is what the result's record has beside its message."""
        call = self.record("assistant", [{"type": "tool_use", "id": "t", "name": tool, "input": arguments}])
        result = {"type": "tool_result", "tool_use_id": "t", "content": output, "is_error": error}
        return [call, self.record("user", [result], **(beside or {}))]

    def attach(self, **attachment):
        record = self.record("attachment", "", attachment=attachment)
        del record["message"]
        return record

    def turns(self, *texts):
        return [(self.ask, self.say)[number % 2](text) for number, text in enumerate(texts)]


class CodexSession:
    """`era` is "items" (no events), "events" or "completed" (`item_completed`)."""

    def __init__(self, era="completed", cwd="/home/dev/ledger", start=0):
        self.era, self.cwd, self.clock = era, str(cwd), start

    def record(self, kind, **payload):
        self.clock += 1
        return {"timestamp": moment(self.clock), "type": kind, "payload": payload}

    def item(self, role, *texts):
        content = [{"type": "input_text", "text": text} for text in texts]
        return self.record("response_item", type="message", role=role, content=content)

    def event(self, old_name, new_name, text):
        if self.era == "events":
            return [self.record("event_msg", type=old_name, message=text)]
        return self.completed(new_name, content=[{"type": "text", "text": text}])

    def completed(self, kind, **fields):
        wanted = self.era == "completed"
        return (
            [self.record("event_msg", type="item_completed", item={"type": kind, **fields})] if wanted else []
        )

    def begin(self, id="1", **header):
        rules = "# AGENTS.md instructions for /x\n\nINJECTED"
        return [
            self.record("session_meta", id=id, cwd=self.cwd, model_provider="openai", **header),
            self.item("developer", "INJECTED"),
            self.item("user", rules, "<environment_context>\nINJECTED\n</environment_context>"),
            self.record("turn_context", cwd=self.cwd, model="gpt"),
        ]

    def ask(self, text):
        return [self.item("user", text), *self.event("user_message", "UserMessage", text)]

    def say(self, text):
        return [*self.event("agent_message", "AgentMessage", text), self.item("assistant", text)]

    def turn(self, id, *steps):
        started = self.record("event_msg", type="task_started", turn_id=id)
        return [
            started,
            *(each for step in steps for each in step),
            self.record("event_msg", type="task_complete"),
        ]

    def call(self, name, output, event=(), id="c", **arguments):
        called = {"name": name, "arguments": json.dumps(arguments), "call_id": id}
        return [
            self.record("response_item", type="function_call", **called),
            *event,
            self.record("response_item", type="function_call_output", call_id=id, output=output),
        ]

    def run(self, command, output="TOOL OUTPUT", status=0):
        words = ["/bin/bash", "-lc", command]
        event = self.completed(
            "CommandExecution", id="c", command=words, aggregated_output=output, exit_code=status
        )
        if self.era == "items":
            output = json.dumps({"output": output, "metadata": {"exit_code": status}})
        else:
            output = f"Wall time: 1 seconds\nProcess exited with code {status}\nOutput:\n{output}"
        return self.call("shell", output, event, command=words)

    def patch(self, path):
        patch = f"*** Begin Patch\n*** Update File: {path}\n+TOOL OUTPUT\n*** End Patch"
        event = self.completed("FileChange", id="c", changes={f"{self.cwd}/{path}": {}}, status="completed")
        return self.call("apply_patch", "Success. Updated the following files:", event, input=patch)


class OpencodeDatabase:
    def __init__(self, path, journal="wal"):
        self.path, self.rows = Path(path), 0
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.connect() as connection:
            connection.executescript(f"""
                PRAGMA journal_mode = {journal};
                CREATE TABLE credential (value);
                INSERT INTO credential VALUES ('CREDENTIAL');
                CREATE TABLE session (id PRIMARY KEY, parent_id, directory, title);
                CREATE TABLE session_v2 (id PRIMARY KEY, parent_id, directory, title);
                CREATE TABLE message (id PRIMARY KEY, session_id, time_created, time_updated, data);
                CREATE TABLE part (id PRIMARY KEY, message_id, session_id, time_updated, data);
                CREATE TABLE session_message (id PRIMARY KEY, session_id, type, seq, time_created, time_updated, data);
            """)

    def connect(self):
        return contextlib.closing(sqlite3.connect(self.path, isolation_level=None))

    def add(self, session, role, *parts, version=1, parent=None, title="", **data):
        """A part that is a string is text."""
        self.rows += 1
        key, created = f"{self.rows:05}", int(START.timestamp() + self.rows) * 1000
        parts = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
        data = {"time": {"created": created, "completed": created}, **data}
        created = data["time"]["created"]
        with self.connect() as connection:
            insert = connection.execute
            table = "session" if version == 1 else "session_v2"
            insert(
                f"INSERT OR IGNORE INTO {table} VALUES (?, ?, '/home/dev/ledger', ?)",
                [session, parent, title],
            )
            if version == 2:
                data |= {"text": parts[0]["text"]} if role == "user" else {"content": parts}
                row = key, session, role, self.rows, created, created, json.dumps(data)
                insert("INSERT INTO session_message VALUES (?, ?, ?, ?, ?, ?, ?)", row)
                return
            row = key, session, created, created, json.dumps({"role": role, **data})
            insert("INSERT INTO message VALUES (?, ?, ?, ?, ?)", row)
            for number, part in enumerate(parts):
                row = f"{key}-{number}", key, session, created, json.dumps(part)
                insert("INSERT INTO part VALUES (?, ?, ?, ?, ?)", row)
