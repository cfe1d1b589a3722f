import os
import shlex
import socket
from pathlib import Path

import pytest

from repomaster.cmd.workspace import sandbox
from repomaster.cmd.workspace.sandbox import landlock
from repomaster.shared.paths import locate
from support.acting import run
from support.website import Website

pytestmark = pytest.mark.usefixtures("confined")


def plant(*files):
    for file in map(Path, files):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("sesame")
    return " ".join(shlex.quote(str(file)) for file in files)


def test_writes_land_only_in_the_work_folder(workspace, folder, home):
    (home / "neighbour").write_text("as it was")
    outcome = run(workspace(), "cat ../neighbour; echo new > inside; echo new > ../neighbour")
    assert "as it was" in outcome.text and "only in the work folder" in outcome.text
    assert (folder / "inside").exists() and (home / "neighbour").read_text() == "as it was"


def test_tmp_and_caches_are_writable_private_and_kept(workspace, home):
    name = f"/tmp/note-{os.urandom(8).hex()}"
    assert run(workspace(), f"echo a > {name} && echo b > $XDG_CACHE_HOME/note").ok
    assert run(workspace(), f"cat {name} $XDG_CACHE_HOME/note").text == "a\nb\n[exit 0]"
    (home / "other").mkdir()
    assert not os.path.exists(name) and not run(workspace(home / "other"), f"cat {name}").ok


@pytest.mark.parametrize("own_home", [False, True])
@pytest.mark.parametrize("where", ["project", ".", "state", "state/project"])
def test_keys_and_history_are_hidden_wherever_the_work_folder_is(
    workspace, home, monkeypatch, where, own_home
):
    if own_home:
        monkeypatch.setenv("REPOMASTER_HOME", str(home / "state"))
    paths = locate()
    ours = (paths.keys_file, paths.config_file, f"{paths.conversations}/a.pkl", paths.log_file)
    files = plant(
        *ours, f"{paths.data}/work/other/a", home / ".ssh/id", home / ".netrc", home / ".config/gh/a"
    )
    (home / where).mkdir(parents=True, exist_ok=True)
    (home / where / "plain").write_text("readable")
    text = run(workspace(home / where), f"cat plain {files}; echo x > {paths.config_file}; touch made").text
    assert "readable" in text and "sesame" not in text
    assert Path(paths.config_file).read_text() == "sesame" and (home / where / "made").exists()


def test_moving_a_parent_does_not_uncover_what_is_hidden(workspace, folder, monkeypatch):
    monkeypatch.setenv("REPOMASTER_HOME", str(folder / "deep/er/state"))
    plant(locate().keys_file)
    space = workspace()
    assert run(space, "touch deep/er/file").ok
    run(space, "mv deep/er deep/moved; mv deep moved; umount deep/er/state")
    assert "sesame" not in run(space, "grep -r sesame .").text
    assert Path(locate().keys_file).exists()


def test_working_in_the_home_folder_leaves_its_settings_alone(workspace, home):
    plant(home / ".gitconfig")
    space = workspace(home)
    assert not run(space, "echo x >> .gitconfig").ok
    assert not space.run("write_file", {"path": ".bash_login", "content": "x"}).ok


@pytest.mark.parametrize("which", ["daemon", "daemon with a long path", "agent", "bus", "plain"])
def test_sockets_are_out_of_reach(workspace, home, monkeypatch, which):
    monkeypatch.setenv("SSH_AUTH_SOCK", str(home / "agent"))
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(home / "r"))
    monkeypatch.setenv("REPOMASTER_HOME", str(home / ("h" * (120 if "long" in which else 1))))
    others = {"agent": home / "agent", "bus": home / "r/bus", "plain": home / "plain"}
    path = Path(others.get(which, locate().socket))
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path))
        server.listen()
        outcome = run(workspace(home), f"python -c \"import socket; socket.socket(1).connect('{path}')\"")
    path.unlink()
    assert outcome.ok == (which == "plain")


def test_git_can_be_read_and_not_made_to_run_anything(workspace, folder, git):
    for repository in (folder, folder / "vendor/nested"):
        repository.mkdir(parents=True, exist_ok=True)
        git(repository, "init")
        git(repository, "commit", "--allow-empty", "-m", "Begin")
    space = workspace()
    assert "Begin" in run(space, "git status && git log").text
    for attempt in (
        "echo x > .git/hooks/pre-commit",
        "git config core.fsmonitor x",
        "echo ../elsewhere > .git/commondir",
        "mv .git moved",
        "echo x >> vendor/nested/.git/config",
    ):
        assert not run(space, attempt).ok, attempt
    assert run(space, "git init -q fresh").ok
    assert space.changed() == ["fresh/.git"]


def test_an_input_is_readable_and_not_writable(workspace, folder, tmp_path):
    inputs = [str(tmp_path / "in put.csv"), str(folder / "inside.csv")]
    files = plant(*inputs)
    space = workspace(inputs=inputs)
    assert run(space, f"cat {files}").text == "sesamesesame\n[exit 0]"
    run(space, f"echo x | tee {files}; rm {files}")
    assert {Path(path).read_text() for path in inputs} == {"sesame"}


def test_a_command_has_no_capability_and_sees_no_other_process(workspace):
    text = run(workspace(), f"grep CapEff /proc/self/status; test -e /proc/{os.getpid()}/environ").text
    assert text == "CapEff:\t0000000000000000\n[exit 1]"


def test_the_network_is_open(workspace):
    with Website({"/": "reached"}) as site:
        code = f"import urllib.request as r; print(r.urlopen('{site.url}/').read())"
        assert "reached" in run(workspace(), f'python -c "{code}"').text


def test_a_part_of_the_work_folder_that_is_on_a_search_path_stays_writable(workspace, folder, monkeypatch):
    (folder / "src").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(folder / "src"))
    assert run(workspace(), "echo 'print(7)' > src/seven.py && python -m seven").text == "7\n[exit 0]"


def test_abstract_sockets_outside_are_barred_and_a_commands_own_work(workspace, folder):
    if not landlock.bar_abstract_sockets():
        pytest.skip("this kernel's Landlock cannot bar abstract sockets")
    name = f"\0test-{os.urandom(8).hex()}"
    (folder / "connect.py").write_text(
        f"import socket; own = socket.socket(1); own.bind({name + '-own'!r}); own.listen()\n"
        f"print([socket.socket(1).connect_ex(name) for name in {[name + '-own', name]!r}])"
    )
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(name)
        server.listen()
        assert run(workspace(), "python connect.py").text == "[0, 1]\n[exit 0]"


def test_an_output_folder_is_made_and_is_writable_for_commands_and_file_tools(workspace, home):
    output = home / "data/new/results"
    plant(home / "data/in.csv", home / "data/new/results/.git/config")
    space = workspace(output=str(output), inputs=[str(home / "data")])
    assert run(space, f"cp {home}/data/in.csv {output}/a").ok
    assert space.run("write_file", {"path": f"{output}/b", "content": "1"}).ok
    assert not run(space, f"touch {output}/../c || touch {output}/.git/config").ok
    assert space.changed() == [f"{output}/a", f"{output}/b"]
    assert workspace(output=str(home / "fresh/out")).run("list_files", {"path": "~/fresh/out"}).ok


def test_apparmor_is_named_as_the_cause_with_its_fix(tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied'; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "AppArmor" in sandbox.describe() and "sudo apparmor_parser -r" in sandbox.describe()
