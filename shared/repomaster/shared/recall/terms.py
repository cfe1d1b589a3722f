"""The words under which a text is indexed, those that a question looks for, and their table in FTS5."""

import contextlib
import functools
import re
import sqlite3
import unicodedata
from collections import Counter
from collections.abc import Sequence

from repomaster.shared.messages import well_formed

KEYWORD_TABLE = """
    CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(
        text, content='', tokenize="porter unicode61 remove_diacritics 2 categories 'L* N* Co Mc Mn'"
    );
"""
AMONG = "IN (SELECT value FROM json_each(?))"  # takes a JSON list, however long

_QUESTION_CHARS = 2000
_MAX_TERMS = 256
_MAX_REPEATS = 3

# Thai, kana, Han and Hangul: scripts in which spaces do not mark off the words to look for.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3]+")
_WORD = re.compile(r"[^\s\x00-/:-@\[-`{-\xbf\u2000-\u206f\u3000-\u303f]+")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_INNER_CAPITAL = re.compile(r"[A-Z](?<=[a-zA-Z0-9][A-Z])")
_CAMEL = re.compile(r"\b(?=[a-zA-Z0-9]{1,40}?[A-Z][a-z]|[a-zA-Z0-9]{0,40}?[a-z][A-Z])[a-zA-Z0-9]+")
_HASH = re.compile(r"(?=.*\d)([\da-f]{7})[\da-f]{0,57}")
_COMPOUND = re.compile(r"\b[^\W_]+(?:[-_./:\\]+[^\W_]+)+|(?<!\S)--?[^\W_]+(?![-\w])")
_PLUSES = re.compile(r"\+\+(?<=[a-zA-Z]..)")
_SHARP = re.compile(r"#(?<=[a-zA-Z].)(?!\w)")

_STOP_WORDS = """
    a about after again all also am an and any are aren as at be because been before being both but by can
    could couldn d did didn do does doesn doing don during each for from had has have having he her here hers
    him his how i if in into is isn it its just ll m many me might more most much my myself no nor not of on
    once only or other our ours out over own please re s same she should so some such t than that the their
    theirs them then there these they this those through to too until up us ve very was wasn we were what when
    where which while who whom whose why will with won would you your yours
"""
_CHINESE_PARTICLES = "的了是我你他她它们这那个吗呢吧啊呀哦嗯么在有和也都就很不"
_HIRAGANA = "".join(map(chr, range(0x3041, 0x3097)))  # on its own, one is a particle or an ending
_IGNORED = frozenset([*_STOP_WORDS.split(), *_CHINESE_PARTICLES, *_HIRAGANA])

# Snowball's stemmers, by the script that a word is written in.
_STEMMERS = {
    "LATIN": ("german", "french", "spanish", "portuguese", "italian", "dutch", "swedish", "turkish"),
    "CYRILLIC": ("russian",),
    "GREEK": ("greek",),
    "ARABIC": ("arabic",),
    "DEVANAGARI": ("hindi",),
}


def gist(question: str, chars: int = _QUESTION_CHARS) -> str:
    """Both ends of a long question: what is asked comes before or after what is pasted."""
    if len(question) <= chars:
        return question
    return f"{question[: chars // 2]}\n{question[-(chars // 2) :]}"


def is_stop_word(word: str) -> bool:
    return word in _IGNORED


def is_latin(question: str) -> bool:
    """Whether most of its letters are Latin ones, which are all that the embedding model can read."""
    letters = [letter for letter in gist(question) if letter.isalpha()]
    return 2 * sum(letter < "\u0250" for letter in letters) > len(letters)


def reads_as_english(question: str) -> bool:
    words = _WORD.findall(question.lower())
    return 4 * sum(word in _IGNORED and len(word) > 1 for word in words) >= len(words)


def quoted(term: str) -> str:
    """A term as an FTS5 string, so that nothing in it is read as an operator."""
    return '"{}"'.format(term.replace('"', '""'))


@functools.lru_cache(2000)
def word_forms(term: str, is_english: bool) -> str:
    """An FTS5 query for a hash at any length, or a word with any ending. Empty if the term finds them all."""
    if short := _HASH.fullmatch(term):
        return f"{quoted(short[1])}*"
    script = unicodedata.name(term[0], "").partition(" ")[0]
    shortest = 5 if script == "LATIN" else 3  # many stemmers are tried, and some will cut too much
    if (
        script not in _STEMMERS
        or len(term) < shortest
        or (term.isascii() and (is_english or not term.isalpha()))
    ):
        return ""
    import snowballstemmer  # type: ignore[import-untyped]

    stems = [snowballstemmer.stemmer(language).stemWord(term) for language in _STEMMERS[script]]
    return f"{quoted(term)} OR {quoted(term[: max(min(map(len, stems)), shortest)])}*"


def bm25_scores(texts: Sequence[str], question: str) -> dict[int, float]:
    """The score of each text that shares a term with the question, by its position."""
    if not (query := " OR ".join(map(quoted, question_terms(question)))):
        return {}
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.executescript(KEYWORD_TABLE)
        db.executemany("INSERT INTO words(rowid, text) VALUES (?, ?)", enumerate(map(indexed_text, texts)))
        return dict(db.execute("SELECT rowid, -bm25(words) FROM words WHERE words MATCH ?", (query,)))


def indexed_text(text: str) -> str:
    """The text, plus the parts of its camelCase names."""
    text = _spaced(text)
    return " ".join([text, *_name_parts(text)])


def question_terms(question: str) -> list[str]:
    """Lower-case terms; one that the question repeats is repeated, and so counts more.

    A path, flag or code is also a term as a whole, and a weighty one, so that it is found as typed.
    """
    text = _spaced(gist(question))
    words = _WORD.findall(" ".join([text, *_name_parts(text)]).lower())
    words = [word for word in words if word not in _IGNORED and not _is_accidental_pair(word)]
    compounds = [compound.lower() for compound in _COMPOUND.findall(text)]
    counts = Counter([*words, *compounds * _MAX_REPEATS])
    terms = [term for term, count in counts.items() for _ in range(min(count, _MAX_REPEATS))]
    if len(terms) > _MAX_TERMS:
        del terms[_MAX_TERMS // 2 : -_MAX_TERMS // 2]
    return terms


def _is_accidental_pair(word: str) -> bool:
    """A particle and its neighbour are seldom one word, but rare enough together to outweigh real ones."""
    return len(word) == 2 and (word[0] in _CHINESE_PARTICLES or word[1] in _CHINESE_PARTICLES)


def _name_parts(text: str) -> list[str]:
    if not _INNER_CAPITAL.search(text):  # several times quicker, and true of most prose
        return []
    return [_HUMP.sub(" ", name) for name in _CAMEL.findall(text)]


def _spaced(text: str) -> str:
    text = text.replace("\0", " ")
    if "++" in text or "#" in text:  # C, C++ and C# are three words
        text = _SHARP.sub("sharp", _PLUSES.sub("plusplus ", text))
    if text.isascii():
        return text
    return _UNSPACED.sub(_characters_and_pairs, unicodedata.normalize("NFKC", well_formed(text)))


def _characters_and_pairs(run: re.Match[str]) -> str:
    text = run[0]
    return " ".join(["", *text, *(text[at : at + 2] for at in range(len(text) - 1)), ""])
