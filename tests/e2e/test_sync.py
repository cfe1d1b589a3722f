"""`repomaster sync`, between real daemons with different user ids and folders."""

import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from repomaster.daemon.sync.sealing import MAX_FILE_BYTES, Key, parse_name
from repomaster.shared.naming import Address
from repomaster.shared.protocol.sync import SyncNow
from support.environment import clean_environment, need
from support.product import USER_ID, Product, wait_for
from support.projects import git, make_repository
from support.remains import holding
from support.scripted import call, cut, tool_outputs
from support.syncthing import syncthing


@pytest.fixture
def machine(tmp_path, model):
    with contextlib.ExitStack() as stack:

        def make(name, user_id=None):
            product = stack.enter_context(Product(tmp_path / name, model.url))
            (product.root / "tmp/repomaster_cli_user_id").write_text(user_id or name)
            return product

        yield make


@pytest.fixture
def place(tmp_path):
    return tmp_path / "place"


@pytest.fixture
def pair(machine, place):
    laptop, server = machine("laptop"), machine("server")
    laptop.run("sync", "init", place)
    join(server, place, laptop)
    return laptop, server


def join(new, place, member, **options):
    return new.run("sync", "join", place, input=member.run("sync", "key").stdout, **options)


def sync(*machines, **options):
    for each in machines:
        each.run("sync", "now", **options)


def said(app, name="(default)"):
    return [each["content"] for each in app.json("history", "show", "-c", name, "--json")]


def carried(place, member):
    key = Key(member.run("sync", "key").stdout)
    return b"".join(key.open(parse_name(path.name), path.read_bytes()) for path in place.glob("*.segment"))


def not_erased(app):
    return [each["id"] for each in app.json("sync", "status", "--json")["machines"] if not each["erased"]]


def test_a_task_begun_on_one_machine_goes_on_in_another_checkout(machine, place, model):
    laptop, server = machine("laptop"), machine("server")
    make_repository(laptop.work, {"notes.txt": "The boiler code is 7731"})
    server.work = server.root / "elsewhere"
    subprocess.run(["git", "clone", "-q", laptop.work, server.work], check=True)
    subprocess.run(["git", "-C", server.work, "remote", "remove", "origin"], check=True)
    server.run("ask", "Hello from the server")
    model.script(call("read_file", path="notes.txt"), "Read it.")
    laptop.run("ask", "Read the boiler notes")
    laptop.run("memory", "add", "--project", "Amounts are in cents")
    (session,) = laptop.json("sessions", "--json")

    laptop.run("sync", "init", place)
    join(server, place, laptop)
    server.run("ask", "--session", session["session"], "And now?")
    sync(server, laptop)

    assert "7731" in tool_outputs(model.requests[-1])[0] and "Amounts are in cents" in model.requests[-1].text
    assert laptop.json("sessions", "--json") == server.json("sessions", "--json")
    assert [each["messages"] for each in laptop.json("sessions", "--json")] == [4, 2]
    files = b"".join(path.name.encode() + path.read_bytes() for path in place.iterdir())
    for secret in (
        "boiler",
        "laptop",
        session["conversation"],
        os.uname().nodename,
        laptop.run("sync", "key").stdout[11:40],
    ):
        assert secret.encode() not in files or len(secret) < 4


def test_the_daemon_syncs_by_itself(pair):
    laptop, server = pair
    laptop.run("ask", "Sent without being asked to")
    wait_for(lambda: said(server) == ["Sent without being asked to", "ok"], 60)


def test_erasures_reach_a_machine_that_was_away_and_an_old_copy_brings_nothing_back(pair, place, machine):
    laptop, server = pair
    laptop.run("ask", "The PIN is kumquat77")
    laptop.run("ask", "-c", "junk", "Throw away damson55")
    sync(laptop, server)
    server.run("ask", "-c", "own", "I said kumquat77 here too")
    sync(server)
    server.run("daemon", "stop")
    shutil.copytree(place, old := place.with_name("old"))

    laptop.run("history", "forget", "kumquat77", "--yes")
    laptop.run("history", "clear", "-c", "junk", "--yes")
    sync(laptop)
    assert len(not_erased(laptop)) == 1 and "has not yet erased" in laptop.run("sync", "status").stdout
    shutil.copytree(old, place, dirs_exist_ok=True)
    join(newcomer := machine("new"), place, laptop)
    sync(server, laptop, newcomer, server, laptop)

    assert not_erased(laptop) == []
    assert not re.search(b"kumquat77|damson55", carried(place, laptop))
    for each in (laptop, server, newcomer):
        assert holding(each, "kumquat77") == holding(each, "damson55") == []
        assert said(each, "own")[0] == "I said […] here too"


