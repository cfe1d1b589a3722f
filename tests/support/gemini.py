"""A session in the shape that Gemini CLI writes."""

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
