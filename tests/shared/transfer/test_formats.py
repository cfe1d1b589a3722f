import io
import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repomaster.shared.errors import RepoMasterError
from repomaster.shared.transfer import documents


def contents(imported):
    return [
        (title, [message["content"] for message in messages]) for title, messages in imported.conversations
    ]


def test_shell_gpt_loses_its_system_prompt_and_a_replys_thinking(read):
    turns = [
        ("system", "Be a shell."),
        ("user", "<think>mine</think>"),
        ("assistant", "<think>\nhm</think>\nls"),
    ]
    imported = read([{"role": role, "content": content} for role, content in turns])
    assert contents(imported) == [("", ["<think>mine</think>", "ls"])]
    assert (imported.format, imported.skipped) == ("shell-gpt", {"system messages": 1, "reasoning blocks": 1})


AICHAT = """\
model: any:thing
messages:
- role: system
  content: A summary of what came before
- role: user
  content:
  - type: text
    text: Is it so?
  - type: image_url
- role: tool
  content: {tool_results: []}
- role: assistant
  content: no
compressed_messages:
- role: User
  content: 2025-01-01
- role: assistant
  content: |-
    <think>hm</think>

    042
"""


def test_aichat_gives_the_compressed_originals_first_and_every_value_as_text(read):
    for saved in (AICHAT, "\ufeff" + AICHAT.replace("\n", "\r\n")):
        imported = read(saved)
        assert (imported.format, contents(imported)) == (
            "aichat",
            [("", ["2025-01-01", "042", "Is it so?", "no"])],
        )


def test_a_fault_in_a_session_names_its_place(refusal):
    assert "line 4: this is not valid YAML" in refusal(AICHAT.replace("  content: A", "\tcontent: A"))
    assert "item 1 of compressed_messages: the role" in refusal(AICHAT.replace("User", "Usr"))


def exchange(conversation, prompt, response, **more):
    known = {"conversation_id": conversation, "conversation_name": conversation.title(), "model": "m"}
    return {"prompt": prompt, "response": response, "datetime_utc": "2024-05-06T07:08:09", **known, **more}


def test_llm_logs_are_sorted_into_their_conversations(read):
    imported = read(
        [
            exchange("a", "q1", "", tool_calls=[{"name": "clock"}], attachments=[{}]),
            exchange("b", "q2", "r2"),
            exchange("a", None, "r1", tool_results=[{"output": "noon"}]),
        ]
    )
    assert contents(imported) == [("A", ["q1", "r1"]), ("B", ["q2", "r2"])]
    assert imported.conversations[1].messages == [
        {"role": "user", "content": "q2", "time": "2024-05-06T07:08:09+00:00"},
        {"role": "assistant", "content": "r2", "time": "2024-05-06T07:08:09+00:00", "model": "m"},
    ]
    assert (imported.format, imported.skipped) == ("llm", {"attachments": 1, "tool messages": 2})


def node(parent, role, *parts, kind="text", **more):
    content = {"content_type": kind, "parts": list(parts)}
    return {"parent": parent, "message": {"author": {"role": role}, "content": content, **more}}


def tree(title="Trip"):
    mapping = {
        "end": node("think", "assistant", "Oslo.\ue200cite\ue202x\ue201", metadata={"model_slug": "m"}),
        "top": {"parent": None, "message": None},
        "hide": node("top", "user", "profile", metadata={"is_visually_hidden_from_conversation": True}),
        "ask": node("hide", "user", {"asset_pointer": "x"}, "Where?", create_time=1740839400),
        "old": node("ask", "assistant", "Rome."),
        "call": node("ask", "assistant", "search()", recipient="web"),
        "result": node("call", "tool", "found"),
        "think": node("result", "assistant", kind="thoughts"),
    }
    return {"title": title, "current_node": "end", "mapping": mapping}


def test_chatgpt_gives_the_branch_that_the_user_kept(read):
    imported = read([tree()])
    question = {"role": "user", "content": "Where?", "time": "2025-03-01T14:30:00+00:00"}
    assert imported.conversations == [
        ("Trip", [question, {"role": "assistant", "content": "Oslo.", "model": "m"}])
    ]
    assert imported.skipped == {
        "messages on abandoned branches": 1,
        "hidden messages": 1,
        "attachments": 1,
        "tool messages": 2,
        "reasoning blocks": 1,
    }


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda chat: chat["mapping"].pop("ask"), "node 'ask' is missing"),
        (lambda chat: chat["mapping"]["top"].update(parent="end"), "its own ancestor"),
        (lambda chat: chat.pop("current_node"), "which branch"),
        (lambda chat: chat["mapping"]["ask"]["message"].pop("author"), "node 'ask': \"author\" should be"),
    ],
)
def test_a_damaged_tree_is_named(refusal, damage, message):
    damaged = tree("Second")
    damage(damaged)
    error = refusal([tree(), damaged])
    assert "item 2, conversation 'Second'" in error
    assert message in error


def slots(value):
    """Every place in a document, as its container and key."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


@given(st.data(), st.sampled_from([None, 7, -1e300, True, "", "text", [], [[]], {}, {"text": {}}]))
def test_any_wrong_value_gives_clean_messages_or_one_line(read, data, wrong):
    parts = [{"role": "user", "content": [{"type": "text", "text": "a"}], "time": 1740839400}]
    document = data.draw(st.sampled_from([[tree()], [exchange("a", "q", "r")], parts, {"messages": parts}]))
    document = json.loads(json.dumps(document))
    container, key = data.draw(st.sampled_from(list(slots(document))))
    container[key] = wrong
    try:
        messages = [message for thread in read(document).conversations for message in thread.messages]
    except RepoMasterError as error:
        assert str(error).startswith("Cannot import file") and "\n" not in str(error)
    else:
        assert all(message["role"] in ("user", "assistant") for message in messages)
        assert all(isinstance(value, str) for message in messages for value in message.values())


def zipped(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, value in members.items():
            archive.writestr(name, json.dumps(value))
    return data.getvalue()


def test_every_part_of_chatgpts_zip_is_read_in_order(read):
    members = {
        "export/conversations-001.json": [tree("Two")],
        "export/conversations-000.json": [tree("One")],
        "export/shared_conversations.json": [{"id": "x"}],
        "__MACOSX/export/._conversations-000.json": "junk",
    }
    imported = read(zipped(members))
    assert (imported.format, [title for title, _ in imported.conversations]) == ("ChatGPT", ["One", "Two"])


def test_a_zip_that_cannot_be_used_says_why(refusal, monkeypatch):
    whole = zipped({"conversations.json": [tree()] * 50})
    assert "holds no conversations.json" in refusal(zipped({"user.json": {}}))
    assert "cannot be unpacked" in refusal(whole[:-30])
    assert "file, conversations.json, line 1, item 2" in refusal(zipped({"conversations.json": [tree(), 3]}))
    monkeypatch.setattr(documents, "MAX_IMPORT_BYTES", 2 * len(whole))
    assert "larger than" in refusal(whole)
