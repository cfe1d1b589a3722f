"""The rows of each part of the screen. All stored text passes `safe` on its way here."""

import functools

from repomaster.cmd import render
from repomaster.cmd.commands.browse.browser import Browser, FoundSession
from repomaster.cmd.commands.browse.reading import Row
from repomaster.cmd.commands.sessions import age, project_of, title_of
from repomaster.cmd.render.marking import Marker
from repomaster.cmd.render.safety import one_line
from repomaster.cmd.render.spans import BOLD, CYAN, DIM, RED, YELLOW, cells, fit_spans, fold
from repomaster.shared.protocol.browsing import ListedSession

_KEYS = (
    ("Enter", "go on"),
    ("Tab", "read"),
    ("^S", "steps"),
    ("^G", "next hit"),
    ("^R", "resume there"),
    ("^K", "private"),
    ("^X", "delete"),
    ("Esc", "leave"),
)
_FOOTER_ROWS = 4


class ResultList:
    """Remembers how far it is scrolled."""

    def __init__(self, browser: Browser) -> None:
        self._browser, self._first = browser, 0

    def rows(self, width: int, height: int) -> list[Row]:
        browser = self._browser
        if not browser.results:
            text = "Searching..." if browser.is_searching else "No session matches."
            return fold([(text, DIM)], width)
        each_takes = 3 if browser.query else 2
        shown = max(height // each_takes, 1)
        self._first = max(min(self._first, browser.selected), browser.selected - shown + 1)
        rows = []
        for at, result in enumerate(browser.results[self._first : self._first + shown], self._first):
            is_selected = at == browser.selected
            bar = ("▌ " if is_selected else "  ", DIM if browser.is_reading else CYAN)
            entry = _entry(result, browser.marker, width - 3, is_selected)
            rows += [[bar, *row] for row in entry[:each_takes]]
        return rows


def session_rows(browser: Browser, width: int, height: int) -> list[Row]:
    if not browser.opened:
        return []
    session = browser.opened.session
    details = [session["prefix"], session["branch"], render.count(session["messages"], "message")]
    heading = [
        fit_spans([(title_of(session), f"{BOLD};{CYAN}" if browser.is_reading else BOLD)], width),
        fit_spans([(_joined(*details, session["cwd"]), DIM)], width),
    ]
    rows = browser.reading.rows(width, max(height - len(heading), 1))
    browser.load_what_is_near()
    return heading + rows


def counter(browser: Browser) -> Row:
    place = f"{browser.selected + 1:,}/{len(browser.results):,}" if browser.results else "0"
    return [(" searching" * browser.is_searching + f" {place} ", DIM)]


def footer_rows(browser: Browser, width: int) -> list[Row]:
    if browser.question:
        return fold([(one_line(browser.question.text), f"{BOLD};{RED}"), (" [y/N]", BOLD)], width)
    rows: list[Row] = [[]]
    for key, action in _KEYS:
        hint = [(key, CYAN), (f" {'list' if key == 'Tab' and browser.is_reading else action}  ", DIM)]
        if sum(cells(text) for text, _ in rows[-1] + hint) > width + 2:
            rows.append([])
        rows[-1] += hint
    if text := one_line(browser.message or browser.waiting_for):  # as tall as the keys, so nothing jumps
        return (said := fold([(text, YELLOW)], width))[:_FOOTER_ROWS] + [[]] * (len(rows) - len(said))
    return rows[:_FOOTER_ROWS]


def _entry(result: FoundSession, marker: Marker, width: int, is_selected: bool) -> list[Row]:
    title = marker.mark([(title_of(result.session), BOLD if is_selected else "")])
    return [
        fit_spans(title, width),
        fit_spans(_details(result.session, len(result.hits)), width),
        _excerpt(marker, next(iter(result.hits.values()), ""), width),
    ]


def _details(session: ListedSession, hits: int) -> Row:
    count = render.count(hits, "hit") if hits > 1 else ""
    text = _joined(
        age(session), session["source"] or "repomaster", project_of(session), count, session["branch"]
    )
    return [("private · " * session["private"], YELLOW), (text, DIM)]


@functools.lru_cache(100)
def _excerpt(marker: Marker, text: str, width: int) -> Row:
    return marker.excerpt(text, width, 1, DIM)[0]


def _joined(*parts: str | None) -> str:
    return " · ".join(filter(None, map(one_line, parts)))
