"""Commands whose argument is free text, where an unquoted word can look like an option."""

import itertools
import os
from collections.abc import Iterator
from typing import NamedTuple

import click

from repomaster.cmd import render
from repomaster.cmd.commands import click_base
from repomaster.shared.errors import UsageError
from repomaster.shared.messages import clip

_GRANTING = ("--yes", "--allow-git", "--accept-edits")  # long, but too costly to take for an option unnoticed
_PATH_OPTIONS = ("-f", "--file", "--input")


class _Argument(NamedTuple):
    words: list[str]  # one word of the text, or an option with its value
    is_option: bool


def _mention_further_files(arguments: list[_Argument]) -> None:
    """The shell makes `-f a.py b.py` of `-f *.py`, and only the first name is the option's."""
    for (words, is_option), following in itertools.pairwise(arguments):
        name = following.words[0]
        if is_option and words[0] in _PATH_OPTIONS and not following.is_option and os.path.isfile(name):
            render.echo(
                f"Note: {name} is taken as text, not as a file. Give each file its own {words[0]}, "
                "or name their folder.",
                err=True,
            )


class FreeTextCommand(click_base.Command):
    """Refuses an option in the midst of the text, and mentions a short one after unquoted words."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if ctx.resilient_parsing:
            return super().parse_args(ctx, args)
        arguments = list(self._split(ctx, args))
        _mention_further_files(arguments)
        self._check(arguments)
        return super().parse_args(ctx, self._for_click(args, arguments))

    def _for_click(self, args: list[str], arguments: list[_Argument]) -> list[str]:
        return args

    def _values_after(self, word: str, takes_value: dict[str, bool]) -> int | None:
        """How many of the next words belong to this option; None if the word is no option of ours."""
        if word in takes_value:
            return int(takes_value[word])
        if word.startswith("--"):
            return 0 if word.partition("=")[0] in takes_value else None
        if not word.startswith("-") or word == "-":
            return None
        for position, letter in enumerate(word[1:], 2):  # a cluster, such as -yc NAME or -cNAME
            if f"-{letter}" not in takes_value:
                return None
            if takes_value[f"-{letter}"]:
                return int(position == len(word))
        return 0

    def _split(self, ctx: click.Context, args: list[str]) -> Iterator[_Argument]:
        options = (param for param in self.get_params(ctx) if isinstance(param, click.Option))
        takes_value = {name: not option.is_flag for option in options for name in option.opts}
        words = iter(args)
        for word in words:
            if word == "--":
                yield from (_Argument([rest], False) for rest in words)
            elif (values := self._values_after(word, takes_value)) is None:
                yield _Argument([word], False)
            else:
                option = [word, *itertools.islice(words, values)]
                if len(option) <= values:
                    raise UsageError(
                        f"{word} needs a value. If it is part of the text, put the text in quotes."
                    )
                yield _Argument(option, True)

    def _check(self, arguments: list[_Argument]) -> None:
        text = [n for n, argument in enumerate(arguments) if not argument.is_option]
        if len(text) < 2:
            return
        noun = next(param.name for param in self.params if isinstance(param, click.Argument))
        for argument in arguments[text[0] : text[-1]]:
            if argument.is_option:
                raise UsageError(
                    f"{clip(argument.words[0], 40)} is an option, but stands between two words of the {noun}. "
                    f"Put the {noun} in quotes."
                )
        doubtful = [
            clip(" ".join(words), 40)
            for words, _ in arguments[text[-1] + 1 :]
            if not words[0].startswith("--") or words[0] in _GRANTING
        ]
        if doubtful:
            render.echo(
                f"Note: {' '.join(doubtful)} is taken as an option. If it is part of the {noun}, "
                f"put the {noun} in quotes.",
                err=True,
            )


class LiteralCommand(FreeTextCommand):
    """Takes any word that is not one of its own options as text, so that `--force` can be searched for."""

    def _values_after(self, word: str, takes_value: dict[str, bool]) -> int | None:
        return super()._values_after(word, takes_value) if word in takes_value or word[:2] == "--" else None

    def _for_click(self, args: list[str], arguments: list[_Argument]) -> list[str]:
        options = [word for words, is_option in arguments if is_option for word in words]
        return [*options, "--", *(words[0] for words, is_option in arguments if not is_option)]