def test_a_clipped_copy_of_forgotten_text_leaves_the_carried_files(pair, place, model):
    laptop, server = pair
    laptop.run("ask", "The phrase is zebrafish-quokka-marmalade")
    sync(laptop, server)
    (laptop.work / "log").write_text("got zebrafish-quok…")
    model.script(call("read_file", path="log"))
    laptop.run("ask", "-c", "own", "What did it print?")
    sync(laptop)
    (server.work / "log").write_text("sent zebrafish-quo…")
    model.script(call("read_file", path="log"))
    server.run("ask", "-c", "other", "Why does it show zebrafish-q…?")
    sync(server, laptop)
    laptop.run("history", "forget", "zebrafish-quokka-marmalade", "--yes")
    laptop.kill_daemon()
    sync(laptop, server)
    assert b"zebrafish" not in carried(place, laptop) and holding(server, "zebrafish") == []


def test_forget_does_not_wait_for_a_slow_place(machine, place, tmp_path):
    laptop, gate, slow = machine("laptop"), tmp_path / "gate", tmp_path / "bin/rclone"
    slow.parent.mkdir()
    stall = f"while [ $1 = rcat -a -e {gate} ]; do touch {gate}.reached; sleep 0.1; done"
    slow.write_text(f'#!/bin/sh\n{stall}\nexec {need("rclone")} "$@"\n')
    slow.chmod(0o755)
    laptop.env |= {"PATH": f"{slow.parent}:{laptop.env['PATH']}", "RCLONE_CONFIG_HERE_TYPE": "local"}
    laptop.run("sync", "init", f"rclone:here:{place}")
    for number in (1, 2):
        laptop.run("ask", f"PIN {number} is kumquat77")
        sync(laptop)
    gate.touch()
    for path in sorted(place.iterdir())[1:]:  # so that the round has another file to send after the slow one
        path.unlink()
    with laptop.spawn("sync", "now") as round_:
        try:
            wait_for(gate.with_suffix(".reached").exists)
            laptop.run("history", "forget", "kumquat77", "--yes")
        finally:
            gate.unlink()
        assert round_.wait() == 0
    sync(laptop)
    assert b"kumquat77" not in (sent := carried(place, laptop)) and b"PIN 1" in sent and b"PIN 2" in sent


def test_a_redacted_message_brings_its_mark_although_the_last_file_is_late(pair, place):
    laptop, server = pair
    laptop.run("ask", "The PIN is kumquat77")
    sync(laptop, server)
    server.run("daemon", "stop")
    laptop.run("history", "forget", "kumquat77", "--yes")
    sync(laptop)
    machines = laptop.json("sync", "status", "--json")["machines"]
    laptop.run("daemon", "stop")
    max(place.glob(f"*{machines[0]['id']}*"), key=lambda path: parse_name(path.name).number).unlink()
    sync(server)
    assert holding(server, "kumquat77") == [] and not_erased(server) == [machines[0]["id"]]


def test_what_the_library_writes_again_after_a_clear_is_new(machine, place):
    laptop, server = machine("laptop", USER_ID), machine("server")
    laptop.seed(["Any news?", "None."])
    laptop.run("history", "clear", "--yes")
    laptop.seed(["Any news?", "Plenty."])
    laptop.run("sync", "init", place)
    join(server, place, laptop)
    sync(laptop)
    assert said(laptop) == said(server) == ["Any news?", "Plenty."]


