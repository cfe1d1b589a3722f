"""The links and dates of a document. It runs in a parser's process, not in the daemon."""

import re
from collections.abc import Iterable
from urllib.parse import urldefrag, urljoin

import htmldate
from lxml.html import HtmlElement  # type: ignore[import-untyped]

from repomaster.daemon.web.values import Link, one_line, printable

MAX_LINKS = 2000
_MAX_URL_CHARS = 1000
_LABEL_CHARS = 100
_MARKDOWN_LINK_OR_URL = re.compile(
    r"(?<!!)\[([^\[\]\n]{1,200})\]\(([^\s()]{1,1000})\)|(https?://[^\s<>\"'`()\[\]]+)"
)


def links_in_html(tree: HtmlElement, url: str) -> tuple[Link, ...]:
    base = _absolute(url, tree.xpath("string(//base/@href)")) or url
    anchors = tree.xpath("//a[@href]")
    return _distinct(((_label(anchor), _absolute(base, anchor.get("href"))) for anchor in anchors), url)


def links_in_text(text: str, url: str) -> tuple[Link, ...]:
    found = (match.groups("") for match in _MARKDOWN_LINK_OR_URL.finditer(text))
    return _distinct(
        ((label, _absolute(url, target or bare.rstrip(".,;:!?*_"))) for label, target, bare in found), url
    )


def dates_in_html(tree: HtmlElement) -> tuple[str, str]:
    """When it was published and last modified, by its markup. The extensive search would guess from any year."""
    published, modified = (
        htmldate.find_date(tree, extensive_search=False, original_date=original) or ""
        for original in (True, False)
    )
    return published, modified


def _label(anchor: HtmlElement) -> str:
    label: str = anchor.text_content().strip() or anchor.xpath("string(@aria-label | @title | .//img/@alt)")
    return label


def _absolute(base: str, target: str) -> str:
    """Empty for what cannot be fetched, such as `mailto:`."""
    try:
        url = urldefrag(urljoin(base, printable(target.strip()))).url.replace(" ", "%20")
    except ValueError:
        return ""
    return url if url.startswith(("http://", "https://")) and len(url) <= _MAX_URL_CHARS else ""


def _distinct(links: Iterable[tuple[str, str]], own_url: str) -> tuple[Link, ...]:
    labels: dict[str, str] = {}
    for label, url in links:
        if url and url != own_url:
            labels[url] = max(labels.get(url, ""), one_line(label, _LABEL_CHARS), key=len)
        if len(labels) == MAX_LINKS:
            break
    return tuple(Link(label, url) for url, label in labels.items())
