import json

from support.more_transcripts import GeminiSession, contents
from support.transcripts import lines


def said(imported):
    (thread,) = imported.conversations
    return contents(thread.messages)


def test_answers_plans_feedback_and_reports_are_kept(read):
    s = GeminiSession()
    records = [
        s.header,
        s.ask("Plan it"),
        *s.use(
            "ask_user",
            '{"answers": {"1": "Dramatiq"}}',
            questions=[{"question": "When?"}, {"question": "Which?"}],
        ),
        *s.use("write_file", "Done", file_path="/plans/q.md", content="Use Celery"),
        *s.use(
            "exit_plan_mode", "Plan rejected. User feedback: Not Celery\n\nThe plan is stored at: /plans/q.md"
        ),
        *s.use("replace", "Done", file_path="/plans/q.md", old_string="Celery", new_string="Dramatiq"),
        *s.use(
            "exit_plan_mode",
            "Plan approved.\n\nThe approved implementation plan is stored at: /plans/q.md\nRead it.",
        ),
        *s.use("invoke_agent", "Subagent 'x' finished.\nTermination Reason: GOAL\nResult:\nThe report."),
    ]
    assert said(read(lines(records))) == [
        "Plan it",
        "~> Which?\nDramatiq",
        "(no reply)",
        "~Not Celery",
        "Use Dramatiq\n\nThe report.",
    ]


def test_compression_and_rewinding_neither_repeat_nor_remove_a_turn(read):
    s = GeminiSession()
    first = [s.ask("go on"), s.say("One.")]
    records = [
        s.header,
        *first,
        s.ask("unanswered"),
        s.ask("REASONING <state_snapshot>SUMMARY</state_snapshot>"),
        s.replay("Got it. Thanks for the additional context!"),
        s.ask("go on"),
        s.replay("One."),
        {"$patch": {"removeIds": ["m1", "m2"]}},
        {"$set": {"messages": [first[1] | {"content": [{"text": "REASONING", "thought": True}]}]}},
        {"$rewindTo": "m1"},
        s.ask("go on"),
        s.say("Two."),
    ]
    imported = read(lines(records))
    assert said(imported) == ["go on", "One.", "unanswered", "go on", "Two."]
    assert "records of unknown type" not in imported.skipped


def test_the_users_own_command_is_kept_without_its_output(read):
    s = GeminiSession()
    text = "I ran the following shell command:\n```sh\nls\n```\n\nThe result:\n```\nTOOL OUTPUT\n```"
    imported = read(lines([s.header, s.ask(text), s.ask("System: Please continue.")]))
    assert said(imported) == ["!ls", "(no reply)"] and "TOOL OUTPUT" not in str(imported)


def test_an_earlier_versions_single_object_gives_the_same_messages(read, refusal):
    s = GeminiSession()
    messages = [s.ask("Why?"), s.say("Because.")]
    whole = json.dumps(s.header | {"messages": messages}, indent=2)
    assert said(read(whole)) == ["Why?", "Because."]
    assert read("\ufeff" + whole.replace("\n", "\r\n")) == read(lines([s.header, *messages]))
    assert "cut short" in refusal(whole[:-9])
