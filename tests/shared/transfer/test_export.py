import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from repomaster.cmd.render import safe
from repomaster.shared.errors import UsageError
from repomaster.shared.transfer import EXPORT_FORMATS, export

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
    assert document.startswith("# Conversation\n\n## User\n\n    code\n")
    for saved in (document, "\ufeff" + document.replace("\n", "\r\n") + "  \r\n"):
        assert read(saved) == ([("", messages)], {}, "Markdown")


@pytest.mark.parametrize("format", ["json", "markdown"])
def test_an_empty_conversation_round_trips(read, format):
    assert read(exported([], format)).conversations == []


def test_an_unknown_format_lists_the_known():
    with pytest.raises(UsageError, match=", ".join(EXPORT_FORMATS)):
        export([], "csv")
