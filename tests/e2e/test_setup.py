"""`keys`, `doctor` and shell completion."""

import os
import stat
import subprocess

import pytest

from support.environment import need
from support.scripted import fail


def test_a_stored_key_is_private_and_is_used(app, model):
    del app.env["OPENAI_API_KEY"]
    assert "sk-stored" not in app.run("keys", "set", "OpenAI", input="sk-stored\r\n").stdout
    app.run("ask", "q")
    assert model.requests[0].headers["authorization"] == "Bearer sk-stored"
    assert stat.S_IMODE(os.stat(app.paths.keys_file).st_mode) == 0o600
    assert app.run("keys", "list").stdout == "openai\n"

    app.run("keys", "set", "openai", input="\n", status=2)
    assert "'openai'" in app.run("keys", "set", "opnai", input="k", status=2).stderr
    app.run("keys", "remove", "openai")
    assert "No key" in app.run("keys", "list").stdout


def test_doctor_says_which_model_and_why_and_whether_it_answers(app, model):
    report = app.run("doctor").stdout
    assert "openai:scripted" in report and "OPENAI_MODEL is set" in report and "sk-test" not in report
    assert {"Daemon", "Units", "Data", "Sandbox"} <= set(report.split())

    model.default = fail(401, "bad key")
    assert [row["check"] for row in app.json("doctor", "--json", status=1) if not row["ok"]] == ["Answers"]

    app.configure('modle = "x"')
    report = app.run("doctor", status=1).stdout
    assert "Did you mean 'model'" in report and "Sandbox" in report


COMPLETE = {
    "bash": 'eval "$(repomaster completion bash)"; COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1));'
    ' _repomaster_completion repomaster; echo "${COMPREPLY[@]}"',
    # Outside a widget, stand-ins take the place of the builtins that put candidates on the screen.
    "zsh": "compdef() {}; compadd() { print -- ${(P)@[-1]} }; _describe() { print -- ${(P)3} };"
    ' eval "$(repomaster completion zsh)"; words=(${=1}); CURRENT=$#words; _repomaster_completion; true',
    "fish": "repomaster completion fish | source; complete -C $argv[-1]",
}


@pytest.mark.parametrize("shell", COMPLETE)
def test_completion_covers_commands_modes_and_names(app, shell):
    app.seed(["a"], "taxes")
    cases = {"history for": "forget", "ask --mode dee": "deepsearch", "history show -c ta": "taxes"}
    for typed, expected in cases.items():
        command = [need(shell), "-c", COMPLETE[shell], shell, f"repomaster {typed}"]
        assert expected in subprocess.check_output(command, env=app.env, text=True)
    assert app.pid is None