def test_a_restore_brings_a_deleted_message_back_everywhere(pair):
    laptop, server = pair
    laptop.run("ask", "Keep this")
    sync(laptop, server)
    server.run("history", "backup", "saved")
    laptop.run("history", "delete", "1", "--yes")
    sync(laptop, server, laptop)
    assert said(server) == ["ok"]
    server.run("history", "restore", "saved", "--yes")
    sync(server, laptop)
    assert said(laptop) == said(server) == ["Keep this", "ok"]


def test_a_retried_answer_replaces_the_broken_one_everywhere_and_its_steps_stay(pair, model):
    laptop, server = pair
    (laptop.work / "a.txt").write_text("alpha")
    model.script(call("read_file", path="a.txt"), cut("Half an ans"))
    laptop.run("ask", "Read it", status=3)
    sync(laptop, server)
    laptop.run("resume")
    sync(laptop, server)
    assert said(server) == ["Read it", "ok"] and "alpha" in server.run("history", "show", "--steps").stdout


def test_a_lost_machine_is_retired_and_what_it_sent_stays(pair, place, machine):
    laptop, server = pair
    server.run("ask", "Only the server said quince12 and medlar34")
    sync(server, laptop)
    server.run("daemon", "stop")
    laptop.run("history", "forget", "quince12", "--yes")
    sync(laptop)
    assert b"quince12" in carried(place, laptop)
    assert "No other machine" in laptop.run("sync", "retire", "nobody", status=2).stderr

    laptop.run("sync", "retire", *not_erased(laptop))

    assert not_erased(laptop) == [] and b"quince12" not in carried(place, laptop)
    join(newcomer := machine("new"), place, laptop)
    assert said(newcomer)[0] == "Only the server said […] and medlar34"
    server.run("ask", "Found again")
    sync(server, laptop)
    assert said(laptop)[2] == "Found again" and holding(server, "quince12") == []


def test_a_machine_that_leaves_keeps_its_history_and_so_do_the_others(pair, place):
    laptop, server = pair
    server.run("ask", "Last words")
    key = server.run("sync", "key").stdout.strip()
    server.run("sync", "leave")
    sync(laptop)
    assert said(laptop) == said(server) == ["Last words", "ok"] and holding(server, key) == []
    assert len({parse_name(path.name).machine for path in place.iterdir()}) == 1
    assert server.json("sync", "status", "--json") == {"joined": False}
    assert "shares no history" in server.run("sync", "now", status=1).stderr


def test_a_wrong_key_is_refused_before_anything_is_written(machine, place):
    laptop, stranger, server = machine("laptop"), machine("stranger"), machine("server")
    laptop.run("sync", "init", place)
    stranger.run("sync", "init", place.with_name("other"))
    server.run("ask", "Mine")
    before = sorted(place.iterdir())
    assert "not the key" in join(server, place, stranger, status=1).stderr
    assert "no sync key" in server.run("sync", "join", place, input="hunter2", status=2).stderr
    assert "sync join" in server.run("sync", "init", place, status=1).stderr
    assert sorted(place.iterdir()) == before and not Path(server.paths.data, "sync").exists()
    server.run("sync", "join", place, input=f"\ufeff {laptop.run('sync', 'key').stdout.upper()}\r\n")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: os.truncate(path, 40), "cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1] + b"\0\0"), "was changed"),
        (lambda path: os.truncate(path, MAX_FILE_BYTES + 1), "larger than"),
    ],
    ids=["cut", "changed", "huge"],
)
def test_a_spoilt_file_is_named_the_rest_goes_on_and_its_machine_repairs_it(pair, place, spoil, cause):
    laptop, server = pair
    server.run("daemon", "stop")
    for name in ("first", "second"):
        before = set(place.iterdir())
        laptop.run("ask", "-c", name, name)
        sync(laptop)
        if name == "first":
            spoilt = set(place.iterdir()) - before
    laptop.run("daemon", "stop")
    for path in spoilt:
        spoil(path)

    warning = server.run("sync", "now").stderr

    assert cause in warning and all(path.name in warning for path in spoilt)
    assert (said(server, "first"), said(server, "second")) == ([], ["second", "ok"])
    assert cause in server.json("sync", "status", "--json")["problems"][0]
    sync(laptop, server)
    assert (
        said(server, "first") == ["first", "ok"] and not server.json("sync", "status", "--json")["problems"]
    )


