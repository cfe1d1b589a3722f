"""The daemon looks after itself."""

import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st

import repomaster
from repomaster import ConversationManager
from repomaster.daemon.conversations import MAX_LOADED
from repomaster.daemon.decoding import open_envelope, read_body
from repomaster.shared.config import load_settings
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.naming import Address
from repomaster.shared.paths import locate
from repomaster.shared.protocol.requests import RepoSearch, Show, Status
from repomaster.shared.protocol.turn import Ask, Place
from repomaster.shared.protocol.wire import encode
from support.environment import BIN
from support.product import USER_ID, is_alive, wait_for
from support.scripted import Hold, say


def exchange(app, *frames):
    with zmq.Context() as context, context.socket(zmq.DEALER) as dealer:
        dealer.linger, dealer.rcvtimeo = 0, 20_000
        dealer.connect(f"ipc://{app.paths.socket}")
        dealer.send_multipart(frames)
        return json.loads(dealer.recv())


def test_start_status_restart_stop(app):
    assert app.json("daemon", "status", "--json", status=3)["pid"] is None
    assert app.pid is None and "not running" in app.run("daemon", "stop").stdout
    app.run("daemon", "start")
    app.run("ask", "q")

    status = app.json("daemon", "status", "--json")
    assert (status["pid"], status["version"]) == (app.pid, repomaster.__version__)
    assert (status["conversations"], status["model"]) == (1, "openai:scripted")
    assert status["memory_bytes"] > 1e7 and status["uptime_seconds"] > 0
    assert "sk-test-key" not in str(psutil.Process(app.pid).environ())

    app.run("daemon", "restart")
    assert not is_alive(status["pid"]) and "Uptime" in app.run("daemon", "status").stdout
    app.run("daemon", "stop")
    app.run("daemon", "status", status=3)


def test_twenty_cold_clients_start_one_daemon_and_their_turns_do_not_interleave(app, model):
    model.default = lambda exchange: say("re ", exchange.received.body["messages"][-1]["content"])(exchange)
    clients = [app.spawn("ask", f"q{n}") for n in range(20)]
    outputs, errors = zip(*(client.communicate() for client in clients), strict=True)
    assert list(outputs) == [f"re q{n}\n".encode() for n in range(20)]
    assert set(errors) <= {b"", b"Waiting for another turn in this conversation\n"}

    questions, answers = app.contents()[::2], app.contents()[1::2]
    assert len(set(questions)) == 20 and answers == [f"re {question}" for question in questions]
    assert Path(app.paths.log_file).read_text().count("listens on") == 1


def test_a_slow_turn_blocks_only_its_own_conversation(app, model):
    model.script(hold := Hold())
    with app.spawn("ask", "slow") as slow:
        assert hold.started.wait(60)
        with app.spawn("ask", "queued") as queued:
            assert app.run("ask", "-c", "other", "q").stdout == "ok\n"
            assert app.json("daemon", "status", "--json")["running_turns"] == 1
            assert [message["content"] for message in app.json("history", "show", "--json")] == ["slow"]
            hold.release.set()
            assert (slow.wait(), queued.wait()) == (0, 0)
    assert app.contents() == ["slow", "done", "queued", "ok"]


def test_a_client_notices_a_dead_daemon_and_its_turn_is_not_replayed(app, model):
    model.script(hold := Hold(""))
    with app.spawn("ask", "first") as process:
        assert hold.started.wait(60)
        app.kill_daemon()
        assert b"daemon stopped" in process.stderr.read() and process.wait() == 1
    assert os.path.exists(app.paths.socket)
    app.run("ask", "second")
    assert app.contents() == ["first", "second", "ok"]


def test_a_daemon_that_dies_before_it_accepts_costs_no_question(app):
    os.makedirs(app.paths.run)
    with socket.socket(socket.AF_UNIX) as dying:
        dying.bind(app.paths.socket)
        dying.listen()
        process = app.spawn("ask", "q")
        connections = [dying.accept()[0] for _ in ("the probe", "the request")]
    for connection in connections:
        connection.close()
    assert process.communicate() == (b"ok\n", b"") and app.contents() == ["q", "ok"]


