import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repomaster.shared.paths import locate


def edit(space, old, new):
    return space.run("edit_file", {"path": "a", "old": old, "new": new})


def test_lines_are_numbered_as_an_editor_numbers_them(workspace, folder):
    (folder / "a").write_bytes(b"\xef\xbb\xbfone\r\ntwo\x0cstill\ncaf\xe9\nfour\n")
    outcome = workspace().run("read_file", {"path": "a", "end": "3"})
    assert outcome.text.startswith("1\tone\n2\ttwo\x0cstill\n3\tcaf\ufffd\n[a is not UTF-8.")
    assert "lines 1 to 4" in workspace().run("read_file", {"path": "a", "start": 9}).text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_line_ends_and_a_bom_make_no_difference_to_a_read_or_a_search(workspace, folder, encoding, end):
    (folder / "a").write_bytes(f"one{end}two{end}".encode(encoding))
    assert workspace().run("read_file", {"path": "a"}).text == "1\tone\n2\ttwo"
    assert workspace().run("grep", {"pattern": "^(one|two)$"}).text == "a:1:one\na:2:two"


def test_each_read_leaves_one_line_also_when_it_fails(workspace, folder, screen):
    (folder / "a").write_text("one\ntwo\n")
    space = workspace()
    space.run("list_files", {"path": "."})
    space.run("read_file", {"path": "a", "start": 2})
    space.run("read_file", {"path": "b"})
    edit(space, "three", "3")
    failures = ["read_file failed: b: No such file or directory.", "edit_file failed: `old` is not in a"]
    assert screen.steps == ["Listed .", "Read a from line 2", *failures]


def test_a_long_file_is_capped_and_says_how_to_go_on(workspace, folder):
    (folder / "a").write_text("x" * 50_000 + "\n" + "line\n" * 999)
    text = workspace().run("read_file", {"path": "a"}).text
    assert "48,000 more characters" in text and text.endswith("1000 lines. Continue with start=401.]")


def test_binaries_pipes_and_huge_files_are_refused(workspace, folder):
    (folder / "binary").write_bytes(b"a\0b")
    (folder / "wide").write_text("a", "utf-16")
    os.mkfifo(folder / "pipe")
    with open(folder / "huge", "wb") as file:
        file.truncate(10**9)
    reasons = {"binary": "is binary", "wide": "is UTF-16", "pipe": "not a regular", "huge": "over 20 MB"}
    for name, reason in reasons.items():
        assert reason in workspace().run("read_file", {"path": name}).text


def test_a_listing_shows_the_top_of_a_large_tree(workspace, folder, home):
    for name in (".git/config", "node_modules/x/y.js", "z.py", *(f"deep/er/{n}" for n in range(400))):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    (folder / "out").symlink_to(home)
    lines = workspace().run("list_files", {}).text.split("\n")
    assert [line for line in lines[:-1] if "deep" not in line] == ["node_modules/", "out", "z.py"]
    assert "List a subfolder" in lines[-1]


@pytest.mark.parametrize(
    "name",
    ["../outside", "~/outside", "link", "up/outside", "../project2/outside", "loop/../link", "dangling"],
)
def test_no_file_tool_leaves_the_work_folder(workspace, folder, home, name):
    (home / "project2").mkdir()
    targets = [home / "outside", home / "project2/outside"]
    for target in targets:
        target.write_text("hidden words")
    for link, target in {"link": "../outside", "up": "..", "loop": "loop", "dangling": "../new"}.items():
        (folder / link).symlink_to(target)
    arguments = {"path": name, "content": "x", "old": "hidden", "new": "x"}
    for tool in ("read_file", "list_files", "write_file", "edit_file"):
        outcome = workspace().run(tool, arguments)
        assert not outcome.ok and "hidden words" not in outcome.text
    assert {target.read_text() for target in targets} == {"hidden words"} and not (home / "new").exists()


