import cProfile
import io
import json
import pickle
import pstats
import sys

import joblib
import pytest

from repomaster.shared.errors import RepoMasterError
from repomaster.shared.report import Silent
from repomaster.shared.transfer import documents, reader

CLEAN = [{"role": "user", "content": "café?"}, {"role": "assistant", "content": "one\ntwo"}]
QUESTION, REPLY = map(json.dumps, CLEAN)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        f"{QUESTION}\n{REPLY}",
        f"\ufeff\r\n{QUESTION}\r\n  \r\n{REPLY}\r\n\r\n",
        "\n".join(json.dumps(message, indent=2) for message in CLEAN),
        f"[{QUESTION}]\n[{REPLY}]",
        {"model": "x", "messages": CLEAN},
        [None, {}, CLEAN[0], {"role": "", "content": ""}, CLEAN[1]],
        [
            {"Role": " USER", "CONTENT": "café?", "number": 1},
            {"role": "AI", "content": "one\ntwo", "time": None},
        ],
        [CLEAN[0], {"role": "assistant", "content": [{"type": "text", "text": "one"}, "two"]}],
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, content):
    assert read(content).conversations == [("", CLEAN)]


def test_what_is_left_out_is_counted(read):
    imported = read(
        [
            {"role": "user", "content": [{"type": "image_url"}, {"type": "text", "text": "café?"}]},
            {"role": "System", "content": "Be brief."},
            {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]},
            {"role": "tool", "content": "42"},
            {"role": "user", "content": " \n"},
            CLEAN[1],
        ]
    )
    assert imported.conversations == [("", CLEAN)]
    assert imported.skipped == {
        "attachments": 1,
        "system messages": 1,
        "tool messages": 2,
        "empty messages": 1,
    }


def test_each_object_with_messages_is_a_conversation(read):
    lines = [{"title": "First", "messages": CLEAN}, {"messages": []}, {"messages": CLEAN[:1]}]
    titled = [CLEAN[0] | {"title": "First"}, *CLEAN[1:]]
    assert read("\n".join(map(json.dumps, lines))).conversations == [("First", titled), ("", CLEAN[:1])]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{QUESTION}\n\n{REPLY[:-1]}\n{QUESTION}", "file, line 3: this is not valid JSON"),
        (f"{QUESTION}\n{REPLY[:-3]}\n{QUESTION}", "file, line 2: this is not valid JSON"),
        (f"{QUESTION}\noops\n", "file, line 2: this is not valid JSON"),
        (f"[\n{QUESTION}\n{REPLY}]", "file, line 3: this is not valid JSON"),
        (f"[{QUESTION},\n oops]", "file, line 2: this is not valid JSON"),
        (f'{QUESTION}\n\n{{"role": "user"}}', 'file, line 3: the message has no "content"'),
        (f'{QUESTION}\n{{"content": "a"}}', 'file, line 2: the message has no "role"'),
        ([*CLEAN, {"role": "usr", "content": "a"}], "file, line 10, item 3: the role 'usr' is neither"),
        ([CLEAN[0], 7], "file, line 6, item 2: an entry should be an object, not 7"),
        ([{"role": "user", "content": 7}], "item 1: the content should be text"),
        ([{**CLEAN[0], "time": "01/02/2025"}], "item 1: '01/02/2025' is ambiguous"),
        ({"messages": [CLEAN[0], "a"]}, "message 2: a message should be an object"),
        (QUESTION.encode() + b'\n{"role": "user", "content": "caf\xe9"}', "line 2: this is not UTF-8"),
        (" \n", "file: it is empty"),
        ("name,age\nAda,36\n", "not a history"),
        ({"name": "package"}, "not a history"),
        (b"SQLite format 3\0", "llm logs -n 0 --json"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep JSON"),
        pytest.param("messages: " + "[" * 100_000, "not valid YAML", id="deep YAML"),
    ],
)
def test_a_fault_is_one_line_that_names_its_place(refusal, content, message):
    assert message in refusal(content)


def test_a_missing_file_or_a_folder_is_named(tmp_path):
    for path, cause in ((tmp_path / "gone", "gone: No such file"), (tmp_path, "it is a folder")):
        with pytest.raises(RepoMasterError, match=cause):
            reader.read(str(path))


def test_the_size_limit_holds(refusal, monkeypatch):
    monkeypatch.setattr(documents, "MAX_IMPORT_BYTES", 20)
    assert "split it" in refusal(CLEAN)


def test_stdin_is_read_and_progress_is_reported(monkeypatch):
    steps = []

    class Watcher(Silent):
        def progress(self, label, done=0, total=0):
            steps.append((done, total))

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(f"{QUESTION}\n{REPLY}\n".encode() * 600)))
    assert reader.read("-", Watcher()) == ([("", CLEAN * 600)], {}, "JSON Lines")
    assert (1000, 1200) in steps


def test_a_joblib_pickle_is_read(read, tmp_path):
    joblib.dump(CLEAN, tmp_path / "old.pkl")
    assert read((tmp_path / "old.pkl").read_bytes()) == ([("", CLEAN)], {}, "pickle")


def test_a_pickle_cannot_run_code(refusal, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    assert refusal(pickle.dumps([Trap()])).startswith("Cannot import file: ")
    assert not (tmp_path / "ran").exists()


def test_work_grows_in_step_with_the_file(read):
    def calls(count):
        with cProfile.Profile() as profile:
            assert len(read(f"{QUESTION}\n" * count).conversations[0].messages) == count
        return pstats.Stats(profile).total_calls

    assert calls(5000) < 11 * calls(500)
