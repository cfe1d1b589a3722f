import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repomaster.cmd.render.safety import SafeStream, safe, visible

SEQUENCES = [
    "\x1b[2J",
    "\x1b[38;5;196m",
    "\x1b[?1049h",
    "\x1b]0;title\x07",
    "\x1b]52;c;aGk=\x1b\\",
    "\x1bP1$r\x1b\\",
    "\x9b31m",
    "\x9d0;title\x9c",
    "\x1bc",
    "\x1b(0",
    "\r\b\x07\x00\x7f",
    "\u202e",
]
awkward = st.lists(st.sampled_from([*"\x1b\x1b[]P\\0;m \n\x07\x9b\x9cé\udc80", *SEQUENCES])).map("".join)


@pytest.mark.parametrize("sequence", SEQUENCES)
def test_a_sequence_is_removed_whole_wherever_the_chunks_part(sequence):
    text = f"before{sequence}after"
    assert safe(text) == "beforeafter"
    stream = SafeStream()
    assert "".join(map(stream.feed, text)) + stream.flush() == "beforeafter"


def test_ordinary_text_is_untouched():
    text = "café\t日本語\n👩‍💻 עברית [31m \\x1b"
    assert safe(text) == text


def test_an_unterminated_sequence_does_not_swallow_the_answer():
    stream = SafeStream()
    assert stream.feed("a\x1b]0;never closed") == "a"
    assert stream.feed("\nthe rest").endswith("\nthe rest")


@given(st.lists(awkward))
def test_no_control_character_gets_through(chunks):
    stream = SafeStream()
    for text in ("".join(map(stream.feed, chunks)) + stream.flush(), safe("".join(chunks))):
        assert not [char for char in text if unicodedata.category(char) in ("Cc", "Cs") and char != "\n"]


def test_hidden_characters_are_spelt_out_for_approval():
    shown = visible("rm x\r\x1b[2Kls\u200b\u202e\xa0\u3164\ufe0f\U000e0041\udc80\tcafé\n")
    assert shown == r"rm x\r\x1b[2Kls\u200b\u202e\xa0\u3164\ufe0f\U000e0041\udc80" + "\tcafé\n"
