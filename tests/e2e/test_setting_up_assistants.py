"""`setup` and `doctor`, on other assistants' settings as users keep them."""

import json
import os
import shlex
import stat
import subprocess
import tomllib
from pathlib import Path

import pytest

from repomaster.cmd.wiring import jsonc
from support.product import Product
from support.projects import make_repository
from support.terminal import Terminal
from support.transcripts import ClaudeSession, append

SETTINGS = {
    ".claude/settings.json": b'\xef\xbb\xbf{\r\n    "z": 1.0,\r\n    "hooks": {},\r\n    "a": "\\u00e9"\r\n}',
    ".claude.json": b'{"numStartups":3,"mcpServers":{"mine":{"command":"mine","env":{"KEY":"hunter2"}}}}',
    ".codex/config.toml": b'model = "o3"\r\n\r\n# the tracker\r\n[mcp_servers.tracker]\r\ncommand = "t"\r\n',
    ".gemini/settings.json": b'// mine\n{\n\t"ui": {"theme": "Dracula"} /* dark */\n}\n',
    ".config/opencode/opencode.jsonc": b'{\n  "mcp": {\n    "servers": {}, // version 2\n  },\n}\n',
}


@pytest.fixture
def home(warm_app):
    home = Path(warm_app.env["HOME"])
    for name, data in SETTINGS.items():
        append(home / name, data)
    yield home
    warm_app.run("setup", "--remove", "--yes", status=None)


