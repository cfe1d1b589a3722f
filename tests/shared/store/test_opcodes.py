import os
import pickle
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from repomaster.shared.store.opcodes import Damaged, decode, encode_append
from repomaster.shared.store.salvage import salvage

texts = st.text(st.characters(), max_size=20) | st.just("long " * 80)
histories = st.lists(
    st.fixed_dictionaries(
        {"role": st.sampled_from(["user", "assistant"]), "content": texts}, optional={"time": texts}
    )
)
HISTORY = [{"role": ("user", "assistant")[n % 2], "content": f"message {n} é"} for n in range(12)]


def appended(data, messages):
    return data[:-1] + pickle.MARK + encode_append(messages)


@given(histories, histories, st.sampled_from([2, 3, 4, 5]))
def test_it_reads_what_pickle_reads(first, second, protocol):
    data = appended(pickle.dumps(first, protocol), second)
    assert decode(data) == pickle.loads(data) == first + second


def test_many_frames_and_batches():
    history = [{"role": "user", "content": str(n) * (30_000 if n == 1500 else 20)} for n in range(2501)]
    assert decode(pickle.dumps(history, 4)) == history


def test_plain_values_that_a_program_added_open_as_text():
    message = {"role": "system", "content": "x", "at": 1.5, "n": 300, "ok": True}
    assert decode(pickle.dumps([message])) == [{**message, "at": "1.5", "n": "300", "ok": "True"}]


def test_loading_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(Damaged):
        decode(pickle.dumps([Trap()]))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "data",
    [
        b"\x80\x04]r\xff\xff\xff\x00.",
        b"\x80\x04]\x8d" + b"\xff" * 8 + b".",
        b"\x80\x04\x95" + b"\xff" * 7 + b"\x00].",
        b"\x80\x04]" + b"}" * 1_000_000,
        b"\x80\x04]" + b"(" * 1_000_000,
        pickle.dumps({"role": "user", "content": "not a list"}),
        pickle.dumps([{"role": "user", "content": ["not text"]}]),
    ],
    ids=["memo", "length", "frame", "dicts", "marks", "dict", "nested"],
)
def test_crafted_input_is_refused_in_little_memory(data):
    tracemalloc.start()
    with pytest.raises(Damaged):
        decode(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000


@settings(max_examples=500)
@given(st.integers(0, 600), st.integers(0, 8), st.binary(max_size=8))
def test_whatever_it_accepts_pickle_reads_alike_and_the_rest_is_salvaged(at, removed, inserted):
    whole = appended(pickle.dumps(HISTORY[:8], 4), HISTORY[8:])
    data = whole[:at] + inserted + whole[at + removed :]
    try:
        messages = decode(data)
    except Damaged as fault:
        saved = [message["content"] for message in salvage(data, fault)]
        assert sum(message["content"] in saved for message in HISTORY) >= len(HISTORY) - 2
    else:
        assert len(pickle.loads(data)) == len(messages)


@given(st.binary(max_size=200))
def test_any_bytes_give_messages_or_a_fault(data):
    try:
        messages = decode(b"\x80\x04]" + data)
    except Damaged as fault:
        messages = salvage(b"\x80\x04]" + data, fault)
    assert all(isinstance(message["content"], str) for message in messages)
