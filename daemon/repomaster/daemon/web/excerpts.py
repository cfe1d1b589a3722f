"""The parts of pages that bear on a question, within a budget of characters.

Each section of a page is split, scored and joined as recall does it for a message.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from repomaster.daemon.web.values import Link, Page
from repomaster.shared.recall.passages import GAP, Passage, excerpt, split
from repomaster.shared.recall.terms import bm25_scores

HEADING = "## "  # how extraction marks one
_HEADING_CHARS = 100
_OPENING_BONUS = 1.2  # a section opens with its definition
_NEXT_PASSAGE_SHARE = 0.4  # an answer often follows the words that announce it
_SAME_PAGE_DISCOUNT = 0.93  # a second source is worth more than one more passage of the first
_MIN_SHARE_OF_BEST = 0.25


class _Section(NamedTuple):
    page: int
    heading: str
    text: str  # with its heading
    is_first: bool
    is_last: bool


def best_passages(text: str, question: str, budget_chars: int) -> str:
    """In page order. When nothing matches the question, the page's beginning."""
    if len(text) <= budget_chars:
        return text
    found = rank_passages([text], question, budget_chars)
    return found[0][1] if found else ""


def rank_passages(pages: Sequence[Page | str], question: str, budget_chars: int) -> list[tuple[int, str]]:
    """An excerpt of each page that has something to say, best page first. Together they fit the budget."""
    size = min(max(budget_chars // 3, 280), 700, budget_chars - 2 * len(GAP) - 2)
    if size < 3:
        return []
    texts = [page if isinstance(page, str) else page.text for page in pages]
    sections = [section for number, text in enumerate(texts) for section in _sections(number, text)]
    passages = [each for number, section in enumerate(sections) for each in split(number, section.text, size)]

    chosen: dict[int, list[Passage]] = {}
    excerpts: dict[int, str] = {}
    seen: set[str] = {""}
    room = budget_chars
    for passage in _rank(passages, sections, question) or _from_the_top(passages, sections):
        page, words = sections[passage.message].page, _words(passage, sections)
        if not chosen:
            words = words[:room]  # a block of code may be longer than `size`
        if len(words) > room or words in seen:
            continue
        together = [*chosen.get(page, []), passage]
        text = _join(together, sections)
        if not chosen and len(text) > room:
            text = words  # the best passage matters more than its heading
        if (cost := len(text) - len(excerpts.get(page, ""))) <= room:
            chosen[page], excerpts[page] = together, text
            seen.add(words)
            room -= cost
    return list(excerpts.items())


def best_links(links: Sequence[Link], shown: str, question: str, budget_chars: int) -> list[Link]:
    """In page order: those that match the question, then those in the text that is `shown`, then the rest."""
    scores = bm25_scores([f"{link.label} {link.url.partition('//')[2]}" for link in links], question)
    chosen = []
    for at in sorted(range(len(links)), key=lambda at: (-scores.get(at, 0), links[at].label not in shown)):
        if (cost := len(links[at].label) + len(links[at].url) + 3) <= budget_chars:
            chosen.append(at)
            budget_chars -= cost
    return [links[at] for at in sorted(chosen)]


def _sections(page: int, text: str) -> Iterator[_Section]:
    """A heading with no text of its own stays with the section that follows it."""
    groups: list[list[str]] = [[]]
    in_code = has_text = False
    for line in text.split("\n"):
        in_code ^= line.startswith("```")
        is_heading = line.startswith(HEADING) and not in_code
        if is_heading and has_text:
            groups.append([])
        has_text = not is_heading and (has_text or bool(line.strip()))
        groups[-1].append(line)
    for number, lines in enumerate(groups):
        heading = lines[0][:_HEADING_CHARS] if lines[0].startswith(HEADING) else ""
        yield _Section(page, heading, "\n".join(lines).strip(), number == 0, number == len(groups) - 1)


def _words(passage: Passage, sections: Sequence[_Section]) -> str:
    return sections[passage.message].text[passage.start : passage.stop].strip()


def _rank(passages: Sequence[Passage], sections: Sequence[_Section], question: str) -> list[Passage]:
    """A heading counts for every passage under it."""
    texts = [f"{sections[each.message].heading}\n{_words(each, sections)}" for each in passages]
    scores: dict[int, float] = {}
    for at, score in sorted(bm25_scores(texts, question).items()):
        if sections[passages[at].message].heading and not passages[at].start:
            score *= _OPENING_BONUS
        scores[at] = max(scores.get(at, 0.0), score)
        if at + 1 < len(passages) and passages[at + 1].start:
            scores[at + 1] = _NEXT_PASSAGE_SHARE * score
    floor = _MIN_SHARE_OF_BEST * max(scores.values(), default=0.0)
    taken: Counter[int] = Counter()
    worth: dict[Passage, float] = {}
    for at in sorted(scores, key=lambda at: (-scores[at], at)):
        if scores[at] >= floor:
            page = sections[passages[at].message].page
            worth[passages[at]] = scores[at] * _SAME_PAGE_DISCOUNT ** taken[page]
            taken[page] += 1
    return sorted(worth, key=worth.__getitem__, reverse=True)


def _from_the_top(passages: Sequence[Passage], sections: Sequence[_Section]) -> list[Passage]:
    """The first passage of every page, then the second..."""
    by_page = groupby(passages, lambda passage: sections[passage.message].page)
    return [passage for _, passage in sorted(pair for _, group in by_page for pair in enumerate(group))]


def _join(passages: Sequence[Passage], sections: Sequence[_Section]) -> str:
    """The passages of one page under their headings, with one mark for each gap."""
    parts: list[str] = []
    previous = None
    for number, group in groupby(sorted(passages), lambda passage: passage.message):
        section, own = sections[number], list(group)
        if not section.is_first and previous != number - 1:
            parts.append(GAP)
        parts += [section.heading if own[0].start else "", excerpt(section.text, own)]
        previous = number
    if previous is not None and not sections[previous].is_last:
        parts.append(GAP)
    return "\n".join(filter(None, parts)).replace(f"{GAP}\n{GAP}", GAP)
