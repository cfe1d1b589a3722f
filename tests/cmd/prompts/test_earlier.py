import os
import stat

from repomaster.cmd.prompts import earlier


def test_entries_come_back_exactly_and_unrepeated_from_a_private_file(tmp_path):
    path = str(tmp_path / "data" / "input.jsonl")
    entries = ["two\nlines", "日本語\u2028", "\udc80"]
    assert earlier.load(path) == []
    for entry in [*entries, entries[-1]]:
        earlier.append(path, entry)
    assert earlier.load(path) == entries
    assert stat.S_IMODE(os.stat(path).st_mode) == 0o600


def test_a_damaged_line_costs_only_itself(tmp_path):
    path = tmp_path / "input.jsonl"
    path.write_bytes(b'"first"\n\xff\n42\n"cut sh')
    earlier.append(str(path), "next")
    assert earlier.load(str(path)) == ["first", "next"]


def test_the_file_stays_bounded_and_keeps_the_newest(tmp_path):
    path = str(tmp_path / "input.jsonl")
    entries = [f"{n} " + "x" * 20_000 for n in range(40)]
    for entry in [*entries, "y" * earlier.MAX_ENTRY_BYTES]:
        earlier.append(path, entry)
        assert os.path.getsize(path) <= earlier.MAX_FILE_BYTES
    kept = earlier.load(path)
    assert len(kept) > 10
    assert kept == entries[-len(kept) :]
    assert stat.S_IMODE(os.stat(path).st_mode) == 0o600