def test_sigterm_stores_a_running_answer_and_cleans_up(app, model):
    model.script(Hold("partial"))
    command = [BIN / "repomaster-daemon"]
    with subprocess.Popen(command, env=app.env, stderr=subprocess.DEVNULL) as daemon:
        wait_for(lambda: app.pid)
        second = subprocess.run(command, env=app.env, capture_output=True, text=True)
        assert second.returncode == 1 and "already listens" in second.stderr
        with app.spawn("ask", "q") as process:
            process.stdout.read(7)
            daemon.terminate()
            assert b"daemon was stopped" in process.stderr.read() and process.wait() == 3
        assert daemon.wait() == 0
    assert app.stored()[1]["status"] == "interrupted"
    assert not os.path.exists(app.paths.socket) and app.pid is None


def test_stop_ends_a_daemon_that_is_stuck(app):
    app.run("daemon", "start")
    os.kill(pid := app.pid, signal.SIGSTOP)
    app.run("daemon", "stop")
    assert not is_alive(pid)


def test_when_its_folder_is_deleted_one_daemon_makes_way_for_the_next(app):
    app.run("ask", "one")
    old = app.pid
    shutil.rmtree(app.paths.run)
    app.run("ask", "two")
    wait_for(lambda: not is_alive(old))
    assert is_alive(app.pid) and app.contents() == ["one", "ok", "two", "ok"]


def test_an_upgrade_replaces_the_daemon_without_cutting_off_a_turn(app, model):
    version_file = app.run_from_a_copy()
    model.script(hold := Hold("before ", "after"))
    with app.spawn("ask", "old") as running:
        assert hold.started.wait(60)
        old = app.pid
        version_file.write_text('VERSION = "99.0.0"\n')

        app.run("ask", "-c", "other", "new")
        assert app.json("daemon", "status", "--json")["version"] == "99.0.0" and is_alive(old)
        with app.spawn("ask", "queued") as queued:
            wait_for(lambda: app.json("daemon", "status", "--json")["running_turns"])
            hold.release.set()
            assert running.communicate() == (b"before after\n", b"") and queued.wait() == 0
    wait_for(lambda: not is_alive(old))
    assert app.contents() == ["old", "before after", "queued", "ok"]


def test_clients_of_two_installed_versions_are_all_answered(app):
    app.run_from_a_copy().write_text('VERSION = "99.0.0"\n')
    environments = [{"PYTHONPATH": app.env.pop("PYTHONPATH")}, {}]
    clients = [app.spawn("ask", f"q{n}", env=environments[n % 2]) for n in range(8)]
    try:
        assert [(client.communicate()[0], client.returncode) for client in clients] == [(b"ok\n", 0)] * 8
        versions = {app.json("daemon", "status", "--json", env=env)["version"] for env in environments}
    finally:
        for env in environments:
            app.run("daemon", "stop", env=env)
    assert versions == {"99.0.0", repomaster.__version__}
    assert sorted(app.contents()[::2]) == [f"q{n}" for n in range(8)] and app.contents()[1::2] == ["ok"] * 8
    assert Path(app.paths.log_file).read_text().count("listens on") == 2


def test_a_client_of_the_first_release_is_given_the_common_socket(app):
    """It knows no other, and starts its own daemon there once it is free."""
    app.run("daemon", "start")
    pid = app.pid
    assert exchange(app, encode("1", Show(Address(USER_ID, "unified")), "0.1.0"))["type"] == "Retiring"
    assert not os.path.lexists(app.paths.socket)
    assert app.run("ask", "q").stdout == "ok\n" and app.request(Status())["pid"] == pid


def test_bad_requests_and_failing_handlers_leave_it_running(app):
    app.run("daemon", "start")
    pid = app.pid
    status = json.loads(encode("1", Status()))
    wrong = [b"", b"\x80\x04].", b"[" * 100_000, b"{}", json.dumps({**status, "type": "Nope"}).encode()]
    wrong += [encode("1", Show("not an address")), encode("1", Show(Address(USER_ID, "unified", "../out")))]
    for frame in wrong:
        assert exchange(app, frame, b"extra")["type"] == "Failed"
    with pytest.raises(RepoMasterError):
        app.request(RepoSearch("/\0", "private words", 1))
    assert app.request(Status())["pid"] == pid
    assert "private words" not in Path(app.paths.log_file).read_text()


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=5,
)


