"""What Claude Code's and Codex's transcripts say of the work, and that it is the same however they are read."""

import io
import json

import pytest

from repomaster.shared.quoting import OUR_TAG, as_data
from repomaster.shared.transfer import reader
from repomaster.shared.transfer.collector import Collector
from repomaster.shared.transfer.transcripts import READERS
from repomaster.shared.work import aside_spans, edits_of, line_hash, steps_of
from support.transcripts import ClaudeSession, CodexSession, append, github_token, lines, moment

REFUSAL = "The user doesn't want to proceed with this tool use. The tool use was rejected."
BRIEF = as_data(OUR_TAG, "earlier sessions", "error: RECALLED")


@pytest.fixture
def messages(read):
    return lambda records: read(lines(records)).conversations[0].messages


def said(messages):
    return [("~" if "during" in m else "") + m["content"] for m in messages if m["role"] == "user"]


def queue(operation, **more):
    return {"type": "queue-operation", "operation": operation, **more}


def notification(body):
    return f"<task-notification>\n<task-id>b1</task-id>\n{body}\n</task-notification>\nFull transcript at: x"


def claude_work():
    s = ClaudeSession(sessionId="one", gitBranch="fix-queue")
    patch = {"toolUseResult": {"structuredPatch": [{"lines": [" a = 1", "-b = 2", "+b = 3"]}]}}
    answers = {"toolUseResult": {"answers": {"Which queue?": "Dramatiq"}}}
    answers["toolUseResult"]["annotations"] = {
        "Which queue?": {"notes": "Dramatiq"}
    }  # a typed answer repeats
    return [
        s.ask(f"<system_instruction>INJECTED</system_instruction>\nFix it. {BRIEF}"),
        s.attach(type="hook_additional_context", content=["INJECTED"]),
        {"type": "ai-title", "aiTitle": "Fix the queue"},
        s.say("Let me check."),
        *s.use("Bash", "/bin/python: No module named mypy", command="python -m mypy . 2>&1 | tail"),
        *s.use("Bash", "Exit code 2\nmake: no rule", True, command="make"),
        *s.use("Bash", BRIEF, command="make brief"),
        *s.use(
            "Edit", "<tool_use_error>String not found.\nString: CODE</tool_use_error>", True, file_path="x.py"
        ),
        *s.use("Edit", beside=patch, file_path=f"{s.cwd}/a.py", old_string="2", new_string="3"),
        *s.use("Bash", command="cat > b.py <<'END'\nc = 4\nEND"),
        *s.use(
            "Bash",
            f"{REFUSAL} To tell you how to proceed, the user said:\nKeep it",
            True,
            command="rm -r ledger",
        ),
        *s.use(
            "Write",
            REFUSAL,
            True,
            {"toolDenialKind": "user-rejected", "userFeedback": "Not there"},
            file_path="c",
        ),
        *s.use("AskUserQuestion", beside=answers),
        queue("enqueue", content="Also the logs"),
        s.attach(
            type="queued_command", commandMode="prompt", prompt=[{"type": "text", "text": "Also the logs"}]
        ),
        queue("remove"),
        *s.use("ExitPlanMode", REFUSAL, True, plan="REJECTED"),
        *s.use("ExitPlanMode", plan="The plan."),
        *s.use("Task", "The report.\nagentId: a1 (for resuming)\n<usage>1</usage>"),
        *s.use("Bash", beside={"toolUseResult": {"backgroundTaskId": "b1"}}, command="serve"),
        s.say("Waiting."),
        s.ask("<command-name>/context</command-name>"),
        s.ask("<local-command-stdout>INJECTED</local-command-stdout>"),
        s.ask(notification("<summary>It failed with exit code 3</summary>")),
        s.ask('<teammate-message teammate_id="qa">All green.</teammate-message>'),
        *s.use("Read"),
        s.say("Done."),
        s.ask("<command-name>/rename</command-name><command-args>Queue work</command-args>"),
        {"type": "custom-title", "customTitle": "Queue work"},
        queue("enqueue", content="Next"),
        queue("enqueue", content="And quickly"),
        queue("dequeue"),
        s.ask("Next"),
        queue("remove"),
        {"type": "ai-title", "aiTitle": "Weaker"},
        {"type": "hologram"},
        *s.use("Bash", command="sleep 9")[:1],
    ]


