"""The `history` commands beside a copy in progress, unreadable files and a full disk."""

import ctypes
import os

import pytest

from support.histories import chatter, without_ids

PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH = 24, 1, 2


def obey_permissions():
    """Root reads any file, unless it gives up these two capabilities."""
    if os.getuid() == 0:
        for capability in (CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH):
            assert ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, ctypes.c_long(capability)) == 0


def test_reading_leaves_a_backup_alone_while_it_is_copied_into_place(app):
    app.seed(messages := chatter(500))
    whole = app.file().read_bytes()
    with app.file().open("wb", buffering=0) as copy:
        copy.write(whole[: len(whole) // 3])
        for command in (["list"], ["search", "Q0x1"], ["show"], ["export"]):
            assert "still being copied" in app.run("history", *command).stderr
        assert "still writing" in app.run("history", "forget", "Q0x1 ", "--yes", status=1).stderr
        copy.write(whole[len(whole) // 3 :])

    assert list(app.file().parent.iterdir()) == [app.file()] and app.file().read_bytes() == whole
    assert without_ids(app.json("history", "show", "--json")) == messages


@pytest.mark.parametrize("kind", ["folder", "file", "unmounted"])
def test_what_cannot_be_read_is_named_and_the_rest_works(app, kind):
    for name in ("closed", "open"):
        app.seed([f"secret of {name}"], name)
    closed = app.file("closed").parent if kind == "folder" else app.file("closed")
    if kind == "unmounted":
        closed.unlink()
        closed.symlink_to(app.root / "disk/file")
    else:
        closed.chmod(0)

    def run(*arguments, status=0):
        result = app.run("history", *arguments, status=status, preexec_fn=obey_permissions)
        assert str(closed) in result.stderr
        return result.stdout

    assert "open" in run("list") and "secret of open" in run("search", "secret")
    for command in (["export"], ["show"], ["clear", "--yes"], ["fork", "copy"]):
        assert run(*command, "-c", "closed", status=1) == ""
    run("forget", "secret", "--yes", status=1)
    assert app.contents("open") == ["[…] of open"]
    assert app.run("ask", "-c", "open", "q").stdout == "ok\n"


@pytest.mark.parametrize("daemon", ["start", "stop"])
def test_clear_frees_a_full_disk(app, daemon):
    (app.work / "big.jsonl").write_text(f'{{"role": "user", "content": "{"word " * 100_000}"}}\n')
    script = f"""
        repomaster history import big.jsonl
        repomaster history reindex
        repomaster daemon {daemon}
        ! cat /dev/zero > "$REPOMASTER_HOME/filler"
        repomaster history clear --yes
        head -c 400000 /dev/zero > "$REPOMASTER_HOME/room"
        repomaster history
    """
    result = app.run_on_a_small_disk(script)
    assert result.returncode == 0 and "No space left" in result.stderr, result
    assert result.stdout.endswith("history cleared\n📝 No conversation history\n")
