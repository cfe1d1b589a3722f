import io
import json
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from repomaster.shared.errors import RepoMasterError
from repomaster.shared.transfer import documents
from support.transcripts import github_token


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
        {"role": "user", "content": "q2", "time": "2024-05-06T07:08:09+00:00", "session": "b", "title": "B"},
        {
            "role": "assistant",
            "content": "r2",
            "time": "2024-05-06T07:08:09+00:00",
            "session": "b",
            "model": "m",
        },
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
    question = {"role": "user", "content": "Where?", "time": "2025-03-01T14:30:00+00:00", "title": "Trip"}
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
    ("damage", "kept", "warning"),
    [
        (lambda chat: chat.pop("mapping"), None, 'left out, as it has no "mapping"'),
        (lambda chat: chat.update(mapping=None), None, 'left out, as it has no "mapping"'),
        (lambda chat: chat["mapping"]["top"].update(parent="end"), None, "its own ancestor"),
        (lambda chat: chat["mapping"]["ask"]["message"].pop("author"), None, "node 'ask': it was left out"),
        (lambda chat: chat["mapping"].pop("ask"), ["Oslo."], "node 'ask' is missing"),
        (lambda chat: chat.pop("current_node"), ["Where?", "Oslo."], "the newest was taken"),
        (lambda chat: chat.update(current_node="gone"), ["Where?", "Oslo."], "the newest was taken"),
        (lambda chat: chat.update(current_node=[7]), ["Where?", "Oslo."], "the newest was taken"),
    ],
)
def test_a_damaged_chat_is_named_and_the_rest_is_taken(read, notices, damage, kept, warning):
    damaged = tree("First")
    damaged["mapping"]["end"]["message"]["create_time"] = 1740839500
    damage(damaged)
    imported = read([damaged, tree()])
    assert contents(imported) == [*([("First", kept)] if kept else []), ("Trip", ["Where?", "Oslo."])]
    assert imported.skipped.get("damaged chats", 0) == (kept is None)
    assert len(notices) == 1 and "chat 1 ('First')" in notices[0] and warning in notices[0]


def test_a_file_of_damaged_chats_alone_is_refused(refusal):
    assert 'chat 1: it was left out, as it has no "mapping"' in refusal([{"current_node": "a"}])


def widget(*fields):
    return "\ue200" + "\ue202".join(fields) + "\ue201"


@pytest.mark.parametrize(
    ("marked", "seen"),
    [
        (
            f"Climb {widget('entity', json.dumps(['place', 'Mount Teide', 'volcano']))} in May",
            "Climb Mount Teide in May",
        ),
        (
            f"Buy **{widget('product_entity', json.dumps(['turn0product1', 'Kettle X']))}**.",
            "Buy **Kettle X**.",
        ),
        (
            widget("products", json.dumps({"selections": [["turn0product1", "A"], ["turn0product2", "B"]]})),
            "A, B",
        ),
        (widget("entity", "Teide"), "Teide"),
        (widget("entity", '["film", "The "Big" One", 0]'), 'The "Big" One'),
        (widget("genui", json.dumps({"math_block_widget": {"content": r"\frac{a}{b}"}})), r"$$\frac{a}{b}$$"),
        (widget("genui", r'{"math_block_widget_v2":{"content":"\frac{a}{b}"}}'), r"$$\frac{a}{b}$$"),
        (f"Now: {widget('genui', json.dumps({'clock_widget': {}}))} noon", "Now: noon"),
        ('Here:\n:::writing{variant="email" id="1"}\nDear Al,\n:::\nSend it.', "Here:\nDear Al,\nSend it."),
        ("See the report {{file:file-AbC12}}.", "See the report."),
        (f"See {widget('url', 'the docs', 'https://a.test')}.", "See [the docs](https://a.test)."),
        (f"See {widget('video', 'A talk', 'turn0search2')}.", "See A talk."),
        (
            f"Cold {widget('cite', 'turn0search0', 'turn1news3')} and wet {widget('cite', 'turn0view1')}.",
            "Cold and wet.",
        ),
        (f"Yes. {widget('filecite', 'turn0file0', 'L3-L9')}\n  - next", "Yes.\n  - next"),
        (f"{widget('image_group', '{}')}Look{widget('navlist', 'News', 'turn0news1')}", "Look"),
        ("\ue203It rains.\ue204 \ue206Often", "It rains. Often"),
        ("It rains. \ue200cite\ue202turn0sea", "It rains."),
        ("It rains. \ue200cite\ue202turn0search1 Often.", "It rains. Often."),
        ("It rains citeturn0search0turn0news12.", "It rains."),
        ("It rains【4†source】【12:3†a.pdf】 a lot 【7†L10-L20】【turn0search1】.", "It rains a lot."),
        ("It rains&#8203;:contentReference[oaicite:0]{index=0}.", "It rains."),
        ("It rains&#8203;``【oaicite:1】``&#8203;.", "It rains."),
        ("It rains [oai_citation:1‡a.test](https://a.test/x).", "It rains."),
        ("【重要】 turn0 is  a name, \0 [1]  \n", "【重要】 turn0 is  a name, \0 [1]  \n"),
    ],
)
def test_chatgpts_markup_leaves_the_words_that_were_seen(read, marked, seen):
    chat = {"current_node": "a", "mapping": {"a": node(None, "assistant", marked)}}
    assert contents(read([chat])) == [("", [seen])]


