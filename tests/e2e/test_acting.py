"""What a task may read, change and reach, from the command line through the real daemon and sandbox."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.acting import sleepers
from support.environment import need
from support.product import wait_for
from support.projects import git, make_repository
from support.scripted import Hold, call, fail, tool_outputs


@pytest.fixture
def app(warm_app):
    need("bwrap")
    return warm_app


@pytest.fixture
def act(app, model):
    """Runs one task. Its result has the tools' outputs and stderr beside the keys of --json."""

    def run(*steps, flags=("--yes",), **options):
        model.script(*steps, "Done.")
        result = app.run("ask", "--json", *flags, "Do it", **options)
        outputs = tool_outputs(model.requests[-1])[-len(steps) :]
        return json.loads(result.stdout) | {"outputs": outputs, "stderr": result.stderr}

    return run


def command(text, **options):
    return call("run_command", command=text, **options)


def test_in_the_home_folder_no_tool_and_no_passage_shows_a_hidden_file(app, model, act):
    home = Path(app.env["HOME"])
    hidden = (".bashrc", ".zsh_history", ".config/gh/hosts.py", ".codex/auth.py", ".config/fish/env.py")
    for name, value in {"notes.py": "in_plain_sight", **dict.fromkeys(hidden, "hunter2")}.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(f"def API_TOKEN(hunter={value}): return API_TOKEN, {value}\n")
    (home / "link.py").symlink_to(home / hidden[2])
    searches = (
        call("search_code", query="API_TOKEN"),
        call("read_symbol", name="API_TOKEN"),
        call("find_references", name="API_TOKEN"),
        call("repo_map"),
        call("grep", pattern="API_TOKEN"),
        command("grep -Rs API_TOKEN ."),
    )
    aimed = [
        call(tool, path=path) for tool in ("read_file", "outline_file") for path in (hidden[2], "link.py")
    ]
    outputs = act(*searches, *aimed, cwd=home)["outputs"]
    model.script(fail(400, "this model does not support tools"))
    app.run(
        "ask", "--mode", "repository_agent", "-m", "openai:plain", "Where is API_TOKEN defined?", cwd=home
    )

    assert not any("hunter2" in request.text for request in model.requests)
    assert all("in_plain_sight" in text for text in (*outputs[: len(searches)], model.requests[-1].text))


def test_an_edit_and_a_rewrite_keep_the_bytes_of_a_latin_1_file(app, act):
    for name in "ab":
        (app.work / name).write_bytes("x = 1\n# tarif réduit\ny = 1\n".encode("latin-1"))
    seen, new = "x = 1\n# tarif r\ufffdduit\ny = 1\n", "x = 2\n# tarif r\ufffdduit\ny = 2\n"
    outputs = act(
        call("edit_file", path="a", old=seen, new=new),
        call("write_file", path="b", content=new),
        call("edit_file", path="a", old="y = 2", new="y = 'déjà'"),
    )["outputs"]
    expected = "x = 2\n# tarif réduit\ny = 2\n".encode("latin-1")
    assert [(app.work / name).read_bytes() for name in "ab"] == [expected, expected]
    assert "two encodings" in outputs[2]


def test_commands_and_searches_keep_their_letters_in_an_ascii_locale(act):
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert act(command("echo Zoë > a"), call("grep", pattern="ë"), env=env)["outputs"][1] == "a:1:Zoë"


def test_the_user_hears_of_a_hard_link_that_an_edit_parts(app, act):
    (app.work / "a").write_text("old")
    os.link(app.work / "a", app.work / "b")
    assert "hard link" in act(call("edit_file", path="a", old="old", new="new"))["stderr"]


@pytest.mark.parametrize("where", ["main/src", "linked"])
def test_git_works_in_a_subfolder_and_a_worktree_under_tmp(act, where):
    with tempfile.TemporaryDirectory(dir="/tmp") as top:
        main = make_repository(Path(top, "main"))
        (main / "src").mkdir()
        git(main, "worktree", "add", "../linked")
        flags = ("--yes", "--repo", f"{top}/{where}")
        (output,) = act(command("git log --format=%s && git status --short"), flags=flags)["outputs"]
    assert output == "first\n[exit 0]"


