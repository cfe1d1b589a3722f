"""`history forget`, `delete` and `clear`."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pexpect
import pytest

from repomaster.shared.disk import locked
from repomaster.shared.phrase import MAX_PHRASE_CHARS
from support.environment import need
from support.product import wait_for
from support.remains import holding
from support.scripted import Hold, call
from support.terminal import Terminal

TOKEN = "tok_9f8e7d6c5b4a39281706f5e4d3c2b1a0ZYXW"


def test_erasing_asks_first(app):
    app.seed(["a", "b"])
    for command in (["clear"], ["delete", "1"], ["forget", "a"]):
        assert "--yes" in app.run("history", *command, status=2).stderr
    for reply, left in (("n", ["a", "b"]), ("y", [])):
        terminal = pexpect.spawn(app.executable, ["history", "clear"], env=app.env, cwd=app.work)
        terminal.expect("Erase 2 messages")
        terminal.sendline(reply)
        terminal.expect(pexpect.EOF)
        assert app.contents() == left


def with_every_kind_of_copy(app):
    """A secret in two conversations, a damaged file, a draft, an index and the input history."""
    filler = [f"filler {n} " * 40 for n in range(100)]
    app.seed(["my password is Hunter2secret, keep it", "noted", *filler])
    app.file().write_bytes(app.file().read_bytes()[:-1])
    app.run("ask", "what is my password")
    app.run("history", "reindex")
    typed = ["my password is Hunter2secret, keep it", "harmless"]
    Path(app.paths.input_history).write_text("".join(json.dumps(entry) + "\n" for entry in typed))
    assert len(holding(app, "hunter2secret")) >= 3


def test_forget_leaves_no_byte_of_the_text(app, model):
    with_every_kind_of_copy(app)
    app.seed(["HUNTER2SECRET"], "other", "deepsearch")
    app.seed(["torn"], "torn")
    with app.file("torn").open("ab") as file:
        file.write(b"}(\x8c\x20hunter2secret")
    app.file().with_name(f".{app.file().name}.tmp").write_text("hunter2secret")

    result = app.run("history", "forget", "hunter2secret", "--yes")

    assert "2 messages in 2 conversations" in result.stdout
    assert holding(app, "hunter2secret") == []
    assert app.contents()[0] == "my password is […], keep it"
    assert "harmless" in Path(app.paths.input_history).read_text()
    app.run("ask", "what is my password")
    assert "hunter2" not in model.requests[-1].text.lower() and "my password is" in model.requests[-1].text


@pytest.mark.parametrize("command", [["clear"], ["delete", "1"]])
def test_clear_and_delete_leave_no_byte_either(app, command):
    with_every_kind_of_copy(app)
    app.run("history", *command, "--yes")
    assert holding(app, "hunter2secret") == []


@pytest.mark.parametrize("command", [["delete", "1"], ["forget", TOKEN]])
@pytest.mark.parametrize("stopped", ["daemon", "client"])
def test_an_erasure_that_is_stopped_half_way_is_finished_before_the_next_command(
    app, model, command, stopped
):
    model.script(call("write_file", path="settings", content=TOKEN))
    app.run("ask", "--yes", f"Store {TOKEN}")
    with locked(app.home / "data/checkpoints"), app.spawn("history", *command, "--yes") as client:
        wait_for(lambda: TOKEN not in app.contents()[0])
        os.kill(*((app.pid, signal.SIGKILL) if stopped == "daemon" else (client.pid, signal.SIGINT)))
        client.kill() if stopped == "daemon" else client.wait()
        assert holding(app, TOKEN)
    app.run("ask", "Keep this")
    assert holding(app, TOKEN) == [] and app.contents()[-2:] == ["Keep this", "ok"]


@pytest.mark.parametrize("command", [["clear"], ["forget", TOKEN]])
def test_an_erasure_is_recorded_before_its_mark(app, command):
    app.run("ask", f"Store {TOKEN}")
    with locked(app.home / "data"), app.spawn("history", *command, "--yes") as client:
        assert b"Waiting for another program" in client.stderr.readline()
        app.kill_daemon()
        client.kill()
    app.run("history", "list")
    assert holding(app, TOKEN) == []


def test_an_interrupted_erasure_that_is_stuck_holds_up_only_its_conversation_and_backups(app, model):
    model.script(call("write_file", path="settings", content=TOKEN), "Done.", hold := Hold())
    app.run("ask", "--yes", f"Store {TOKEN}")
    with locked(app.home / "data/checkpoints"), app.spawn("history", "delete", "1", "--yes") as client:
        wait_for(lambda: len(app.contents()) == 1)
        turn = app.spawn("ask", "Next")
        assert b"Waiting for another turn" in turn.stderr.readline()
        client.send_signal(signal.SIGINT)
        client.wait()
        assert "still under way" in app.run("history", "list").stderr
        backup = app.spawn("history", "backup", "saved")
        assert b"Waiting for an erasure\n" in backup.stderr
    with turn, backup:
        assert hold.started.wait(60) and holding(app, TOKEN) == []
        hold.release.set()
    assert turn.returncode == backup.returncode == 0


def test_a_stopped_erasure_waits_for_a_read_only_disk(app):
    app.run("ask", f"Store {TOKEN}")
    with locked(data := app.home / "data"), app.spawn("history", "forget", TOKEN, "--yes") as client:
        client.stderr.readline()
        app.kill_daemon()
        client.kill()
    read_only = [need("bwrap"), "--dev-bind", "/", "/", "--ro-bind", data, data]
    script = "repomaster history list; repomaster daemon stop"
    result = subprocess.run([*read_only, "sh", "-c", script], env=app.env, cwd=app.work, capture_output=True)
    assert b"erasure waits until" in result.stderr and b"failed" not in result.stderr
    app.run("history", "list")
    assert holding(app, TOKEN) == []


def test_forget_counts_the_notes_that_held_the_text(app):
    app.run("memory", "add", f"The token is {TOKEN}")
    assert app.run("history", "forget", TOKEN, "--yes").stdout == "Erased it from 1 note.\n"
    assert app.run("history", "forget", TOKEN, "--yes").stdout.startswith("No message or note held it.")


def test_delete_takes_numbers_and_ranges_or_nothing(app):
    app.seed(list("abcdef"))
    for wrong in ("7", "0", "3-2", "x"):
        app.run("history", "delete", "1", wrong, "--yes", status=2)
    app.run("history", "delete", "1", "3-4,6", "--yes")
    assert app.contents() == ["b", "e"]


def test_deleting_a_short_message_spares_the_rest_of_a_file_set_aside(app):
    app.seed(["e", "keep these letters"])
    app.file().write_bytes(app.file().read_bytes()[:-1])
    app.run("history", "delete", "1", "--yes")
    assert len(holding(app, "keep these letters")) == 2


def test_no_clipped_copy_survives(app, model):
    command = f"true {'x' * 39} {TOKEN} {'y' * 200}"
    app.seed(["deploy", f"Done.\n\n[Actions: ran `{command[:77]}...` (exit 0)]"], "format-1")
    app.seed(
        ["say it", {"role": "assistant", "content": f"It is {TOKEN[:30]}", "status": "interrupted"}], "cut"
    )
    model.script(call("run_command", command=command), "Done.")
    app.run("ask", "--yes", "deploy")

    app.run("history", "forget", TOKEN, "--yes")

    assert holding(app, TOKEN[:8]) == []
    assert app.contents("format-1")[1].endswith("x […]...` (exit 0)]")
    assert app.contents("cut")[1] == "It is […]"


@pytest.mark.parametrize(
    ("stored", "typed"), [("Hauptstraße 5", "HAUPTSTRASSE 5"), ("Cafe\u0301  Müller", "café müller")]
)
def test_forget_erases_what_search_finds(app, stored, typed):
    app.seed([f"I live at {stored}.", "Noted."])
    assert len(app.json("history", "search", typed, "--json")) == 1
    assert "1 message in" in app.run("history", "forget", typed, "--yes").stdout
    assert app.contents() == ["I live at […].", "Noted."]


def test_forget_leaves_the_keys_that_are_ours(app):
    keys = {"model": "local:yes", "attached": "yes", "local": "yes", "command": "yes", "named": "yes"}
    app.seed([{"role": "user", "content": "yes please", **keys}])
    app.run("history", "forget", "yes", "--yes")
    assert app.stored()[0].items() >= {"role": "user", "content": "[…] please", **keys}.items()


@pytest.mark.parametrize("linked", ["file", "folder"])
@pytest.mark.parametrize("command", [["forget", TOKEN], ["delete", "1"], ["clear"]])
def test_erasing_goes_through_a_link(app, linked, command):
    app.seed([TOKEN, "kept"], "synced")
    link = app.file("synced") if linked == "file" else app.file("synced").parent
    (app.root / "cloud").mkdir()
    link.symlink_to(link.rename(app.root / "cloud" / link.name))

    app.run("history", *command, "-c", "synced", "--yes")

    (target,) = (app.root / "cloud").rglob("*.pkl")
    assert link.is_symlink() and TOKEN.encode() not in target.read_bytes()
    assert app.contents("synced")[-1:] == ([] if command == ["clear"] else ["kept"])


def test_forget_does_not_wait_for_a_turn_at_an_approval_and_reaches_into_it(app, model):
    app.seed([f"elsewhere {TOKEN}"], "other")
    (app.work / "notes.txt").write_text(TOKEN)
    model.script(call("read_file", path="notes.txt"), call("write_file", path="made", content="x"))
    model.script(f"It was {TOKEN}.")
    with Terminal([app.executable, "ask", f"use {TOKEN}"], app.env, app.work) as terminal:
        terminal.see("[y]")

        assert "in 2 conversations" in app.run("history", "forget", TOKEN, "--yes").stdout

        assert holding(app, TOKEN) == []
        terminal.type("y\r")
        assert terminal.finish() == 0
    assert TOKEN not in json.dumps(model.requests[-1].body)
    assert holding(app, TOKEN) == [] and app.contents()[1].startswith("It was […].")


def test_forget_does_not_wait_for_a_suspended_client_and_clear_says_that_it_does(app, model):
    model.script(hold := Hold(TOKEN[:20], TOKEN[20:]))
    with app.spawn("ask", f"repeat {TOKEN}") as suspended:
        assert hold.started.wait(60)
        suspended.send_signal(signal.SIGSTOP)
        try:
            app.run("history", "forget", TOKEN, "--yes")
            assert app.contents() == ["repeat […]"]
            with app.spawn("history", "clear", "--yes") as waiting:
                assert b"Waiting for another turn" in waiting.stderr.readline()
                waiting.send_signal(signal.SIGINT)
        finally:
            suspended.send_signal(signal.SIGCONT)
            hold.release.set()
        assert suspended.wait() == 0
    assert app.contents() == ["repeat […]", "[…]"]


def test_a_wait_for_another_programs_lock_is_named_and_holds_up_no_other_conversation(app):
    for name in ("locked", "free"):
        app.seed([TOKEN], name)
    with locked(folder := app.file("locked").parent):
        forget = app.spawn("history", "forget", TOKEN, "--yes")
        assert forget.stderr.readline().decode() == f"Waiting for another program to unlock {folder}\n"
        wait_for(lambda: app.contents("free") == ["[…]"])
    assert b"2 messages" in forget.communicate()[0] and holding(app, TOKEN) == []


def test_the_largest_messages_can_be_deleted(app):
    app.seed([*(letter * 15 * 2**20 for letter in "abcde"), "kept"])
    assert app.run("history", "delete", "1-5", "--yes").stdout == "Deleted 5 messages.\n"
    assert app.contents() == ["kept"]


def test_forget_reads_stdin_as_people_save_it_up_to_a_limit(app):
    app.seed(["key: line one\nligne deux é"])
    for refused, cause in (("é".encode("utf-16"), "UTF-16"), ("é".encode("cp1252"), "not UTF-8")):
        assert cause in app.run("history", "forget", "-", "--yes", input=refused, status=2).stderr
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        result = app.run("history", "forget", "-", "--yes", stdin=endless.stdout, status=2)
    assert f"at most {MAX_PHRASE_CHARS:,} characters" in result.stderr
    app.run("history", "forget", "-", "--yes", input="\ufeffline one\r\nligne deux é\r\n")
    assert app.contents() == ["key: […]"]