def test_an_empty_or_missing_place_erases_nothing_and_gets_nothing(pair, place):
    laptop, server = pair
    laptop.run("ask", "Before")
    sync(laptop, server)
    assert "already shares" in laptop.run("sync", "init", place.with_name("typo"), status=1).stderr
    shutil.rmtree(place)
    assert f"Cannot reach {place}" in laptop.run("sync", "status").stdout
    place.mkdir()
    laptop.run("ask", "After")
    assert "Is it mounted?" in laptop.run("sync", "now", status=1).stderr
    assert re.search("FAIL +Sync .*mounted", laptop.run("doctor", status=1).stdout)
    assert list(place.iterdir()) == [] and said(server) == ["Before", "ok"]
    laptop.run("sync", "init", place)
    sync(server)
    assert said(server) == ["Before", "ok", "After", "ok"]


def test_a_copied_data_folder_becomes_a_new_machine(pair, machine):
    laptop, server = pair
    laptop.run("ask", "Before the copy")
    sync(laptop)
    laptop.run("daemon", "stop")
    shutil.copytree(laptop.paths.data, (copy := machine("copy")).paths.data)
    for each in (laptop, copy):
        each.run("ask", "-c", each.root.name, "After the copy")
    sync(copy, laptop, copy, server)
    assert len(server.json("sync", "status", "--json")["machines"]) == 3
    for each in (laptop, copy, server):
        assert [row["messages"] for row in each.json("history", "list", "--json")] == [2, 2, 2]


def test_nothing_that_arrives_runs_or_chooses_a_folder(machine, place, model):
    laptop, server = machine("laptop", "same"), machine("server", "same")
    model.script(call("run_command", command="touch begun; sleep 60"))
    with laptop.spawn("ask", "--yes", "Work") as task:
        wait_for((laptop.work / "begun").exists)
        laptop.kill_daemon()
        task.kill()
    laptop.run("sync", "init", place)
    join(server, place, laptop)
    assert "begun" not in server.run("history", "show", "--steps").stdout
    model.script(call("run_command", command="touch mine"), "Done.")
    server.run("resume", "--yes")
    assert [path.name for path in server.work.iterdir()] == ["mine"] and not (laptop.work / "mine").exists()


def test_private_and_local_only_sessions_stay_so_on_every_machine(pair, model):
    laptop, server = pair
    local = [{"role": "user", "content": "The vault code is sloe19", "model": "local:small"}]
    laptop.run("history", "import", "-", "-c", "local", input=json.dumps(local))
    laptop.run("ask", "-c", "diary", "The vault code was rowan23")
    laptop.run("history", "private", "-c", "diary")
    laptop.run("history", "rename", "journal", "-c", "diary")
    laptop.run("ask", "-c", "open", "The vault code hint is hazel45")
    sync(laptop, server)
    server.run("ask", "What did I say my vault code was?")
    assert re.findall("sloe19|rowan23|hazel45", model.requests[-1].text) == ["hazel45"]
    assert [row["name"] for row in server.json("history", "list", "--json") if row["private"]] == ["journal"]


def test_a_project_with_no_session_here_has_its_notes_and_privacy_there(machine, place, model):
    laptop, server = machine("laptop"), machine("server")
    make_repository(laptop.work)
    server.work = server.root / "elsewhere"
    git(server.root, "clone", laptop.work, server.work)
    git(server.work, "remote", "remove", "origin")
    laptop.run("memory", "add", "--project", "Amounts are in cents")
    laptop.run("history", "private", "--project")
    laptop.run("sync", "init", place)
    join(server, place, laptop)
    server.run("ask", "The vault code is sloe19")
    assert "Amounts are in cents" in model.requests[-1].text
    server.run("ask", "What did I say my vault code was?", cwd=server.root)
    assert "sloe19" not in model.requests[-1].text