def test_a_deleted_or_moved_file_is_not_listed_as_made(app, act):
    make_repository(app.work)
    result = act(command("rm README.md; mv calc.py sums.py; touch brief; rm brief"))
    assert (result["files"], result["deleted"]) == (["sums.py"], ["README.md", "calc.py"])


def test_yes_covers_a_commit_only_with_allow_git(app, act):
    make_repository(app.work)
    commit = "git -c user.name=A -c user.email=a@example.invalid commit --allow-empty -m second"
    result = act(command(commit), command(commit, git_write=True))
    assert "git_write=true" in result["outputs"][0] and "--allow-git" in result["stderr"]
    assert [refusal["reason"] for refusal in result["refused"]] == ["no terminal"]
    assert act(command(commit, git_write=True), flags=["--allow-git"])["refused"]
    act(command(commit, git_write=True), flags=["--yes", "--allow-git"])
    assert git(app.work, "log", "--format=%s") == "second\nfirst\n"


def test_results_of_a_cloned_repository_come_out_by_output_or_by_the_offered_command(
    app, model, act, tmp_path
):
    origin = make_repository(tmp_path / "origin")
    (app.work / "in").write_text("40\n2\n")
    flags = ("--yes", "--repo", origin.as_uri(), "--input", "in")
    stderr = act(command(f"python total.py {app.work}/in 'my sum'"), flags=flags)["stderr"]
    subprocess.run(stderr.rpartition("now: ")[2].split("\n")[0], shell=True, cwd=app.work, check=True)
    assert (app.work / "my sum").read_text() == "42" and "is behind" not in stderr

    git(origin, "commit", "--allow-empty", "-m", "second")
    output = app.work / "new/results"
    result = act(
        command(f"python total.py {app.work}/in {output}/sum"), flags=(*flags, "--output", "new/results")
    )
    assert str(output) in model.requests[-2].text and (output / "sum").read_text() == "42"
    assert result["files"] == [f"{output}/sum"] and "is behind" in result["stderr"]


def test_only_the_users_own_rules_spare_the_question(app, act):
    app.configure('[permissions]\nallow = ["touch *"]')
    (app.work / "config.toml").write_text('[permissions]\nallow = ["mkdir *"]')
    others = ["touch b; mkdir c", "touch $(mkdir d)", "touch e > f", "mkdir g"]
    result = act(*map(command, ["touch a", *others]), flags=())
    assert [refusal["arguments"]["command"] for refusal in result["refused"]] == others
    assert sorted(os.listdir(app.work)) == ["a", "config.toml"]


@pytest.mark.parametrize(
    ("flags", "config", "reached"),
    [([], "", True), (["--no-network"], "", False), ([], "[permissions]\nnetwork = false", False)],
)
def test_the_network_is_cut_off_by_the_flag_or_the_setting(app, model, act, flags, config, reached):
    app.configure(config)
    connect = f"import socket; socket.create_connection(('127.0.0.1', {model.server_port}))"
    (output,) = act(command(f'python -c "{connect}"'), flags=["--yes", *flags])["outputs"]
    assert output.endswith("[exit 0]") if reached else "ConnectionRefusedError" in output


@pytest.mark.parametrize("killed", ["client", "daemon"])
def test_a_background_command_does_not_outlive_a_kill_while_the_model_thinks(app, model, killed):
    tag, thinking = f"200.{os.getpid()}", Hold()
    model.script(command(f"echo up; setsid sleep {tag} &", background=True), thinking)
    with app.spawn("ask", "--yes", "Serve") as client:
        wait_for(lambda: thinking.started.is_set() and sleepers(tag))
        client.kill() if killed == "client" else app.kill_daemon()
        client.communicate()
    wait_for(lambda: not sleepers(tag))


def test_a_record_holds_the_whole_command_so_that_forget_finds_its_text(app, act):
    text = f"true {'x' * 200} \\\n  'to\u200bken   number 9'"
    act(command(text))
    assert app.stored()[-1]["actions"] == f"ran `{' '.join(text.split())}` (exit 0)"
    app.run("history", "forget", "--yes", "to\u200bken   number 9")
    assert "number" not in app.stored()[-1]["actions"]
