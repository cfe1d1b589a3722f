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
_NAME = re.compile(r"(?<![.?!] )(?<=[^A-Za-z0-9\n])[A-Z][A-Za-z0-9\xc0-\u024f]+")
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

_PRONOUN = re.compile(
    r"\b(?:it|them|those|(?:that|this)(?= *(?:[?.!,]|$|(?:up|in|to|for|with|again|mean|work)\b)))\b", re.I
)
_REMEMBERING = re.compile(
    r"\b(?:my|mine|our|we|did|was|were|said|told|mention\w*|remember|earlier|before|ago|last|yesterday)\b",
    re.I,
)
_OUR_PAST = re.compile(
    r"\b(?:(?:did|was|were|have|had) (?:I|we|you)|(?:I|we|you) (?:\w+ed|said|told|did|had|was|were|wrote|made))\b",
    re.I,
)
_PERSONAL = re.compile(
    rf"{_OUR_PAST.pattern}|\b(?:my|mine|our|ours|we|am I|I'm|I am|I've|remember|remind|recall|earlier|again"
    r"|previous\w*|last time|so far|(?:who|where|when|what|which \w+) do I)\b",
    re.I,
)


def gist(question: str, chars: int = _QUESTION_CHARS) -> str:
    """Both ends of a long question: what is asked comes before or after what is pasted."""
    if len(question) <= chars:
        return question
    return f"{question[: chars // 2]}\n{question[-(chars // 2) :]}"


def refers_back(question: str) -> bool:
    """Whether it is about the last answer, as "Why is that?" is, rather than about something remembered."""
    text = gist(question)
    return bool(_PRONOUN.search(text)) and not _REMEMBERING.search(text)


def is_personal(question: str) -> bool:
    """Whether it speaks of the user's own things or past, as "How do I sort a list?" does not."""
    return bool(_PERSONAL.search(question))


def asks_what_we_did(question: str) -> bool:
    return bool(_OUR_PAST.search(question))


def names_in(question: str) -> list[str]:
    """Its capitalized words, in lower case, but for those that only open a sentence."""
    return [name for name in dict.fromkeys(map(str.lower, _NAME.findall(question))) if name not in _IGNORED]


def is_stop_word(word: str) -> bool:
    return word in _IGNORED


def is_latin(question: str) -> bool:
    """Whether most of its letters are Latin ones, which are all that the embedding model can read."""
    letters = [letter for letter in gist(question) if letter.isalpha()]
    return 2 * sum(letter < "\u0250" for letter in letters) > len(letters)


def are_unspaced(terms: list[str]) -> bool:
    """Whether most are characters and their pairs, rather than words."""
    return 2 * sum(bool(_UNSPACED.match(term)) for term in terms) > len(terms)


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