def test_a_fork_that_was_made_apart_is_as_private_as_its_parent(machine, place):
    laptop, server = machine("laptop"), machine("server")
    laptop.run("ask", "-c", "diary", "The vault code is sloe19")
    laptop.run("history", "backup", saved := laptop.root / "saved")
    server.run("history", "restore", saved, "--yes")
    server.run("history", "fork", "apart", "-c", "diary")
    laptop.run("history", "private", "-c", "diary")
    laptop.run("history", "fork", "shown", "-c", "diary")
    laptop.run("history", "private", "--off", "-c", "shown")
    laptop.run("sync", "init", place)
    join(server, place, laptop)
    private = {row["name"]: row["private"] for row in server.json("history", "list", "--json")}
    assert private == {"diary": True, "apart": True, "shown": False}


def test_many_turns_leave_few_and_small_files(pair, place):
    laptop, server = pair
    for number in range(60):
        before = set(place.iterdir())
        laptop.request(laptop.question(f"Question {number}")._replace(address=Address("laptop", "unified")))
        laptop.request(SyncNow({}))
        assert sum(path.stat().st_size for path in set(place.iterdir()) - before) < 20_000
    sync(server)
    assert len(list(place.iterdir())) <= 30 and len(said(server)) == 120


def meet_and_erase(laptop, server, until, files):
    laptop.run("ask", "The gate code is yarrow61")
    server.run("ask", "-c", "other", "Said on the server")
    until(lambda: said(server)[:1] == ["The gate code is yarrow61"] and said(laptop, "other"))
    server.run("history", "forget", "yarrow61", "--yes")
    until(lambda: said(laptop)[0] == "The gate code is […]" and not not_erased(server))
    assert b"yarrow61" not in carried(files, laptop) and b"gate code" in carried(files, laptop)


def test_through_syncthing(machine, tmp_path):
    laptop, server = machine("laptop"), machine("server")
    with syncthing(tmp_path / "syncthing") as (here, there):
        laptop.run("sync", "init", here)
        wait_for(lambda: list(there.glob("*.segment")), 120)
        join(server, there, laptop)
        meet_and_erase(
            laptop, server, lambda done: wait_for(lambda: sync(laptop, server) or done(), 120), there
        )


def test_through_rclone_to_s3(machine, tmp_path):
    laptop, server, disk = machine("laptop"), machine("server"), tmp_path / "s3"
    (disk / "bucket").mkdir(parents=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    (config := tmp_path / "rclone.conf").write_text(
        f"[store]\ntype = s3\nprovider = Rclone\nendpoint = http://{address}\n"
        "access_key_id = made\nsecret_access_key = up\n"
    )
    for each in (laptop, server):
        each.env["RCLONE_CONFIG"] = str(config)
    if (
        subprocess.run([need("rclone"), "serve", "s3", "--help"], capture_output=True).stdout.count(
            b"--auth-key"
        )
        == 0
    ):
        pytest.skip("this rclone cannot serve S3")
    command = [need("rclone"), "serve", "s3", "--addr", address, "--auth-key", "made,up", disk]
    with subprocess.Popen(command, env=clean_environment(tmp_path), stderr=subprocess.PIPE) as s3:
        try:
            assert any(b"Starting s3 server" in line for line in s3.stderr)
            laptop.run("sync", "init", "rclone:store:bucket/history")
            join(server, "rclone:store:bucket/history", laptop)
            meet_and_erase(
                laptop,
                server,
                lambda done: wait_for(lambda: sync(server, laptop, server) or done()),
                disk / "bucket/history",
            )
        finally:
            s3.kill()
    (problem,) = laptop.json("sync", "status", "--json")["problems"]
    assert problem.startswith("Cannot reach rclone:store:bucket/history") and "\n" not in problem
    assert "rclone is not installed" in laptop.run("sync", "status", env={"PATH": str(tmp_path)}).stdout


def test_a_machine_whose_own_files_are_damaged_sends_everything_again(pair, place):
    laptop, server = pair
    laptop.run("ask", "Keep this, but not damson55")
    sync(laptop)
    for path in Path(laptop.paths.data).rglob("*.segment"):
        os.truncate(path, 20)
    laptop.run("history", "forget", "damson55", "--yes")
    sync(laptop, server, laptop)
    assert said(server)[0] == "Keep this, but not […]" and b"damson55" not in carried(place, laptop)
