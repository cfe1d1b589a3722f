"""Rules out files that cannot hold a phrase, at the speed of a search for bytes.

Most characters are their own folded form, so a folded phrase can be looked for as it is. The exceptions
are the letters that folding makes out of others in that file, as "s" out of "ß".
"""

import functools
import itertools
import re
import unicodedata

from repomaster.shared.phrase import Phrase, fold, joins_previous, non_ascii_characters

_MAX_PIECES = 8
_MAX_PATTERN_CHARS = 1000
_ASCII_SPACE = rb"[\s\x1c-\x1f]+"


def folded_letters(data: bytes) -> str:
    """The letters and accents that the data can hold, once folded, without having their bytes."""
    return "".join(sorted(set().union(*map(_made_by_folding, non_ascii_characters(data)))))


class Sieve:
    """For a phrase that matches no clipped copies."""

    def __init__(self, phrase: Phrase) -> None:
        self._text = phrase.folded.strip()[:_MAX_PATTERN_CHARS]
        self._parts = {char: set(unicodedata.normalize("NFKD", char)) | {char} for char in set(self._text)}
        self._all_parts = set().union(*self._parts.values())
        self._tests = functools.cache(self._make_tests)

    def passes(self, data: bytes, letters: str) -> bool:
        """False only when no UTF-8 text within the data holds the phrase. `letters` are its `folded_letters`."""
        pieces, pattern = self._tests(frozenset(self._all_parts.intersection(letters)))
        lowered = data.lower()
        return all(piece in lowered for piece in pieces) and bool(not pattern or pattern.search(lowered))

    def _make_tests(self, letters: frozenset[str]) -> tuple[list[bytes], re.Pattern[bytes] | None]:
        """Runs of bytes that a match must have, and where it must have all, a pattern for their order."""
        unsure = {char for char, parts in self._parts.items() if parts & letters or joins_previous(char)}
        runs = itertools.groupby(self._text, lambda char: char == " " or char in unsure)
        pieces = ["".join(run).encode("utf-8", "surrogatepass") for is_gap, run in runs if not is_gap]
        in_order = len(pieces) > 1 and not unsure
        pattern = re.compile(_ASCII_SPACE.join(map(re.escape, pieces))) if in_order else None
        return sorted(pieces, key=len, reverse=True)[:_MAX_PIECES], pattern


@functools.lru_cache(maxsize=2**15)
def _made_by_folding(char: str) -> str:
    if (folded := fold(char)) == char and not joins_previous(char):
        return ""
    return folded + "".join(part for part in unicodedata.normalize("NFKD", folded) if not part.isascii())
