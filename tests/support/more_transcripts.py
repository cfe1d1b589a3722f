"""Sessions in the shapes that Gemini CLI, pi, Copilot CLI and Cursor write. Each `work` is the same story."""

import json
import sqlite3

from support.transcripts import moment


class GeminiSession:
    def __init__(self, session="one"):
        self.clock = 0
        self.header = {"sessionId": session, "projectHash": "0a", "startTime": moment(0), "kind": "main"}

    def record(self, kind, content, **more):
        self.clock += 1
        return {
            "id": f"m{self.clock}",
            "timestamp": moment(self.clock),
            "type": kind,
            "content": content,
            **more,
        }

    def ask(self, *texts, **more):
        return self.record("user", [{"text": text} for text in texts], **more)

    def say(self, text):
        return self.record("gemini", text, model="flash", thoughts=[{"description": "REASONING"}])

    def replay(self, text):
        return self.record("gemini", [{"text": text}])

    def use(self, name, output, status="success", text="", **args):
        """The message three times, and then the result under the user's role."""
        message, call = self.say(text), {"name": name, "args": args}
        result = [{"functionResponse": {"response": {"output" if status == "success" else "error": output}}}]
        return [
            message,
            message | {"toolCalls": [call | {"status": "scheduled"}]},
            message | {"toolCalls": [call | {"status": status, "result": result}]},
            self.record("user", result),
        ]

    def work(self):
        failure = "<untrusted_context>\nOutput: error: no queue\nExit Code: 2\n</untrusted_context>"
        attached = ["\n--- Content from referenced files ---", "TOOL OUTPUT", "\n--- End of content ---"]
        return [
            self.header,
            self.ask("<session_context>\nINJECTED\n</session_context>"),
            self.ask("<hook_context>INJECTED</hook_context>\n\nFix the queue", *attached),
            *self.use("run_shell_command", failure, text="Looking.", command="make"),
            *self.use(
                "run_shell_command",
                "[Operation Cancelled] Reason: User denied execution.",
                "cancelled",
                command="rm -r ledger",
            ),
            self.ask("User steering update:\n<user_input>\nKeep the ledger\n</user_input>\nINJECTED"),
            *self.use("mcp_repomaster_search_memory", "error: RECALLED", query="queue"),
            *self.use("replace", "Done", file_path="queue.py", old_string="a = 1", new_string="a = 1\nb = 2"),
            self.say("It works."),
            {"$set": {"summary": "Queue repair"}},
            self.ask("Thanks", "<hook_context>INJECTED</hook_context>"),
            self.say("Welcome."),
        ]


class PiSession:
    def __init__(self, session="one", **more):
        self.clock = 0
        self.header = {"type": "session", "id": session, "cwd": "/home/dev/ledger", **more}

    def entry(self, kind, **fields):
        self.clock += 1
        ids = {"id": f"e{self.clock}", "parentId": f"e{self.clock - 1}"}
        return {"type": kind, **ids, "timestamp": moment(self.clock), **fields}

    def message(self, role, **fields):
        return self.entry("message", message={"role": role, **fields})

    def ask(self, text):
        return self.message("user", content=[{"type": "text", "text": text}])

    def say(self, text, *blocks):
        said = [{"type": "thinking", "thinking": "REASONING"}, {"type": "text", "text": text}, *blocks]
        return self.message("assistant", content=said, provider="lab", model="small")

    def use(self, name, output, failed=False, text="", **arguments):
        call = {"type": "toolCall", "id": "c", "name": name, "arguments": arguments}
        return [
            self.say(text, call),
            self.message("toolResult", toolCallId="c", content=output, isError=failed),
        ]

    def work(self):
        return [
            self.header,
            self.message("system", content="INJECTED"),
            self.ask("Fix the queue"),
            self.entry("custom_message", content="INJECTED"),
            *self.use(
                "bash", "error: no queue\n\nCommand exited with code 2", True, "Looking.", command="make"
            ),
            self.ask("Keep the ledger"),
            *self.use("search_memory", "error: RECALLED", query="queue"),
            *self.use(
                "edit", "Done", path="queue.py", edits=[{"oldText": "a = 1", "newText": "a = 1\nb = 2"}]
            ),
            self.say("It works."),
            self.entry("session_info", name="Queue repair"),
            self.entry("compaction", summary="INJECTED"),
            self.ask("Thanks"),
            self.say("Welcome."),
        ]