@pytest.mark.parametrize(
    "name",
    [
        ".ssh/config",
        ".config/repomaster/keys.json",
        ".config/repomaster/notes",
        ".local/share/repomaster/cli_conversations/a.pkl",
        ".local/share/repomaster/work/other/a.py",
        ".mysql_history",
        ".config/some-new-tool/token",
        "project/.env",
        "project/.git/hooks/pre-commit",
    ],
)
def test_private_files_are_refused_even_inside_the_work_folder(workspace, home, name):
    (home / name).parent.mkdir(parents=True, exist_ok=True)
    (home / name).write_text("hidden words")
    (home / "innocent").symlink_to(name)
    for path in (name, "innocent"):
        assert not workspace(home).run("read_file", {"path": path}).ok
        assert not workspace(home).run("write_file", {"path": path, "content": "x"}).ok


def test_choosing_a_private_folder_to_work_in_does_not_open_it(workspace):
    os.makedirs(locate().conversations)
    assert "private" in workspace(locate().conversations).run("list_files", {}).text
    assert "private" in workspace(locate().conversations).run("run_command", {"command": "ls"}).text


def test_inputs_can_be_read_and_not_written(workspace, folder, home):
    inputs = [home / "data.csv", folder / "inside.csv"]
    for path in inputs:
        path.write_text("1,2")
    space = workspace(inputs=[str(path) for path in inputs])
    for path in inputs:
        assert space.run("read_file", {"path": str(path)}).text == "1\t1,2"
        assert "read-only" in space.run("write_file", {"path": str(path), "content": ""}).text


def test_an_edit_keeps_the_bom_line_ends_stray_bytes_and_mode(workspace, folder):
    (folder / "a").write_bytes(b"\xef\xbb\xbf# caf\xe9\r\nx = 1\r\ny = 2\r\n\xff")
    (folder / "a").chmod(0o751)
    outcome = edit(workspace(), "# caf\ufffd\nx = 1\n", "# caf\ufffd\nx = 3\nz = 4\n")
    assert outcome.record == "edited a"
    assert (folder / "a").read_bytes() == b"\xef\xbb\xbf# caf\xe9\r\nx = 3\r\nz = 4\r\ny = 2\r\n\xff"
    assert (folder / "a").stat().st_mode & 0o777 == 0o751 and os.listdir(folder) == ["a"]


@given(*[st.text("ab\né", max_size=8)] * 4, st.sampled_from(["\n", "\r\n", "\r"]))
def test_an_edit_equals_a_plain_replacement(workspace, folder, before, old, new, after, end):
    text = f"\n{before}{old}X{after}"
    (folder / "a").write_bytes(text.replace("\n", end).encode())
    assert edit(workspace(), f"{old}X", new).ok
    assert (folder / "a").read_bytes() == text.replace(f"{old}X", new).replace("\n", end).encode()


def test_a_failed_edit_says_how_to_mend_it(workspace, folder):
    (folder / "a").write_text("def f():\n\treturn total\nx = 1\nx = 1\n")
    assert "lines 3 and 4" in edit(workspace(), "x = 1", "").text
    assert edit(workspace(), "def f():\n    return total", "").text.endswith(
        "1, is:\ndef f():\n\treturn total"
    )
    assert "line numbers" in edit(workspace(), "3\tx = 1", "").text
    assert "is empty" in edit(workspace(), "", "y").text


def test_writing_makes_folders_follows_an_inner_link_and_respects_a_read_only_file(workspace, folder):
    space = workspace()
    assert space.run("write_file", {"path": "new/a", "content": "1"}).record == "created new/a"
    (folder / "link").symlink_to("new/a")
    space.run("write_file", {"path": "link", "content": "2"})
    (folder / "new/a").chmod(0o444)
    assert "read-only" in space.run("write_file", {"path": "link", "content": "3"}).text
    assert (folder / "link").is_symlink() and (folder / "new/a").read_text() == "2"


