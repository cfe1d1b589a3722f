"""The display in a process of its own, on pipes and on a pseudo-terminal."""

import os
import shlex
import subprocess
import sys

import pytest

from support.terminal import Terminal

PRELUDE = "import sys\nfrom repomaster.cmd.render import echo, open_display\nd = open_display()\n"


def program(code):
    return [sys.executable, "-c", f"{PRELUDE}{code}\nd.close()"]


def piped(code, **env):
    done = subprocess.run(program(code), input=b"", capture_output=True, env={**os.environ, **env})
    assert done.returncode == 0, done.stderr
    return done


def on_terminal(code, around="{}", env=None, **size):
    line = "exec " * (around == "{}") + around.format(shlex.join(program(code)))
    return Terminal(["sh", "-c", line], {**os.environ, **(env or {})}, **size)


def finished(code, **options):
    with on_terminal(code, **options) as terminal:
        assert terminal.finish() == 0, terminal.text
        return terminal


@pytest.mark.parametrize(
    ("chunks", "output"),
    [
        (["# a **b**", " \x1b[1mc"], b"# a **b** \x1b[1mc\n"),
        (["a\n", "\n", "b\n\n", "\n"], b"a\n\nb\n"),
        (["\n", "a"], b"\na\n"),
        ([""], b""),
    ],
)
def test_a_pipe_gets_the_raw_answer_ending_in_one_newline(chunks, output):
    done = piped(f"for chunk in {chunks!r}: d.progress('Thinking'); d.text(chunk); d.notice('note')")
    assert (done.stdout, done.stderr) == (output, b"note\n" * len(chunks))


