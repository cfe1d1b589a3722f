import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from repomaster.cmd.render import safe
from repomaster.shared.errors import UsageError
from repomaster.shared.transfer.exporters import EXPORT_FORMATS, export

PIECES = [
    "\n",
    "\r\n",
    " ",
    "\x1b[0m",
    "\x85",
    "\u2028",
    "\u202e",
    "\udc80",
    "😀",
    '"',
    "\\",
    "<think>a</think>",
]
text = st.lists(st.sampled_from(PIECES) | st.text(max_size=5)).map("".join)
message = st.fixed_dictionaries(
    {"role": st.sampled_from(["user", "assistant"]), "content": text.filter(str.strip)},
    optional={
        "time": st.sampled_from(
            ["2025-03-01T14:30:00Z", "2025-03-01T14:30:00.120+05:30", "2025-03-01T14:30"]
        ),
        "status": st.just("interrupted"),
        "model": text,
        "Note": text,
        "messages": text,
    },
)


def exported(messages, format):
    return "".join(export(messages, format))


@pytest.mark.parametrize("format", ["json", "jsonl"])
@given(messages=st.lists(message, min_size=1, max_size=4))
@example(messages=[{"role": "assistant", "content": "<think>kept</think> \ud83d\n", "mapping": "a key"}])
def test_json_round_trips_exactly_even_through_a_terminal(read, format, messages):
    document = exported(messages, format)
    assert safe(document) == document
    assert read(document).conversations == [("", messages)]


def test_json_is_readable_and_standard():
    messages = [{"role": "user", "content": "日本語"}, {"role": "assistant", "content": "a\nb"}]
    assert "日本語" in exported(messages, "json")
    assert json.loads(exported(messages, "json")) == messages
    assert list(map(json.loads, exported(messages, "jsonl").splitlines())) == messages


def test_markdown_can_be_read_by_people_and_imported_again(read):
    details = {"time": "2025-03-01T14:30:00Z", "model": "local:a (b), c", "status": "interrupted"}
    messages = [
        {"role": "user", "content": "    code\n## Assistant\n\\## user"},
        {"role": "assistant", "content": "## Users\n\ntext", **details},
    ]
    document = exported(messages, "markdown")
    assert document.startswith("# Conversation\n\n## User\n\n")
    assert document.endswith(", status: interrupted)\n\n## Users\n\ntext\n")
    padded = document.replace("verbatim\n", "verbatim \n")
    for saved in (document, padded, "\ufeff" + document.replace("\n", "\r\n") + "  \r\n"):
        assert read(saved) == ([("", messages)], {}, "Markdown")


MARKDOWN_PIECES = [
    *(
        "\n",
        "\n\n",
        " ",
        "    ",
        "> ",
        "- ",
        "word",
        "`",
        "```",
        "````py",
        "~~~",
        "\\",
        "|a|b|\n|-|-|\n|",
        "|",
    ),
    *("<img src=x onerror=alert(1)>", "<!--", "<script>", "<pre>", "![x](http://a.test/x)", "[x]: /y", "[x]"),
    *("## User", "## Assistant (time: now)", "```text verbatim", "*(The message ends inside this block.)*"),
]
markdown_text = st.lists(st.sampled_from(MARKDOWN_PIECES), max_size=10).map(
    lambda ps: f"{''.join(ps)}.".lstrip("\n")
)


@settings(max_examples=300)
@given(texts=st.lists(markdown_text, min_size=1, max_size=3), model=st.sampled_from(["m", "<b>, time: &lt;"]))
@example(texts=["Here:\n\n```python\nprint(", "Go on"], model="m")
@example(texts=["Is <img src=x onerror=alert(1)> safe?", ">" * 30 + " <img src=x>"], model="m")
@example(texts=["|a|b|\n|-|-|\n|`x|<img src=x>`|"], model="m")
def test_markdown_keeps_text_as_text_and_every_heading_as_one(read, texts, model):
    messages = [{"role": "assistant", "content": text, "model": model} for text in texts]
    document = exported(messages, "markdown")
    page = MarkdownIt("commonmark", {"maxNesting": 100}).enable("table").render(document)
    assert page.count("<h2>Assistant (model: ") == len(messages)
    assert not any(tag in page for tag in ("<img", "<script", "<!--", "<b>", 'href="/y'))
    assert read(document).conversations == [("", messages)]


def test_markdown_leaves_harmless_formatting_alone():
    answer = "Use **`<br>`**, as [the guide](https://a.test) says:\n\n```html\n<img src=x>\n```"
    cut = "Like *this*:\n\n~~~~\nx = ["
    document = exported([{"role": "assistant", "content": text} for text in (answer, cut)], "markdown")
    assert f"## Assistant\n\n{answer}\n\n## Assistant\n\n{cut}\n~~~~\n" in document


def test_the_markdown_of_the_first_release_still_imports(read):
    document = "# Conversation\n\n## User\n\n<b>\n\\## Assistant\n\n"
    document += "## Assistant (status: failed)\n\n```\nx\n\n## User\n\nso?\n"
    assert read(document).conversations[0].messages == [
        {"role": "user", "content": "<b>\n## Assistant"},
        {"role": "assistant", "content": "```\nx", "status": "failed"},
        {"role": "user", "content": "so?"},
    ]


@pytest.mark.parametrize("format", ["json", "markdown"])
def test_an_empty_conversation_round_trips(read, format):
    assert read(exported([], format)).conversations == []


def test_an_unknown_format_lists_the_known():
    with pytest.raises(UsageError, match=", ".join(EXPORT_FORMATS)):
        export([], "csv")
