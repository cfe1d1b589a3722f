from repomaster.shared.work import edits_of, line_hash
from support.more_transcripts import CopilotSession, PiSession, contents
from support.transcripts import lines


def test_pi_keeps_what_was_typed_in_place_of_the_files_and_skills_that_it_stood_for(read):
    s = PiSession()
    records = [
        s.header,
        s.ask('<file name="/a.txt">\nINJECTED\n</file>\nExplain'),
        s.ask('<skill name="review" location="/s.md">\nINJECTED\n</skill>\n\nthe queue'),
        s.message("bashExecution", command="make", output="error: no queue", exitCode=2),
        s.message("bashExecution", command="cat diary", output="", exitCode=0, excludeFromContext=True),
    ]
    messages = read(lines(records)).conversations[0].messages
    assert contents(messages) == ["@/a.txt Explain", "/skill:review the queue", "!make", "(no reply)"]
    assert messages[-1]["actions"] == "ran `make` (exit 2): failed\n  error: no queue"


def test_a_fork_in_pi_names_its_parent_and_a_new_branch_starts_a_turn(read):
    s = PiSession("two", parentSession="/home/my_name/2026-03-02T09-00-00-000Z_my_one.jsonl")
    records = [
        s.header,
        s.ask("a"),
        *s.use("bash", "Command aborted", True, command="make"),
        s.ask("b") | {"parentId": None},
    ]
    messages = read(lines(records)).conversations[0].messages
    assert contents(messages) == ["a", "(no reply)", "b"] and messages[0]["parent"] == "my_one"
    assert messages[1]["actions"] == "ran `make`: outcome unknown"


def test_copilot_keeps_steering_answers_plans_and_only_the_last_words_of_a_sub_agent(read):
    s = CopilotSession()
    records = [
        s.header,
        s.ask("Plan it"),
        s.ask("Be quick", delivery="steering"),
        *s.use("ask_user", "User selected: Dramatiq", question="Which?"),
        *s.use("create", "Done", path="/state/plan.md", file_text="Use Celery"),
        *s.use(
            "exit_plan_mode", "Plan not approved. User feedback:\n\nNot Celery\n\nPlease update the plan now."
        ),
        *s.use("edit", "Done", path="/state/plan.md", old_str="Celery", new_str="Dramatiq"),
        *s.use("exit_plan_mode", "Plan approved! Exited plan mode.", summary="A queue"),
        s.ask("INJECTED") | {"agentId": "a"},
        s.say("Let me look.", parentToolCallId="t"),
        s.say("The report.", parentToolCallId="t"),
        s.event("subagent.completed", toolCallId="t") | {"agentId": "a"},
    ]
    assert contents(read(lines(records)).conversations[0].messages) == [
        "Plan it",
        "~Be quick",
        "~> Which?\nDramatiq",
        "(no reply)",
        "~Not Celery",
        "Use Dramatiq\n\nThe report.",
    ]


def test_copilots_patches_are_edits_and_a_command_that_still_runs_has_no_outcome(read):
    s = CopilotSession()
    records = [
        s.header,
        s.event("session.context_changed", cwd="/home/dev/other", branch="next"),
        s.ask("Go"),
        *s.use("apply_patch", "Done", raw="*** Begin Patch\n*** Add File: a.py\n+a = 1\n*** End Patch"),
        *s.use("bash", "<command with shellId: 1 is still running>", command="make"),
    ]
    question, reply = read(lines(records)).conversations[0].messages
    assert (question["cwd"], question["branch"]) == ("/home/dev/other", "next")
    assert reply["actions"] == "edited a.py\nran `make`: outcome unknown"
    assert edits_of(reply) == {"a.py": [line_hash("a = 1")]}


def test_a_fork_in_copilot_names_its_parent(read):
    s, parent = CopilotSession("two"), "346af279-7eda-4a85-988d-208545f27052"
    note = s.event(
        "session.info", infoType="fork", message=f'Forked from "Ports" ({parent}) as "Next" (two).'
    )
    (question,) = read(lines([s.header, note, s.ask("Go")])).conversations[0].messages
    assert (question["session"], question["parent"]) == ("two", parent)