def test_claude_code_gives_all_that_the_user_said_and_nothing_that_was_injected(read):
    (thread,) = read(lines(claude_work())).conversations
    assert said(thread.messages) == [
        "Fix it. [quoted from repomaster]",
        "~Keep it",
        "~Not there",
        "~> Which queue?\nDramatiq",
        "~Also the logs",
        "Next",
        "~And quickly",
    ]
    assert not any(
        word in json.dumps(thread) for word in ("INJECTED", "RECALLED", "REJECTED", "CODE", "Weaker")
    )
    assert thread.title == "Queue work"
    assert {(m["session"], m["branch"]) for m in thread.messages} == {("one", "fix-queue")}


def test_claude_code_gives_each_step_its_outcome_and_only_real_edits(messages):
    replies = [m for m in messages(claude_work()) if m["role"] == "assistant"]
    assert [step[1:] for reply in replies for step in steps_of(reply)] == [
        ("python -m mypy . 2>&1 | tail", "", "unknown", ["/bin/python: No module named mypy"]),
        ("make", "", "failed", ["make: no rule"]),
        ("make brief", "", "ok", []),
        ("", "x.py", "failed", ["String not found."]),
        ("", "a.py", "ok", []),
        ("cat > b.py <<'END' c = 4 END", "", "ok", []),
        ("rm -r ledger", "", "refused", []),
        ("", "c", "refused", []),
        ("serve", "", "failed", []),
        ("sleep 9", "", "unknown", []),
    ]
    assert list(filter(None, map(edits_of, replies))) == [
        {"a.py": [line_hash("b = 3")], "b.py": [line_hash("c = 4")]}
    ]
    assert replies[2]["content"] == "The plan.\n\nThe report.\n\nWaiting.\n\nAll green.\n\nDone."
    assert [m["content"][a:b] for m in replies for a, b in aside_spans(m)] == ["Let me check."]


def test_a_prompt_that_set_off_a_compaction_is_taken_from_the_queue(messages):
    s = ClaudeSession()
    records = [*s.turns("a", "b"), queue("enqueue", content="Lost"), queue("dequeue")]
    assert said(messages([*records, s.ask("SUMMARY", isCompactSummary=True), s.say("c")])) == ["a", "~Lost"]


def test_a_sub_agents_edits_count_as_its_sessions(tmp_path):
    s, agent = ClaudeSession(), ClaudeSession(isSidechain=True)
    append(tmp_path / "one/subagents/agent-a1.jsonl", agent.use("Write", file_path="a.py", content="a = 1"))
    append(
        tmp_path / "one.jsonl",
        [s.ask("Go"), *s.use("Agent", "Done.", beside={"toolUseResult": {"agentId": "a1"}})],
    )
    reply = reader.read(str(tmp_path / "one.jsonl")).conversations[0].messages[1]
    assert (reply["content"], edits_of(reply)) == ("Done.", {"a.py": [line_hash("a = 1")]})


def test_of_a_sub_agents_transcript_given_as_its_result_only_the_report_is_kept(messages):
    s, agent = ClaudeSession(), ClaudeSession(isSidechain=True)
    records = [agent.ask("Look"), *agent.use("Read", "THE FILE", file_path="a"), agent.say("It is fine.")]
    lines = (json.dumps({"parentUuid": None, **each}, separators=(",", ":")) for each in records)
    task = {"task_type": "local_agent", "status": "completed", "result": "[Truncated]\n" + "\n".join(lines)}
    found = messages([s.ask("Go"), *s.use("TaskOutput", "", beside={"toolUseResult": {"task": task}})])
    assert found[1]["content"] == "It is fine."


def two_terminals():
    left, right = ClaudeSession(sessionId="one"), ClaudeSession(start=100, sessionId="one")
    records = left.turns("first", "1")
    right.last = left.last
    records += [left.ask("left"), right.ask("right"), left.say("L"), right.say("R"), left.say("L2")]
    right.last = "u1"
    return [
        *records,
        right.ask("<bash-input>mypy</bash-input>"),
        right.ask("<bash-stderr>sh: mypy: not found</bash-stderr>"),
    ]