def test_a_pipe_gets_each_chunk_at_once_and_a_closed_one_raises():
    code = "d.text('first'); input()\ntry: d.text('more')\nexcept BrokenPipeError: __import__('os')._exit(7)"
    with subprocess.Popen(program(code), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdout.read(5) == b"first"
        child.stdout.close()
        child.stdin.write(b"\n")
    assert child.returncode == 7


def test_a_piped_question_imports_nothing_slow():
    code = (
        "import repomaster.cmd.attachments; d.progress('x'); d.text('**a**'); d.notice(' '.join(sys.modules))"
    )
    bare = subprocess.check_output([sys.executable, "-c", "import sys; print(*sys.modules)"])
    imported = set(piped(code).stderr.split()) - set(bare.split())
    assert not imported & {b"rich", b"pygments", b"markdown_it", b"pathlib", b"dataclasses", b"termios"}


def test_the_answer_can_be_dropped():
    assert piped("d = open_display(answer=False); d.text('hidden')").stdout == b""


def test_a_narrow_locale_and_lone_surrogates_are_no_failure():
    code = r"echo('\u65e5 \udc80'); d.text('- \u65e5 \udc80')"
    assert piped(code, PYTHONIOENCODING="ascii").stdout.decode() == "日 ?\n- 日 ?\n"
    assert finished(code, env={"PYTHONIOENCODING": "ascii"}).lines == ["? ?", "- ? ?"]


def test_no_escape_sequence_reaches_a_terminal():
    code = r"""
evil = 'a\x1b]0;owned\x07b\x1b[2Jc'
echo(evil); echo(evil, err=True); d.notice(evil)
for char in evil: d.text(char)"""
    for term in ("xterm-256color", "dumb"):
        terminal = finished(code, env={"TERM": term})
        assert terminal.lines == ["abc"] * 4
        assert b"owned" not in terminal.raw


def test_a_dumb_terminal_gets_the_source_and_no_escapes():
    terminal = finished("d.progress('x'); d.text('**a**'); d.notice('b')", env={"TERM": "dumb"})
    assert terminal.raw == b"**a**\r\nb\r\n"


def test_the_last_chunk_shows_during_a_silence_and_the_status_leaves_no_trace():
    with on_terminal("d.text('one'); d.text(' two'); d.progress('Running', 1, 2); input()") as terminal:
        terminal.see("50%")
        assert terminal.lines[0] == "one two"
        terminal.type("keys pressed meanwhile\r")
        assert terminal.finish() == 0
        assert terminal.lines == ["one two"]


def test_the_terminal_echoes_again_afterwards():
    assert " echo " in finished("d.text('a')", around="{}; stty -a").text


def test_the_shells_lines_survive_ctrl_z_and_fg():
    # It waits as the client does, waking at each tick: a signal that lands just before a read is seen late.
    code = """
import select
d.text('word ' * 30)
while not select.select([0], [], [], 0.1)[0]: pass
d.text('**end**'); d.notice('note')"""
    with Terminal(
        ["bash", "-c", f"set -m; {shlex.join(program(code))}; echo SHELL; fg"], os.environ
    ) as terminal:
        terminal.see("word", 30)
        terminal.type("\x1a")
        terminal.see("SHELL")
        terminal.see("word word", 30)
        terminal.type("\r")
        assert terminal.finish() == 0
        assert "SHELL" in terminal.lines
        assert terminal.lines[-3:] == [" ".join(["word"] * 16), "word " * 14 + "end", "note"]


def test_a_background_job_draws_no_status():
    code = "import time; d.progress('Running'); time.sleep(0.7); d.text('done')"
    raw = finished(code, around="set -m; {} & wait").raw
    assert b"done" in raw
    assert b"Running" not in raw


def test_notices_fall_between_the_text_and_code_goes_on_after_them():
    terminal = finished(r"d.text('Look\n```python\nx = 1'); d.notice('note'); d.text('\nimport os\n```')")
    assert terminal.lines == ["Look", "", "x = 1", "note", "import os"]
    assert terminal.cell("import").fg == "magenta"


def test_the_status_does_not_erase_an_answer_that_is_piped_back_to_the_screen():
    code = "import time; d.text('kept'); d.progress('Running'); time.sleep(0.7); d.text(' too')"
    assert finished(code, around="{} | cat").lines == ["kept too"]


@pytest.mark.parametrize(
    ("opening", "piece"),
    [("", "w{} "), ("```python\n", "w{} = 1\n"), ("```\n", "w{},"), ("|a|b|\n|-|-|\n", "|w{}|x|\n")],
    ids=["paragraph", "code", "one line of code", "table"],
)
def test_a_block_taller_than_the_screen_appears_once(opening, piece):
    code = f"""
import time
d.text({opening!r})
for n in range(100, 220):
    d.text({piece!r}.format(n)); time.sleep(0.002)"""
    text = finished(code, columns=40, rows=6).text.replace("\n", "")
    assert [part[:3] for part in text.split("w")[1:]] == [str(n) for n in range(100, 220)]


APPROVE = "echo('result ' + d.approve('Run this?', 'rm x\\r\\x1b[2Kls', 'bash', group='commands').kind)"


@pytest.mark.parametrize(
    ("keys", "result"),
    [("y\r", "once"), (" YES\r", "once"), ("a\r", "turn"), ("\r", "no"), ("n\r", "no"), ("\x04", "no")],
)
def test_approval_is_asked_on_the_terminal_while_stdin_is_a_pipe(keys, result):
    with on_terminal(APPROVE, around="echo y | {}") as terminal:
        terminal.see("Allow?")
        terminal.type(keys)
        terminal.finish()
        assert terminal.lines[:2] == ["Run this?", r"  rm x\r\x1b[2Kls"]
        assert terminal.lines[-1] == f"result {result}"


def test_keys_typed_ahead_do_not_approve_and_an_unclear_reply_is_asked_again():
    with on_terminal(f"import select; select.select([0], [], []); {APPROVE}") as terminal:
        terminal.type("y\ry")
        terminal.see("Allow?")
        terminal.type("es\r")
        terminal.see("Allow?", times=2)
        terminal.type("\r")
        terminal.see("result no")


def test_words_at_an_approval_refuse_it_and_always_needs_a_rule():
    code = "for rule in ('', 'pytest *'): echo(repr(tuple(d.approve('Run?', 'pytest', 'bash', rule))))"
    with on_terminal(code) as terminal:
        for times, keys in enumerate(["always\r", "yes, but use Tox\r", "Always\r"], 1):
            terminal.see("Allow?", times)
            terminal.type(keys)
        assert terminal.finish() == 0
    assert [line for line in terminal.lines if line[0] == "("] == [
        "('no', 'yes, but use Tox')",
        "('always', '')",
    ]
    assert terminal.text.count("from now on") == terminal.text.count("from now on: pytest *") == 1


def test_steps_reach_only_a_terminal_and_a_commands_output_a_pipe_too():
    code = r"""
d.text('Looking'); d.step('Read a\x1b]0;owned\x07\nb'); d.progress('Running')
d.output('one\x1b]0;ow'); d.output('ned\x07\ntw'); d.output('o'); d.text('Done')"""
    terminal = finished(code)
    assert terminal.lines == ["Looking", "Read a b", "    one", "    two", "Done"]
    assert b"owned" not in terminal.raw
    assert piped(code).stderr == b"    one\n    two\n"


def test_a_wait_is_named_on_a_pipe_unless_it_is_short():
    code = "d.progress('Waiting briefly'); d.progress('Waiting for another turn'); input()"
    with subprocess.Popen(program(code), stdin=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        assert child.stderr.readline() == b"Waiting for another turn\n"
        assert child.communicate(b"\n")[1] == b""


def test_an_action_whose_start_scrolled_away_says_so():
    with on_terminal(r"d.approve('Run this?', 'rm x' + '\n' * 30 + 'ls', 'bash')") as terminal:
        terminal.see("Allow?")
        assert "scroll up" in terminal.lines[-2]


def test_approval_is_unattended_when_neither_stdin_nor_stderr_is_a_terminal():
    assert finished(APPROVE, around="{} </dev/null 2>/dev/null").lines == ["result unattended"]


def test_a_shown_action_goes_to_stderr():
    done = piped(r"d.show('Edit a\nb', '-x\n+y\u200b\n', 'diff')")
    assert (done.stdout, done.stderr) == (b"", b"Edit a\\nb\n  -x\n  +y\\u200b\n")
