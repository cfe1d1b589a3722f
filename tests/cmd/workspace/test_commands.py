import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest

from repomaster.cmd.workspace import sandbox
from support.acting import CLIENT, eventually, run, sleepers


def test_output_status_and_record(either, workspace, folder):
    outcome = run(workspace(), r"pwd; printf '10%%\r\033[1mdone\033[0m caf\351\n' >&2; read line; exit 3")
    assert outcome.text == f"{folder}\ndone caf\ufffd\n[exit 3]"
    assert (
        not outcome.ok and outcome.record.startswith("ran `pwd; ") and outcome.record.endswith("` (exit 3)")
    )


def test_output_is_shown_while_the_command_runs_and_comes_back_whole(confined, workspace, screen, folder):
    screen.on_output = (folder / "seen").touch
    command = r"printf 'caf\303'; until test -e seen; do sleep 0.02; done; printf '\251\n'; seq 100000"
    expected = "café\n" + "".join(f"{n}\n" for n in range(1, 100_001))
    assert run(workspace(command_seconds=20), command).text == expected + "[exit 0]"
    assert "".join(screen.chunks) == expected


def test_a_flood_keeps_its_head_and_tail_and_little_memory(confined, workspace):
    space = workspace()
    run(space, "true")
    tracemalloc.start()
    text = run(space, "echo first; yes | head -c 100000000; echo last").text
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert text.startswith("first") and text.endswith("last\n[exit 0]") and "bytes left out" in text
    assert 1_000_000 < len(text) < 1_000_100 and peak < 20_000_000


def test_a_timeout_ends_the_whole_tree_and_the_model_cannot_raise_it(either, workspace, tag):
    command = f"trap '' TERM; echo begun; (setsid sleep {tag} &); env -i $(type -P sleep) 200 & sleep {tag}"
    outcome = run(workspace(command_seconds=1), command, timeout=500)
    assert outcome.text == "begun\n[timed out after 1 s]"
    assert eventually(lambda: not sleepers(tag))


def test_no_shell_goes_on_to_its_next_command_when_the_tree_is_ended(either, workspace, folder, tag):
    waiting = f"sleep {tag}; : > went-on"
    command = f"echo begun; for n in {{1..20}}; do setsid bash -c '{waiting}' & done; {waiting}"
    assert run(workspace(command_seconds=1), command).text == "begun\n[timed out after 1 s]"
    assert eventually(lambda: not sleepers(tag))
    assert not (folder / "went-on").exists()


def test_a_background_job_neither_holds_the_command_up_nor_outlives_it(either, workspace, tag):
    outcome = run(workspace(), f"setsid sleep {tag} & sleep 0.2; echo done")
    assert outcome.ok and outcome.text.startswith("done\n")
    assert eventually(lambda: not sleepers(tag))


TWO_COMMANDS = f"""{CLIENT}
run(turn, sys.argv[2], background=True)
try:
    run(turn, sys.argv[2])
finally:
    turn.close()
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_its_client(either, folder, tag, ending):
    with subprocess.Popen(
        [
            sys.executable,
            "-c",
            TWO_COMMANDS,
            folder,
            f"echo up; (setsid sleep {tag} &); sleep {tag}; : > went-on",
        ],
        cwd=Path(__file__).parents[2],
        stderr=subprocess.PIPE,
    ) as client:
        assert eventually(lambda: len(sleepers(tag)) == 4)
        client.send_signal(ending)
        assert (b"CommandInterrupted: up" in client.communicate()[1]) == (ending == signal.SIGINT)
    assert eventually(lambda: not sleepers(tag))
    assert not (folder / "went-on").exists()


def test_no_key_reaches_a_command(either, workspace, monkeypatch):
    for name in ("OPENAI_API_KEY", "GITHUB_TOKEN", "ODD_NAME", "SSH_AUTH_SOCK"):
        monkeypatch.setenv(name, "sesame")
    monkeypatch.setenv("HTTPS_PROXY", "http://me:sesame@127.0.0.1:9")
    monkeypatch.setenv("http_proxy", "me:sesame@127.0.0.1:9")
    monkeypatch.setenv("APP_MODE", "demo")
    monkeypatch.setenv("REPOMASTER_PASS_ENV", "APP_MODE,OPENAI_API_KEY")
    text = run(workspace(), "env").text
    assert "sesame" not in text and "APP_MODE=demo" in text and "HTTPS_PROXY=http://127.0.0.1:9" in text


def test_without_bubblewrap_the_approval_says_so_and_a_caller_can_insist(
    unconfined, workspace, screen, folder
):
    assert "unconfined" in sandbox.describe()
    workspace(consent=False).run("run_command", {"command": "true"})
    assert "unconfined" in screen.asked[0][0]
    assert "must be confined" in run(workspace(require_confinement=True), "echo > a").text
    assert not (folder / "a").exists()


def test_changed_lists_the_net_effect_of_commands_and_edits(confined, workspace, folder):
    for name in ("kept", "edited", "deleted"):
        (folder / name).write_text("1")
    space = workspace()
    (folder / "by the user").touch()
    assert space.changed() == []
    space.run("write_file", {"path": "passing", "content": "1"})
    run(space, "echo 2 > edited; rm deleted passing; mkdir -p sub __pycache__; touch sub/new __pycache__/x")
    assert (space.changed(), space.deleted()) == (["edited", "sub/new"], ["deleted"])
    space.run("write_file", {"path": "sub/new", "content": "1"})
    result = run(space, r"touch $'caf\351'")
    assert (result.files, result.deleted) == ((r"caf\udce9", "edited", "sub/new"), ("deleted",))