def test_every_branch_is_kept_and_each_reply_stays_with_its_question(messages):
    found = messages(two_terminals())
    assert [m["content"] for m in found] == [
        "first",
        "1",
        "left",
        "L\n\nL2",
        "right",
        "R",
        "!mypy",
        "(no reply)",
    ]
    assert steps_of(found[-1])[0].errors == ["sh: mypy: not found"]


def test_a_slash_command_is_a_question_only_if_it_goes_to_the_model(messages):
    s = ClaudeSession()
    records = [
        s.ask("<command-name>/effort</command-name>\n<command-args>high</command-args>"),
        s.ask("<local-command-stdout>Set</local-command-stdout>"),
        s.ask("<command-message>init</command-message>\n<command-name>/init</command-name>"),
        s.ask("INJECTED", isMeta=True),
        s.say("Wrote it."),
        s.ask("<command-name>/plan</command-name>\n<command-args>split the parser in two</command-args>"),
    ]
    assert [m["content"] for m in messages(records)] == [
        "/init",
        "Wrote it.",
        "/plan split the parser in two",
    ]


@pytest.mark.parametrize(
    ("cwd", "prompt"),
    [("/home/dev/.claude-mem/observer-sessions", "Go"), ("/a", "You are a Claude-Mem, an observer")],
)
def test_another_memory_tools_sessions_are_left_out_but_talk_about_it_is_not(read, cwd, prompt):
    imported = read(lines(ClaudeSession(cwd).turns(prompt, "ok", "more", "ok")))
    assert (imported.conversations, imported.skipped) == ([], {"sessions of memory tools": 1})
    assert read(lines(ClaudeSession().turns(f"What does '{prompt}' mean?"))).conversations


def test_commands_are_masked_before_they_are_shortened_and_failures_are_not_crowded_out(messages):
    s = ClaudeSession()
    key = f"-----BEGIN PRIVATE KEY-----\n{'MIIEvQIBADANBgkq' * 4}\n-----END PRIVATE KEY-----"
    records = [
        s.ask("Go"),
        *s.use("Bash", f"Exit code 1\n{key}", True, command=f"{'x ' * 990}{github_token()} {'y ' * 9}"),
    ]
    records += s.use("Write", file_path="/a.py")
    records += [record for n in range(500) for record in s.use("Bash", command=f"step {n}")]
    failed, edit, *_, last = steps = steps_of(messages(records)[1])
    assert failed.command.endswith("x [masked] y y y y y y...") and failed.errors == ["[masked]"]
    assert (edit.path, last.command, len(steps)) == ("/a.py", "step 499", 400)


def test_ids_are_the_same_in_a_fork_and_differ_for_other_words(messages):
    def ids(session, *texts):
        return [m["id"] for m in messages(ClaudeSession(f"/{session}", sessionId=session).turns(*texts))]

    assert ids("one", "a", "b") == ids("fork", "a", "b", "c")[:2]
    assert not set(ids("one", "a", "b")) & set(ids("one", "c", "b"))


def codex_work(era="completed", **header):
    s = CodexSession(era)
    asked = {"questions": [{"id": "q", "question": "Which queue?"}]}
    answer = {
        "type": "verified_answer",
        "call_id": "c",
        "questions": [{"question": "Which queue?", "answer": "Both"}],
    }
    retained = [s.record("retained_context", **answer)] if era == "completed" else []
    declined = s.completed("CommandExecution", id="c", status="declined")
    first = s.turn(
        "t1",
        s.ask("<bug_report>It hangs</bug_report>\n<done_when>it does not</done_when>"),
        s.run("make", "make: no rule", 2),
        s.call(
            "exec_command", 'exec_command failed: Rejected("rejected by user")', declined, cmd="rm -r ledger"
        ),
        s.call(
            "apply_patch", "apply_patch verification failed: no such line", input="*** Update File: x.py\n+x"
        ),
        s.call(
            "exec_command", "Wall time: 1\nProcess running with session ID 7\nOutput:\n", id="s", cmd="serve"
        ),
        s.call("write_stdin", "Wall time: 1\nProcess exited with code 1\nOutput:\nport in use", session_id=7),
        s.call("request_user_input", '{"answers": {"q": {"answers": ["Both"]}}}', retained, **asked),
        s.ask("Also the logs"),
        s.call("wait_agent", '{"status": {"a1": {"completed": "The report."}}}'),
        [s.item("developer", "INJECTED")],
        s.say("Done."),
    )
    return [
        *s.begin(git={"branch": "fix-queue"}, **header),
        *first,
        *s.turn("t2", s.ask("Next"), s.say("Yes.")),
    ]


