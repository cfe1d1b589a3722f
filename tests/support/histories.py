"""Conversations to hide things in."""

import random

_WORDS = """
    garden window river market yellow pencil travel morning bottle mountain letter ticket orange silver
    kitchen bridge forest castle button carpet engine island jacket ladder meadow pillow rocket saddle
"""


def exchange(question, answer="Noted.", **extra):
    return [{"role": "user", "content": question, **extra}, {"role": "assistant", "content": answer, **extra}]


def prose(words, seed=0):
    pick = random.Random(seed)
    return " ".join(f"{' '.join(pick.choices(_WORDS.split(), k=8))}." for _ in range(words // 8))


def chatter(turns, seed=0, words=16, **extra):
    """Numbered turns that are about nothing."""
    return [
        message
        for turn in range(turns)
        for message in exchange(
            f"Q{seed}x{turn} {prose(words, f'q{seed}.{turn}')}", prose(words, f"a{seed}.{turn}"), **extra
        )
    ]


def buried(*messages, turns=40):
    return [*chatter(turns, seed=1), *messages, *chatter(turns, seed=2)]


def without_ids(messages):
    """As they were stored, if that was without ids. Every one must have gained them."""
    assert all(message["id"] and message["session"] for message in messages)
    return [{key: value for key, value in each.items() if key not in ("id", "session")} for each in messages]
