"""Message numbers as they are typed: 3, 3-8, or 1,4."""

from collections.abc import Sequence

from repomaster.shared.errors import UsageError


def parse_numbers(typed: Sequence[str], total: int) -> list[int]:
    numbers: set[int] = set()
    for word in " ".join(typed).replace(",", " ").split():
        first, dash, last = word.partition("-")
        ends = (first, last if dash else first)
        if not all(end.isdecimal() and len(end) < 20 for end in ends) or int(ends[0]) > int(ends[1]):
            raise UsageError(f"{word!r} is neither a message number nor a range such as 3-8.")
        if int(ends[0]) < 1 or int(ends[1]) > total:
            raise UsageError(f"There is no message {word}; this conversation has {total}.")
        numbers.update(range(int(ends[0]), int(ends[1]) + 1))
    if not numbers:
        raise UsageError("Give message numbers, such as 3 4 or 3-8.")
    return sorted(numbers)
