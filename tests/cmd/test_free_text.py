import shlex

import click
import pytest

from repomaster.cmd.commands.ask import ask
from repomaster.cmd.commands.free_text import LiteralCommand
from repomaster.cmd.entry import run
from repomaster.shared.errors import UsageError


@click.command(cls=LiteralCommand)
@click.argument("text", nargs=-1)
@click.option("-y", "--yes", is_flag=True)
@click.option("-n", "limit")
def literal(text, yes, limit):
    pass


def parse(command, line):
    return command.make_context("test", shlex.split(line)).params


@pytest.mark.parametrize(
    ("command", "line"),
    [
        (ask, "what does apt install -y do"),
        (ask, "what does apt --yes do"),
        (ask, "why does gcc -c main.c fail"),
        (ask, "is tar -cf safe"),
        (ask, "is -yc x safe"),
        (ask, "what --mode=deepsearch means"),
        (ask, "what does ls --help say"),
        (ask, "what -y -- does"),
        (literal, "apt -y install"),
        (literal, "head -n 5 --force"),
    ],
)
def test_an_option_between_two_words_is_a_usage_error(command, line):
    with pytest.raises(UsageError, match="in quotes"):
        parse(command, line)


@pytest.mark.parametrize(
    ("command", "line", "mentioned"),
    [
        (ask, "why does gcc -c fail", "-c fail"),
        (ask, "explain apt install -y", "-y"),
        (ask, "explain apt install --yes", "--yes"),
        (ask, "explain tar -cf", "-cf"),
        (literal, "apt install -y", "-y"),
    ],
)
def test_a_short_option_after_unquoted_words_is_mentioned(command, line, mentioned, capsys):
    parse(command, line)
    note = capsys.readouterr().err
    assert note.startswith(f"Note: {mentioned} is taken as an option") and "in quotes" in note


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("'what does -y do' -y -c name", ("what does -y do",)),
        ("-y -c name what is this", ("what", "is", "this")),
        ("-y what is this --json", ("what", "is", "this")),
        ("-y -- what does -c do", ("what", "does", "-c", "do")),
        ("-yf - 5 - 3", ("5", "-", "3")),
    ],
)
def test_a_clear_command_line_passes_in_silence(line, words, capsys):
    parsed = parse(ask, line)
    assert (parsed["question"], parsed["yes"]) == (words, True)
    assert capsys.readouterr().err == ""


def test_a_literal_command_takes_unknown_options_as_text():
    assert parse(literal, "-n 3 push --force -yx") == {
        "text": ("push", "--force", "-yx"),
        "yes": False,
        "limit": "3",
    }


def test_the_files_that_a_glob_leaves_in_the_question_are_mentioned(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "b.py").touch()
    parse(ask, "-f a.py -f b.py review b.py")
    assert capsys.readouterr().err == ""
    parse(ask, "-f a.py b.py review")
    assert capsys.readouterr().err.startswith("Note: b.py is taken as text, not as a file.")


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("ask -x list", "-x is --extract here"),
        ("ask -a photo.png what", "-a is -f here"),
        ("ask --continue more", "goes on by itself"),
        ("-m openai:gpt hello", "Options follow the command"),
    ],
)
def test_an_option_of_llm_or_aichat_gets_its_counterpart(line, hint, capsys):
    assert run(line.split()) == 2
    assert hint in capsys.readouterr().err
