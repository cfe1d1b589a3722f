import subprocess
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from repomaster.cmd.workspace.commands.rules import allows, simple_commands, suggest
from repomaster.cmd.workspace.commands.saving import save_rule
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.paths import locate
from support.acting import run
from support.environment import need

RULES = ("pytest *", "npm test", "npm run test:*", "tail -5")


def test_a_rule_covers_plain_words_and_lists_of_covered_commands():
    commands = [
        *("pytest", "pytest -k 'a; $(b)' \"c d\" tests/*.py --lf=1", "npm  test\n", "npm run test:unit"),
        *("pytest && npm test", "pytest | tail -5", "pytest tests/a.py::test[1]", "pytest -k café"),
        *("pytest 2>&1", "pytest -x 2>&1 | tail -5", "pytest >/dev/null 2>&1 && npm test 2> /dev/null"),
    ]
    assert [command for command in commands if not allows(RULES, command)] == []


def test_a_rule_covers_nothing_else():
    commands = [
        *("pytest; rm -rf x", "pytest\nrm x", "pytest && rm x", "pytest | sh", "pytest & rm x", "pytest &"),
        *(
            "pytest $(rm x)",
            "pytest `rm x`",
            'pytest "$(rm x)"',
            "pytest <(rm x)",
            "pytest $X",
            "pytest $'a'",
        ),
        *("pytest > x", "pytest 2>x", "pytest < x", "pytest <<< a", "> x pytest", "pytest <<E\n$(rm x)\nE"),
        *("A=b pytest", "pytestx", "./pytest", "py*", "(pytest)", "pytest() { rm x; }", "pytest 'open", ""),
        *(
            "npm test x",
            "npm",
            "npm run test:a b",
            "pytest\rrm",
            "pytest \\\nx",
            "pytest #\nrm x",
            "! pytest",
        ),
        "pytest | pytest | pytest\nrm x",
        *("pytest 2>&1 >x", "pytest 2>&1x", "pytest >&x", "pytest >/dev/null/../x", "npm test 2>&1 x"),
        *("pytest 2>&1; rm x", "pytest 2>&1\nrm x", "2>&1 rm x", "pytest 2>&$X"),
    ]
    assert [command for command in commands if allows(RULES, command)] == []


PIECES = [
    "a",
    "b",
    " ",
    " ",
    " ",
    "\n",
    ";",
    "&&",
    " 2>&1",
    ">/dev/null",
    "|",
    "'",
    '"',
    "\\",
    "#",
    "=",
    "\r",
    "\t",
    "$",
    "é",
    "1",
    "-",
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=9))
def test_the_words_that_rules_see_are_those_that_bash_runs(pieces):
    command = "a " + "".join(pieces)
    if parts := simple_commands(command):
        handler = r"""printf -v s '%s\1' "$@"; echo -n "$s"$'\2' >&9"""
        spy = f"PATH=/none; exec 9>&2; command_not_found_handle() {{ {handler}; }}"
        said = subprocess.run([need("bash"), "-c", f"{spy}\n{command}"], capture_output=True).stderr.decode()
        assert sorted(call.split("\1")[:-1] for call in said.split("\2")[:-1]) == sorted(parts)


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("python -m pytest -x", "python -m pytest *"),
        ("rm -rf 'a b'", "rm -rf 'a b'"),
        ("python -c 1 | tail -5", "python -c 1"),
        ("rm *", ""),
        ("ls; rm x", ""),
        ("ls > x", ""),
    ],
)
def test_only_a_check_is_offered_for_any_arguments(command, rule):
    assert suggest(RULES, command) == rule


def test_always_saves_a_rule_outside_the_project_and_rules_spare_the_question(
    confined, workspace, screen, folder
):
    screen.answers = ["always"]
    space = workspace(consent=False, rules=("true",))
    assert [run(space, command).ok for command in ("ls -a", "ls -l && true", "ls > x")] == [True, True, False]
    assert screen.offered == ["ls *", ""] and list(folder.iterdir()) == []
    assert tomllib.loads(Path(locate().config_file).read_text()) == {"permissions": {"allow": ["ls *"]}}


def test_rules_do_not_apply_to_unconfined_commands(unconfined, workspace, screen):
    assert not run(workspace(consent=False, rules=("true",)), "true").ok
    assert screen.offered == [""]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('# mine\nmodel = "a"', '# mine\nmodel = "a"\n[permissions]\nallow = ["ls *"]\n'),
        (
            '\ufeff[Permissions] # é\r\nallow = ["a"]  # b\r\n\r\n[web]\r\n',
            '\ufeff[Permissions] # é\r\nallow = ["a", "ls *"]  # b\r\n\r\n[web]\r\n',
        ),
        ("permissions = { allow = ['ls *'] }\n", "permissions = { allow = ['ls *'] }\n"),
    ],
)
def test_saving_keeps_the_users_file_its_link_and_its_mode(home, before, after):
    (real := home / "mine.toml").write_bytes(before.encode())
    real.chmod(0o644)
    Path(locate().config).mkdir(parents=True)
    Path(locate().config_file).symlink_to(real)
    save_rule(locate(), "ls *")
    assert real.read_bytes().decode() == after and real.stat().st_mode & 0o777 == 0o644


@pytest.mark.parametrize("text", ["[broken", "permissions = 1"])
def test_a_file_that_cannot_take_a_rule_is_left_alone(text):
    Path(locate().config).mkdir(parents=True)
    Path(locate().config_file).write_text(text)
    with pytest.raises(RepoMasterError, match="Cannot change"):
        save_rule(locate(), "ls *")
    assert Path(locate().config_file).read_text() == text