def files(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def settings(path):
    return jsonc.parse(path.read_text("utf-8-sig"))


def wiring_rows(app):
    rows = app.json("doctor", "--json", status=None)
    return [(row["ok"], row["detail"]) for row in rows if row["check"] == "Wiring"]


def test_one_command_wires_every_assistant_and_another_gives_back_every_byte(warm_app, home):
    app = warm_app
    (home / ".claude/projects/x").mkdir(parents=True)
    said = ClaudeSession(app.work).turns("Why did we drop Celery?", "It lost jobs.")
    append(home / ".claude/projects/x/a.jsonl", said)
    (home / "dotfiles").mkdir()
    (home / ".gemini/settings.json").rename(home / "dotfiles/gemini.json")
    (home / ".gemini/settings.json").symlink_to("../dotfiles/gemini.json")
    os.link(home / ".codex/config.toml", home / "dotfiles/codex.toml")
    (home / ".claude.json").chmod(0o640)
    before = files(home)

    out = app.run("setup", "--yes").stdout
    assert "Found 1 session of 1 project, the oldest from 2026-03-02." in out
    assert "/hooks" in out and "daemon install" in out and "hunter2" not in out
    [search] = (line.removeprefix("Try: repomaster") for line in out.splitlines() if line.startswith("Try:"))
    assert "Celery" in app.run(*shlex.split(search)).stdout

    env = {"REPOMASTER_HOME": str(app.home)}
    server = {"command": app.executable, "args": ["mcp"], "env": env}
    assert settings(home / ".claude.json")["mcpServers"]["repomaster"] == server
    assert tomllib.loads((home / "dotfiles/codex.toml").read_text())["mcp_servers"]["repomaster"] == server
    assert settings(home / "dotfiles/gemini.json")["mcpServers"]["repomaster"] == server
    assert settings(home / ".config/opencode/opencode.jsonc")["mcp"]["servers"] == {
        "repomaster": {"type": "local", "command": [app.executable, "mcp"], "environment": env}
    }
    assert app.executable in (home / ".config/opencode/plugins/repomaster.js").read_text()
    assert stat.S_IMODE((home / ".claude.json").stat().st_mode) == 0o640
    for name in (".claude/settings.json", ".codex/config.toml"):
        assert b"\n" not in (home / name).read_bytes().replace(b"\r\n", b"")

    for name, event in {
        ".claude/settings.json": "UserPromptSubmit",
        ".codex/hooks.json": "UserPromptSubmit",
        ".gemini/settings.json": "BeforeAgent",
    }.items():
        [group] = settings(home / name)["hooks"][event]
        given = {
            "hook_event_name": event,
            "session_id": "s",
            "cwd": str(app.work),
            "prompt": said[0]["message"]["content"],
        }
        bare = {name: value for name, value in app.env.items() if name != "REPOMASTER_HOME"}
        command = group["hooks"][0]["command"]
        ran = subprocess.run(
            command, shell=True, env=bare, input=json.dumps(given).encode(), capture_output=True
        )
        assert "It lost jobs." in json.loads(ran.stdout)["hookSpecificOutput"]["additionalContext"]

    wired = files(home)
    assert app.run("setup").stdout.count("nothing to change") == 4
    assert files(home) == wired
    assert [ok for ok, _ in wiring_rows(app)] == [True] * 4

    app.run("setup", "--remove", "--yes")
    assert files(home) == before and (home / ".gemini/settings.json").is_symlink()
    assert app.json("sources", "list", "--json") == []
    assert "Celery" in app.run(*shlex.split(search)).stdout


def test_a_session_that_went_into_a_subfolder_stays_in_its_project(app):
    home, folder = Path(app.env["HOME"]), app.work
    (folder / "web").mkdir()
    (folder / "web/app.js").write_text("start()")
    make_repository(folder / "tool")
    for number, (name, last) in enumerate({"web": "/web", "top": "", "tool": "/tool"}.items()):
        s = ClaudeSession(folder, start=number * 100, sessionId=name)
        records = [s.ask("Begin"), *s.use("Write", file_path=f"{folder}/web/app.js", content="start()")]
        s.cwd += last
        append(home / f".claude/projects/x/{name}.jsonl", [*records, *s.turns(f"Now {name}", "Done.")])

    out = app.run("setup", "--yes", env={"TZ": "Pacific/Honolulu"}).stdout
    assert "Found 3 sessions of 2 projects, the oldest from 2026-03-01." in out
    assert sorted(app.json("brief", "--json")["sessions"]) == ["top", "web"]
    assert "1 of the 1 lines" in app.run("brief", "--session", "web", cwd=home).stdout
    folder.rename(app.root / "gone")
    assert "web/app.js: not looked at" in app.run("brief", "--session", "web", cwd=home).stdout


def test_a_file_that_is_left_alone_is_not_said_to_need_no_change(app):
    append(Path(app.env["HOME"], ".gemini/settings.json"), b"{,}")
    app.run("setup", "--yes", status=1)
    again = app.run("setup", "--yes", status=1)
    assert "left alone" in again.stderr and "nothing to change" not in again.stdout


def test_without_a_terminal_or_yes_it_shows_the_changes_and_makes_none(tmp_path):
    with Product(tmp_path) as app:
        home = Path(app.env["HOME"])
        assert "Found no other assistant" in app.run("setup").stdout
        (home / ".codex").mkdir()
        result = app.run("setup", status=2)
        assert f"put the hooks into {home}/.codex/hooks.json" in result.stdout and "--yes" in result.stderr
        assert files(home) == {".codex": False} and not app.home.exists()


def test_it_asks_on_a_terminal(warm_app, home):
    before = files(home)
    for answer, status in (("n", 1), ("y", 0)):
        assert files(home) == before
        with Terminal([warm_app.executable, "setup", "codex"], warm_app.env, warm_app.work) as terminal:
            terminal.see("Make these changes?")
            terminal.type(f"{answer}\r")
            assert terminal.finish() == status
    changed = {name for name, data in files(home).items() if data != before.get(name)}
    assert changed == {".codex/config.toml", ".codex/hooks.json"}


def test_a_file_that_cannot_be_changed_is_named_and_the_others_are_done(warm_app, home):
    broken = {
        ".claude/settings.json": b'{\n  "a": 1\n  "b": 2\n}',
        ".codex/config.toml": b"model = ",
        ".gemini/settings.json": "{}".encode("utf-16"),
        ".config/opencode/plugins/repomaster.js": b"// my own",
        ".claude.json": b"{}",
    }
    for name, data in broken.items():
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_bytes(data)
    (home / ".claude.json").chmod(0o444)
    errors = warm_app.run("setup", "--yes", status=1).stderr
    for name, data in broken.items():
        assert (home / name).read_bytes() == data and errors.count(f"{home / name} was left alone") == 1
    assert "line 3" in errors and "read-only" in errors and "not UTF-8" in errors
    assert "hook codex" in (home / ".codex/hooks.json").read_text()


def test_doctor_notices_a_moved_executable_and_setup_mends_it(warm_app, home, tmp_path):
    app, real = warm_app, warm_app.executable
    assert all(ok and "is not set up" in detail for ok, detail in wiring_rows(app))
    old = tmp_path / "old place/repomaster"
    old.parent.mkdir()
    old.symlink_to(real)
    app.executable = str(old)
    app.run("setup", "--yes")
    app.executable = real
    old.unlink()
    rows = wiring_rows(app)
    assert len(rows) == 4 and all(not ok and f"{old}, which is gone" in detail for ok, detail in rows)

    app.run("setup", "--yes")
    assert not any(b"old place" in data for data in files(home).values() if data)
    assert len(settings(home / ".codex/hooks.json")["hooks"]["SessionStart"]) == 1
    (home / ".codex/hooks.json").write_text("{}")
    claude = home / ".claude/settings.json"
    claude.write_text(json.dumps(settings(claude) | {"disableAllHooks": True}))
    assert [detail for ok, detail in wiring_rows(app) if not ok] == [
        f"Claude Code: disableAllHooks in {claude} turns every hook off, and so ours.",
        f"Codex: {home}/.codex/hooks.json lacks our hooks; run `repomaster setup codex`.",
    ]
