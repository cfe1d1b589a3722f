import io

from hypothesis import given
from hypothesis import strategies as st

from repomaster.cmd.render.screen import Screen
from support.terminal import Emulator

live_rows = st.lists(st.sampled_from(["", "a", "ab", "abc def", "x" * 79, "\x1b[1mbold\x1b[0m"]), max_size=30)
finished_rows = st.lists(
    st.sampled_from(["", "ab", "\tt", "x" * 80, "y" * 100 + "\tz", "z" * 160]), max_size=3
)


def output_of(*frames):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
    screen = Screen(stream)
    for finished, live in frames:
        screen.draw(finished, live)
    return stream.buffer.getvalue()


def seen(output):
    emulator = Emulator()
    emulator.feed(output.replace(b"\n", b"\r\n"))
    return emulator.lines


@given(st.lists(st.tuples(finished_rows, live_rows), max_size=6))
def test_live_rows_leave_no_trace(frames):
    printed = "".join(f"{row}\n" for finished, _ in frames for row in finished) + "end\n"
    assert seen(output_of(*frames, (["end"], []))) == seen(printed.encode())


def test_growing_text_is_only_appended():
    frames = ([], ["one"]), ([], ["one two"]), ([], ["one two", "three"]), (["one two", "three"], [])
    assert output_of(*frames) == b"one two\nthree\n"
