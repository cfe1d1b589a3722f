"""Reading an HTML, PDF or plain document. It runs in a parser's process, not in the daemon."""

import re

import trafilatura
from lxml.html import HtmlElement  # type: ignore[import-untyped]
from w3lib.encoding import html_to_unicode

from repomaster.daemon.web import metadata
from repomaster.daemon.web.excerpts import HEADING
from repomaster.daemon.web.values import CUT_MARK, MAX_CHARS, Page, Unreadable, one_line, printable
from repomaster.shared.images import is_pdf

_TEXT_TYPES = re.compile(r"text/.*|application/(.*[-+])?(json|xml|yaml|toml|javascript|sh|octet-stream)|")
_HTML_START = re.compile(r"\s*<(!doctype html|html|head|body)", re.IGNORECASE)
_PREFORMATTED = re.compile(r"REPOMASTERBLOCK(\d+)X")


def extract(body: bytes, content_type: str, url: str) -> Page:
    kind = content_type.partition(";")[0].strip().lower()
    if kind == "application/pdf":
        kind = ""  # its bytes decide: a login page is often served under this type
    if is_pdf(body):
        from repomaster.daemon.web.pdf import read_pdf

        page = read_pdf(body, url)
    elif not _TEXT_TYPES.fullmatch(kind):
        raise Unreadable(f"it is {kind[:60]}, and only HTML, PDF and text are read")
    else:
        text = html_to_unicode(content_type, body)[1]
        if "html" in kind or (not kind and _HTML_START.match(text)):
            page = _from_html(text, url)
        elif "\0" in text:
            raise Unreadable("it is binary, and only HTML, PDF and text are read")
        else:
            page = Page(url, "", text, metadata.links_in_text(text[:MAX_CHARS], url))
    text = printable(page.text).strip()
    if not text:
        raise Unreadable("it has no text; it may be a scan, or need JavaScript")
    if len(text) > MAX_CHARS:
        text = f"{text[:MAX_CHARS]}\n{CUT_MARK}"
    return page._replace(title=one_line(page.title, 200), text=text)


def _from_html(html: str, url: str) -> Page:
    # trafilatura takes a page without this tag for something else, but browsers do not need it.
    tree = trafilatura.load_html(html if "<html" in html[:2000].lower() else f"<html>{html}")
    if tree is None:
        return Page(url, "", "")
    title = tree.findtext(".//title") or ""
    links, dates = metadata.links_in_html(tree, url), metadata.dates_in_html(tree)
    _protect_content(tree)
    _keep_dates(tree)
    blocks = _keep_structure(tree)
    text = trafilatura.extract(tree, favor_recall=True) or ""
    text = _PREFORMATTED.sub(lambda match: blocks.get(match[1], ""), text)
    if not text.strip():  # to trafilatura, an index of links is all navigation
        text = "\n".join(link.label for link in links)
    return Page(url, title, re.sub(r"\n{3,}", "\n\n", text), links, *dates)


def _protect_content(tree: HtmlElement) -> None:
    """Take away two signs by which trafilatura mistakes parts of a manual for navigation."""
    # An id made from a title, such as "unrelated-exceptions", reads to it as a box of related links.
    for section in tree.xpath("//*[@id][h1 or h2 or h3 or h4]"):
        title = section.xpath("string(h1 | h2 | h3 | h4)")
        letters = re.sub(r"[\W\d_]", "", title.lower())
        if len(title.split()) > 2 and letters == re.sub(r"[\W\d_]", "", section.get("id")):
            del section.attrib["id"]
    # A list of linked function names reads to it as a menu.
    for link in tree.xpath("//p//a[code]"):
        link.drop_tag()


def _keep_dates(tree: HtmlElement) -> None:
    """trafilatura deletes `<time>` with its text, and "3 days ago" needs the date in its attribute."""
    for element in tree.xpath("//time"):
        shown, date = element.text_content().strip(), element.get("datetime", "")[:10]
        _replace(element, "span", printable(shown if date[:4] in shown else f"{shown} ({date})"))


def _keep_structure(tree: HtmlElement) -> dict[str, str]:
    """Mark headings, and lift out code blocks, whose lines trafilatura joins when they lie within a list."""
    for anchor in tree.xpath('//a[normalize-space()="¶"]'):
        anchor.drop_tree()
    blocks: dict[str, str] = {}
    for number, block in enumerate(tree.xpath("//pre[not(ancestor::pre)]")):
        for line_break in block.iter("br"):
            line_break.tail = f"\n{line_break.tail or ''}"
        code = block.text_content().strip("\n")
        blocks[str(number)] = f"\n```\n{code}\n```\n"
        _replace(block, "p", f"REPOMASTERBLOCK{number}X")
    for element in tree.iter("*"):  # the line breaks of the source are not the page's
        element.text, element.tail = (
            text and re.sub(r"\s+", " ", printable(text)) for text in (element.text, element.tail)
        )
    # Reference manuals give each function a term in a definition list, which is a heading in all but name.
    for term in tree.xpath("//dt[@id]"):
        term.tag = "h6"
    for part in tree.xpath("//dl[h6] | //dl[h6]/dd | //dl[h6]/dt"):
        part.tag = "p" if part.tag == "dt" else "div"
        part.attrib.clear()
    for heading in tree.xpath("//h1 | //h2 | //h3 | //h4 | //h5 | //h6"):
        if words := " ".join(heading.text_content().split()):
            _replace(heading, heading.tag, HEADING + words)
    return blocks


def _replace(element: HtmlElement, tag: str, text: str) -> None:
    element.clear(keep_tail=True)
    element.tag, element.text = tag, text
