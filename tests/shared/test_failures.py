import pytest

from repomaster.shared.failures import MAX_LINES, error_lines, judged

NOISE = [f"compiled part {number}" for number in range(60)]


@pytest.mark.parametrize(
    "line",
    [
        "/usr/bin/python3: No module named mypy",
        "ModuleNotFoundError: No module named 'yaml'",
        "src/a.ts(3,7): error TS2307: Cannot find module 'x'.",
        "error[E0502]: cannot borrow `v` as mutable",
        "web:test: (fail) totals > adds tax",
        "FAILED tests/test_a.py::test_b - assert 1 == 2",
        "E   assert 1 == 2",
        "bash: line 1: tsc: command not found",
        "fatal: not a git repository",
        "make: *** [Makefile:3: all] Error 1",
    ],
)
@pytest.mark.parametrize("failed", [True, False])
def test_a_diagnostic_is_found_in_the_middle_of_long_output_and_loses_its_colours(line, failed):
    found = error_lines(
        "build | tail -200", "\n".join([*NOISE[:30], f"\x1b[31m{line}\x1b[0m\r", *NOISE[30:]]), failed
    )
    assert found == ([*NOISE[:2], line, *NOISE[-3:]] if failed else [line])


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("pytest | tail", "tests/test_errors.py::test_failure PASSED\n0 failed, no errors"),
        ("generate", "error: string;\nraise ValueError(text)"),
        ("cd logs && cat a.log | grep 'x | y'", "error: from a file"),
        ("repomaster memory search tsc", "error: from our own recall"),
    ],
)
def test_what_only_mentions_or_quotes_an_error_is_none(command, output):
    assert error_lines(command, output, False) == []


def test_of_too_many_lines_the_plain_diagnostics_are_kept():
    vague = [f"step {number} was expected" for number in range(5000)]
    found = error_lines("make", "\n".join([*vague[:99], "error: the cause", *vague[99:]]), True)
    assert "error: the cause" in found and len(found) == MAX_LINES


def test_a_pipe_or_a_later_command_hides_a_status():
    commands = ["a | b", "a; b", "a || true", "a && b", "echo 'a | b'", "a 2>&1"]
    assert [judged(each, "ok", ["error: x"]) for each in commands] == ["unknown"] * 3 + ["ok"] * 3
    assert judged("a | b", "ok", []) == "ok"