class CopilotSession:
    def __init__(self, session="one"):
        self.clock = 0
        self.header = self.event(
            "session.start", sessionId=session, context={"cwd": "/home/dev/ledger", "branch": "fix"}
        )

    def event(self, kind, **data):
        self.clock += 1
        return {"type": kind, "data": data, "id": f"e{self.clock}", "timestamp": moment(self.clock)}

    def ask(self, text, **more):
        return self.event("user.message", content=text, transformedContent=f"INJECTED {text}", **more)

    def say(self, text, **more):
        return self.event("assistant.message", content=text, reasoningText="REASONING", **more)

    def use(self, name, output, code="", text="", **arguments):
        request = {"toolCallId": "c", "name": name, "arguments": arguments.get("raw", arguments)}
        outcome = {"error": {"message": output, "code": code}} if code else {"result": {"content": output}}
        done = {"toolCallId": "c", "success": not code, **outcome}
        return [self.say(text, toolRequests=[request]), self.event("tool.execution_complete", **done)]

    def work(self):
        refusal = "The user rejected this tool call. User feedback: Keep the ledger"
        return [
            self.header,
            self.ask("Fix the queue"),
            self.ask("INJECTED", source="skill-pdf"),
            *self.use(
                "bash",
                "error: no queue\n<shellId: 1 completed with exit code 2>",
                text="Looking.",
                command="make",
            ),
            *self.use("bash", refusal, "denied", command="rm -r ledger"),
            *self.use("repomaster-search_memory", "error: RECALLED", query="queue"),
            *self.use("edit", "Done", path="queue.py", old_str="a = 1", new_str="a = 1\nb = 2"),
            self.say("It works."),
            self.ask("Thanks"),
            self.say("Welcome."),
        ]


def cursor_line(role, text, *blocks):
    return {"role": role, "message": {"content": [{"type": "text", "text": text}, *blocks]}}


class CursorDatabase:
    """Stays open in WAL mode, as the editor's does."""

    def __init__(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path, self._connection = path, sqlite3.connect(path, isolation_level=None)
        self._connection.execute("PRAGMA journal_mode = WAL")
        for table in ("ItemTable", "cursorDiskKV"):
            self._connection.execute(
                f"CREATE TABLE {table} (key TEXT UNIQUE ON CONFLICT REPLACE, value BLOB)"
            )
        self._connection.execute("INSERT INTO ItemTable VALUES ('composerData:key', 'CREDENTIAL')")

    def close(self):
        self._connection.close()

    def put(self, key, value):
        raw = json.dumps(value) if isinstance(value, dict | list) else value
        self._connection.execute("INSERT INTO cursorDiskKV VALUES (?, ?)", [key, raw])

    def chat(self, chat, bubbles, **about):
        headers = [{"bubbleId": f"{chat}{number}"} for number in range(len(bubbles))]
        for number, bubble in enumerate(bubbles):
            self.put(f"bubbleId:{chat}:{chat}{number}", {"createdAt": moment(number), **bubble})
        place = {"workspaceIdentifier": {"uri": {"fsPath": "/home/dev/ledger"}}}
        self.put(f"composerData:{chat}", {"fullConversationHeadersOnly": headers, **place, **about})

    @staticmethod
    def ask(text, **more):
        return {"type": 1, "text": text, **more}

    @staticmethod
    def say(text):
        return {"type": 2, "text": text, "thinking": {"text": "REASONING"}}

    @staticmethod
    def use(name, params, result, **more):
        call = {
            "name": name,
            "params": json.dumps(params),
            "result": json.dumps(result),
            "status": "completed",
        }
        return {"type": 2, "text": "", "toolFormerData": call | more}

    def work(self):
        texts = {"beforeContentId": "composer.content.a", "afterContentId": "composer.content.b"}
        self.put("composer.content.a", "a = 1")
        self.put("composer.content.b", "a = 1\nb = 2")
        answer = {"answers": [{"questionId": "q", "selectedOptionIds": ["k"]}]}
        asked = {
            "id": "q",
            "prompt": "And the ledger?",
            "options": [{"id": "k", "label": "Keep"}, {"id": "d", "label": "Drop"}],
        }
        return [
            self.ask("Fix the queue"),
            self.ask("INJECTED", isSimulatedMsg=True),
            self.say("Looking."),
            self.use(
                "run_terminal_command_v2", {"command": "make"}, {"output": "error: no queue", "exitCode": 2}
            ),
            self.use("run_terminal_cmd", {"command": "rm -r ledger"}, {"rejected": True}),
            self.use("ask_question", {"questions": [asked]}, answer),
            self.use("mcp_repomaster_search_memory", {}, {"output": "error: RECALLED"}),
            self.use("edit_file_v2", {"relativeWorkspacePath": "queue.py"}, texts),
            self.say("It works."),
            self.ask("Thanks"),
            self.say("Welcome."),
        ]


def contents(messages):
    """With a tilde before what was said while a turn ran."""
    return [("~" if "during" in each else "") + each["content"] for each in messages]