@pytest.mark.parametrize("era", ["items", "events", "completed"])
def test_a_codex_prompt_may_begin_with_a_tag_that_codex_also_injects(messages, era):
    s, prompts = CodexSession(era), ["<skill> tags are not parsed", "<image> has no alt text"]
    injected = s.ask("<skill>\n<name>deploy</name>\n</skill>")
    turns = (s.turn(text, s.ask(text), injected, s.say("Fixed.")) for text in prompts)
    assert said(messages([*s.begin(), *(record for turn in turns for record in turn)])) == prompts


@pytest.mark.parametrize("era", ["items", "events", "completed"])
def test_codex_gives_what_was_said_and_each_outcome(messages, era):
    found = messages(codex_work(era))
    prompt = "<bug_report>It hangs</bug_report>\n<done_when>it does not</done_when>"
    assert said(found) == [prompt, "~> Which queue?\nBoth", "~Also the logs", "Next"]
    assert [step[1:] for step in steps_of(found[1])] == [
        ("make", "", "failed", ["make: no rule"]),
        ("rm -r ledger", "", "refused", []),
        ("", "x.py", "failed", ["apply_patch verification failed: no such line"]),
        ("serve", "", "failed", ["port in use"]),
    ]
    assert (found[4]["content"], found[4]["branch"], "edits" in found[1]) == (
        "The report.\n\nDone.",
        "fix-queue",
        False,
    )


def test_a_codex_fork_keeps_the_ids_and_dates_of_the_turns_that_it_replays(tmp_path):
    march = f"{1772442000000:012x}"
    turn = f"{march[:8]}-{march[8:]}-7000-8000-000000000000"
    parent, fork = CodexSession(), CodexSession(start=100 * 86400)
    append(tmp_path / "session_index.jsonl", [{"id": "fork", "thread_name": "Try again"}])
    append(
        tmp_path / "sessions/a.jsonl",
        parent.begin() + parent.turn(turn, parent.ask("Which?"), parent.say("A")),
    )
    replay = fork.begin("fork", forked_from_id="1") + fork.begin()
    replay += fork.turn(turn, fork.ask("Which?"), fork.say("A")) + fork.turn("new", fork.ask("Sure?"))
    append(tmp_path / "sessions/b.jsonl", replay)
    old, new = (reader.read(str(tmp_path / f"sessions/{name}.jsonl")).conversations[0] for name in "ab")
    assert [m["id"] for m in new.messages[:2]] == [m["id"] for m in old.messages]
    assert [m["time"][:10] for m in new.messages] == [moment(0)[:10]] * 2 + [moment(100 * 86400)[:10]]
    assert (new.session, new.messages[2]["parent"], new.title) == ("fork", "1", "Try again")


@pytest.mark.parametrize(
    ("kind", "records"),
    [("claude-code", claude_work()), ("claude-code", two_terminals())]
    + [("codex", codex_work(era)) for era in ("items", "events", "completed")],
)
@pytest.mark.parametrize("step", [1, 3])
def test_the_highest_revisions_of_a_growing_file_are_the_messages_of_the_whole(kind, records, step):
    def read(count, cursor):
        into = Collector()
        cursor = READERS[kind].read(io.BytesIO(lines(records[:count])), "", cursor, into)
        return json.loads(json.dumps(cursor)), into, {m["id"]: m for t in into.threads for m in t.messages}

    held, cursor = {}, {}
    for count in range(0, len(records) + step, step):
        cursor, into, found = read(count, cursor)
        held |= {
            id: m
            for id, m in found.items()
            if int(m["revision"]) > int(held.get(id, {"revision": 0})["revision"])
        }
    _, at_once, whole = read(len(records), {})
    assert held == whole and len(read(len(records), cursor)[2]) < len(whole)
    assert into.skipped["records of unknown type"] == at_once.skipped["records of unknown type"]
    assert not any(word in json.dumps(cursor).lower() for word in ("ledger", "quickly", "fix-queue"))