@given(st.data())
def test_the_decoder_refuses_or_reads_any_change_to_a_request(data):
    settings = load_settings(locate(), env={})
    request = Ask(Address("u", "unified"), "lone \ud800", settings, Place("/", "/", inputs=("a",)))
    assert read_body(open_envelope(encode("1", request))) == request
    table = envelope = json.loads(encode("1", request))
    while isinstance(table[key := data.draw(st.sampled_from(sorted(table)))], dict) and table[key]:
        if data.draw(st.integers(0, 3)) == 0:
            break
        table = table[key]
    table[key] = data.draw(json_values)
    try:
        decoded = read_body(open_envelope(json.dumps(envelope).encode()))
    except UsageError:
        return
    assert isinstance(decoded.question, str) and isinstance(decoded.settings.limits.steps, int)


def test_another_user_is_refused_even_when_the_socket_is_open_to_all(app):
    if os.getuid():
        pytest.skip("only root can become another user")
    app.run("daemon", "start")
    folder, name = os.path.split(app.paths.socket)
    os.chmod(folder, 0o755)
    os.chmod(app.paths.socket, 0o777)
    program = (
        "import os, sys, zmq; s = zmq.Context().socket(zmq.DEALER); s.linger = 0; os.setuid(12345)\n"
        "events = s.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED)\n"
        "s.connect('ipc://' + sys.argv[1]); print(events.recv()[:2].hex(), flush=True); os._exit(0)"
    )
    first_event = subprocess.check_output([sys.executable, "-c", program, name], cwd=folder, text=True)
    assert int.from_bytes(bytes.fromhex(first_event), sys.byteorder) == zmq.EVENT_DISCONNECTED


def test_it_sees_what_library_users_write(app, model):
    app.run("ask", "one")
    library = ConversationManager(USER_ID, "unified", True, data_dir=app.paths.conversations)
    library.add_message("user", "from the library")
    app.run("ask", "two")
    assert "from the library" in model.requests[-1].text
    library.clear_conversation()
    app.run("ask", "three")
    assert "from the library" not in model.requests[-1].text and app.contents() == ["three", "ok"]


def test_the_user_is_told_of_a_damaged_file(app):
    app.seed(["one", "two"])
    app.file().write_bytes(app.file().read_bytes()[:-1])
    assert "Recovered 2 messages" in app.run("ask", "q").stderr
    assert app.contents() == ["one", "two", "q", "ok"]


def test_a_full_disk_warns_and_is_caught_up(app):
    app.run("ask", "one")
    daemon = psutil.Process(app.pid)
    limits = daemon.rlimit(resource.RLIMIT_FSIZE)
    daemon.rlimit(resource.RLIMIT_FSIZE, (app.file().stat().st_size + 5, limits[1]))
    result = app.run("ask", "two")
    assert result.stdout == "ok\n" and "Failed to save" in result.stderr
    assert app.contents() == ["one", "ok"]

    daemon.rlimit(resource.RLIMIT_FSIZE, limits)
    app.run("daemon", "stop")
    assert app.contents() == ["one", "ok", "two", "ok"]


def test_stop_says_when_messages_are_lost(app):
    app.run("daemon", "start")
    psutil.Process(app.pid).rlimit(resource.RLIMIT_FSIZE, (1, 1))
    app.run("ask", "q")
    assert "cannot be saved" in app.run("daemon", "stop").stderr


def test_conversations_leave_memory_and_come_back(app, model):
    app.run("daemon", "start")
    for number in range(MAX_LOADED + 10):
        app.request(app.question(f"in {number}", f"c{number}"))
    assert app.request(Status())["conversations"] == MAX_LOADED
    app.request(app.question("again", "c0"))
    assert "in 0" in model.requests[-1].text


def test_a_daemon_that_cannot_start_is_reported_at_once(app, tmp_path):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/msgspec.py").write_text("raise ImportError('broken installation')")
    assert "daemon logs" in app.run("ask", "q", env={"PYTHONPATH": str(tmp_path / "broken")}, status=1).stderr
    assert "broken installation" in app.run("daemon", "logs").stdout