LATIN = "x = 1\n# tarif réduit à côté\ny = 2\n# déjà\n".encode("latin-1")
SHOWN = LATIN.decode(errors="replace")


@pytest.mark.parametrize("encoding", ["latin-1", "cp1251", "shift_jis", "gbk"])
@pytest.mark.parametrize("tool", ["edit_file", "write_file"])
def test_a_change_that_spans_text_in_another_encoding_keeps_its_bytes(workspace, folder, encoding, tool):
    words = {"latin-1": "tarif réduit", "cp1251": "цена и скидка"}.get(encoding, "合計金額 価格")
    before = f"x = 1  # {words}\r\n# {words}\r\ny = 2\r\n".encode(encoding)
    (folder / "a").write_bytes(before)
    space = workspace()
    old = "\n".join(row.partition("\t")[2] for row in space.run("read_file", {"path": "a"}).text.split("\n"))
    new = old.replace("x = 1", "x = 3").replace("y = 2", "y = 4")
    assert space.run(tool, {"path": "a", "old": old, "new": new, "content": new}).ok
    assert (folder / "a").read_bytes() == before.replace(b"x = 1", b"x = 3").replace(b"y = 2", b"y = 4")


@pytest.mark.parametrize("new", [SHOWN + "# été\n", LATIN.decode("latin-1"), SHOWN + "# r\ufffdduite\n"])
def test_a_change_that_would_mix_encodings_is_refused(workspace, folder, new):
    (folder / "a").write_bytes(LATIN)
    for tool in ("edit_file", "write_file"):
        assert (
            "not UTF-8" in workspace().run(tool, {"path": "a", "old": SHOWN, "new": new, "content": new}).text
        )
    assert (folder / "a").read_bytes() == LATIN


def test_unreadable_bytes_are_not_copied_to_another_file_as_replacement_characters(workspace, folder):
    assert not workspace().run("write_file", {"path": "copy", "content": SHOWN}).ok
    assert not (folder / "copy").exists()


def test_the_user_is_told_when_an_edit_parts_a_hard_link(workspace, folder, home, screen):
    (folder / "a").write_text("old")
    os.link(folder / "a", home / "outside")
    assert "hard link" in edit(workspace(), "old", "new").text
    assert "hard link" in screen.shown[0][0] and "hard link" in screen.notices[0]
    assert ((folder / "a").read_text(), (home / "outside").read_text()) == ("new", "old")


def test_a_folder_that_becomes_a_link_after_the_check_is_not_followed(workspace, folder, home, screen):
    screen.answers = [lambda: (folder / "sub").symlink_to(home) or "once"]
    assert not workspace(consent=False).run("write_file", {"path": "sub/a", "content": "1"}).ok
    assert not (home / "a").exists()


@pytest.mark.parametrize(("start", "end"), [(b"", b"\n"), (b"\xef\xbb\xbf", b"\r\n"), (b"# caf\xe9 ", b"\r")])
def test_replace_all_changes_every_match_and_no_other_byte(workspace, folder, start, end):
    (folder / "a").write_bytes(start + b"f(x)\ny\nf(x)\nf(x)\n".replace(b"\n", end))
    space, edit = workspace(), {"path": "a", "old": "f(x)\n", "new": "g(\nx)\n"}
    assert "or set replace_all" in space.run("edit_file", edit).text
    assert space.run("edit_file", edit | {"replace_all": True}).text == "Edited a in 3 places."
    assert (folder / "a").read_bytes() == start + b"g(\nx)\ny\ng(\nx)\ng(\nx)\n".replace(b"\n", end)


def test_replace_all_makes_no_file_that_could_not_be_read_again(workspace, folder):
    (folder / "a").write_text("x" * 30_000)
    edit = {"path": "a", "old": "x", "new": "y" * 1000, "replace_all": True}
    assert "larger than 20 MB" in workspace().run("edit_file", edit).text
