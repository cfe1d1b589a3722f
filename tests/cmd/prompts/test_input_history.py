import os
import stat

from repomaster.cmd.prompts import input_history


def test_entries_come_back_exactly_and_unrepeated_from_a_private_file(tmp_path):
    path = str(tmp_path / "data" / "input.jsonl")
    entries = ["two\nlines", "日本語\u2028", "\udc80"]
    assert input_history.load(path) == []
    for entry in [*entries, entries[-1]]:
        input_history.append(path, entry)
    assert input_history.load(path) == entries
    assert stat.S_IMODE(os.stat(path).st_mode) == 0o600


def test_a_damaged_line_costs_only_itself(tmp_path):
    path = tmp_path / "input.jsonl"
    path.write_bytes(b'"first"\n\xff\n42\n"cut sh')
    input_history.append(str(path), "next")
    assert input_history.load(str(path)) == ["first", "next"]


def test_the_file_stays_bounded_and_keeps_the_newest(tmp_path):
    path = str(tmp_path / "input.jsonl")
    entries = [f"{n} " + "x" * 20_000 for n in range(40)]
    for entry in [*entries, "y" * input_history.MAX_ENTRY_BYTES]:
        input_history.append(path, entry)
        assert os.path.getsize(path) <= input_history.MAX_FILE_BYTES
    kept = input_history.load(path)
    assert len(kept) > 10
    assert kept == entries[-len(kept) :]
    assert stat.S_IMODE(os.stat(path).st_mode) == 0o600
