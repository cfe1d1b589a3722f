"""The words under which a text is indexed, and those that a question looks for."""

import re
import unicodedata
from collections import Counter

from repomaster.shared.messages import well_formed

_QUESTION_CHARS = 2000
_MAX_TERMS = 256
_MAX_REPEATS = 3

# Thai, kana, Han and Hangul: scripts in which spaces do not mark off the words to look for.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3]+")
_WORD = re.compile(r"[^\s\x00-/:-@\[-`{-\xbf\u2000-\u206f\u3000-\u303f]+")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_INNER_CAPITAL = re.compile(r"[A-Z](?<=[a-zA-Z0-9][A-Z])")
_CAMEL = re.compile(r"\b(?=[a-zA-Z0-9]{1,40}?[A-Z][a-z]|[a-zA-Z0-9]{0,40}?[a-z][A-Z])[a-zA-Z0-9]+")
_COMPOUND = re.compile(r"\b[^\W_]+(?:[-_./:\\]+[^\W_]+)+|(?<!\S)--?[^\W_]+(?![-\w])")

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

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name: number for number, name in enumerate(_MONTHS.split(), 1)}
_DAY = r"(\d\d?)(?:st|nd|rd|th)?\b"
_SPOKEN_DATE = re.compile(
    rf"\b(?:{_DAY} (?:of )?)?({'|'.join(_MONTH_NUMBERS)})\b(?: {_DAY})?(?:,? ?(\d{{4}})\b)?", re.IGNORECASE
)
_PRONOUN = re.compile(
    r"\b(?:it|them|those|(?:that|this)(?= *(?:[?.!,]|$|(?:up|in|to|for|with|again|mean|work)\b)))\b", re.I
)
_REMEMBERING = re.compile(
    r"\b(?:my|mine|our|we|did|was|were|said|told|mention\w*|remember|earlier|before|ago|last|yesterday)\b",
    re.I,
)
_ISO_DATE = re.compile(r"\d{4}-(\d\d)-(\d\d)")


def gist(question: str, chars: int = _QUESTION_CHARS) -> str:
    """Both ends of a long question: what is asked comes before or after what is pasted."""
    if len(question) <= chars:
        return question
    return f"{question[: chars // 2]}\n{question[-(chars // 2) :]}"


def refers_back(question: str) -> bool:
    """Whether it is about the last answer, as "Why is that?" is, rather than about something remembered."""
    text = gist(question)
    return bool(_PRONOUN.search(text)) and not _REMEMBERING.search(text)


def is_latin(question: str) -> bool:
    """Whether most of its letters are Latin ones, which are all that the embedding model can read."""
    letters = [letter for letter in gist(question) if letter.isalpha()]
    return 2 * sum(letter < "\u0250" for letter in letters) > len(letters)


def indexed_text(text: str, time: str = "") -> str:
    """The text, plus the parts of its camelCase names and the terms for its date."""
    text = _spaced(text)
    parts = _name_parts(text)
    if date := _ISO_DATE.match(time):
        parts += _date_terms(int(date[1]), int(date[2]))
    return " ".join([text, *parts])


def question_terms(question: str) -> list[str]:
    """Lower-case terms; one that the question repeats is repeated, and so counts more.

    A path, flag or code is also a term as a whole, and a weighty one, so that it is found as typed.
    """
    text = _spaced(gist(question))
    words = _WORD.findall(" ".join([text, *_name_parts(text)]).lower())
    words = [word for word in words if word not in _IGNORED and not _is_accidental_pair(word)]
    compounds = [compound.lower() for compound in _COMPOUND.findall(text)]
    counts = Counter([*words, *compounds * _MAX_REPEATS, *_dates_asked_for(text)])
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
    if text.isascii():
        return text
    return _UNSPACED.sub(_characters_and_pairs, unicodedata.normalize("NFKC", well_formed(text)))


def _characters_and_pairs(run: re.Match[str]) -> str:
    text = run[0]
    return " ".join(["", *text, *(text[at : at + 2] for at in range(len(text) - 1)), ""])


def _date_terms(month: int, day: int) -> list[str]:
    """A term for the month and one for the day; 0 is unknown. The year is left to the reader."""
    return [f"0month{month}", *([f"0month{month}day{day}"] if day else [])]


def _dates_asked_for(text: str) -> list[str]:
    dates = [(int(month), int(day)) for month, day in _ISO_DATE.findall(text)]
    for before, month, after, year in _SPOKEN_DATE.findall(text):
        if before or after or year or month.lower() != "may":
            dates.append((_MONTH_NUMBERS[month.lower()], int(before or after or 0)))
    return [term for date in dates for term in _date_terms(*date)]