def claude_chat():
    def message(uuid, parent, sender, *blocks, text=""):
        known = {"uuid": uuid, "parent_message_uuid": parent, "created_at": "2025-03-01T14:30:00.5Z"}
        return {**known, "sender": sender, "text": text, "content": list(blocks)}

    blocks = {"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "Oslo."}, {"type": "tool_use"}
    messages = [
        message("q", "root", "human", text="Where?") | {"attachments": [{"extracted_content": "x"}]},
        message("old", "q", "assistant", text="Rome."),
        message("new", "q", "assistant", *blocks, text="hm Oslo."),
    ]
    return {"name": "Trip", "chat_messages": messages}


def webui_chat():
    folded = '<details type="reasoning" done="true">\n<summary>Thought</summary>\n> hm\n</details>\nOslo.'
    messages = {
        "new": {
            "parentId": "q",
            "role": "assistant",
            "content": folded,
            "timestamp": 1740839400,
            "model": "m",
        },
        "q": {"parentId": None, "role": "user", "content": "Where?", "timestamp": 1740839400},
        "old": {"parentId": "q", "role": "assistant", "content": "Rome.", "timestamp": 1740839900},
    }
    return {"title": "Trip", "history": {"currentId": "new", "messages": messages}, "messages": []}


def sharegpt_chat():
    turns = [("system", "Be brief."), ("Human", "Where?"), ("observation", "map"), ("GPT", "Oslo.")]
    return {"title": "Trip", "conversations": [{"from": who, "value": text} for who, text in turns]}


@pytest.mark.parametrize(
    ("document", "format", "time"),
    [
        ([claude_chat()], "Claude.ai", "2025-03-01T14:30:00.5Z"),
        (webui_chat(), "Open WebUI", "2025-03-01T14:30:00+00:00"),
        ([{"id": "1", "chat": webui_chat()}], "Open WebUI", "2025-03-01T14:30:00+00:00"),
        ([sharegpt_chat()], "ShareGPT", None),
    ],
)
def test_a_services_export_gives_what_was_shown_with_its_times(read, document, format, time):
    imported = read(document)
    assert (imported.format, contents(imported)) == (format, [("Trip", ["Where?", "Oslo."])])
    assert [(m["role"], m.get("time")) for m in imported.conversations[0].messages] == [
        ("user", time),
        ("assistant", time),
    ]


def test_claude_ai_gives_pasted_text_masked_and_ids_that_a_later_export_repeats(read):
    chat = claude_chat() | {"uuid": "chat", "name": f"Use {github_token()}"}
    chat["chat_messages"][0]["attachments"] = [
        {"file_name": "", "extracted_content": f"KeyError: {github_token()}"},
        {"file_name": "paste-2.txt", "extracted_content": "More"},
        {"file_name": "report.pdf", "extracted_content": "A file"},
    ]
    imported = read([chat])
    assert contents(imported) == [("Use [masked]", ["Where?\n\nKeyError: [masked]\n\nMore", "Oslo."])]
    question, answer = imported.conversations[0].messages
    assert (question["session"], imported.skipped["attachments"]) == ("chat", 1)
    del chat["chat_messages"][0]
    assert read([chat]).conversations[0].messages[-1]["id"] == answer["id"] != question["id"]


def test_of_our_own_export_only_the_copies_are_masked(read):
    own = {"role": "user", "content": github_token()}
    copied = own | {"source": "codex", "actions": f"ran {github_token()}"}
    kept, masked = read([own, copied]).conversations[0].messages
    assert (kept, masked["content"], masked["actions"]) == (own, "[masked]", "ran [masked]")


def slots(value):
    """Every place in a document, as its container and key."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


@settings(max_examples=300)
@given(st.data(), st.sampled_from([None, 7, -1e300, True, "", "text", [], [[]], {}, {"text": {}}]))
def test_any_wrong_value_gives_clean_messages_or_one_line(read, data, wrong):
    parts = [{"role": "user", "content": [{"type": "text", "text": "a"}], "time": 1740839400}]
    chats = [[tree()], [claude_chat()], [webui_chat()], [sharegpt_chat()]]
    document = data.draw(st.sampled_from([*chats, [exchange("a", "q", "r")], parts, {"messages": parts}]))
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
            archive.writestr(name, value if isinstance(value, bytes) else json.dumps(value))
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


def test_the_export_may_be_a_zip_inside_a_zip(read, refusal):
    inner = {f"Activity/part-{n}.zip": zipped({"conversations.json": [tree(f"T{n}")]}) for n in (2, 1)}
    outer = zipped({**inner, "Activity/files.zip": zipped({"a.png": b"x"}), "__MACOSX/._part-1.zip": b"junk"})
    assert [title for title, _ in read(outer).conversations] == ["T1", "T2"]
    with_attachment = zipped({"conversations.json": [tree("Mine")], "upload.zip": outer})
    assert [title for title, _ in read(with_attachment).conversations] == ["Mine"]
    assert "holds no conversations.json" in refusal(zipped({"a.zip": zipped({"b.zip": outer})}))


def test_a_zip_that_cannot_be_used_says_why(refusal, monkeypatch):
    whole = zipped({"conversations.json": [tree()] * 50})
    assert "holds no conversations.json" in refusal(zipped({"user.json": {}}))
    assert "cannot be unpacked" in refusal(whole[:-30])
    assert "file, conversations.json, line 1, item 2" in refusal(zipped({"conversations.json": [tree(), 3]}))
    monkeypatch.setattr(documents, "MAX_IMPORT_BYTES", 2 * len(whole))
    assert "larger than" in refusal(whole)


def test_claudes_manifest_of_links_names_the_file_to_download(refusal):
    files = [
        {"category": kind, "filename": f"{kind}-000.zip", "export_url": "https://a.test/signed"}
        for kind in ("projects", "conversations")
    ]
    line = refusal(json.dumps({"instructions": "Download each file.", "data_files": files}).encode())
    assert "conversations-000.zip" in line and "projects" not in line and "signed" not in line
