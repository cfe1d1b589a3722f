"""Reading a PDF: its text, what was filled in, and which pages could not be read. It runs in a parser's process."""

import contextlib
import io
import itertools
import time
import unicodedata
from collections.abc import Iterator
from typing import Any

import pypdf
from lxml import etree  # type: ignore[import-untyped]

from repomaster.daemon.web import metadata
from repomaster.daemon.web.values import CUT_MARK, MAX_CHARS, Page, Unreadable, one_line

_SECONDS = 10  # half of what a parser is given; a long book yields its first pages rather than nothing
_STAMP_CHARS = 100  # a scan may bear a page number or the scanner's name as text
_MARGIN = 0.08  # of the height, at the top and the bottom, where stamps are of any length
_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
_MAX_FIELD_DEPTH = 20  # a damaged field can be its own parent
_IMAGES = (b"Do", b"INLINE IMAGE")
_FILLS = (b"f", b"f*")  # letters that were turned into outlines


def read_pdf(body: bytes, url: str) -> Page:
    try:
        reader = _open(body)
        texts, unread = _pages(reader)
    except (pypdf.errors.FileNotDecryptedError, pypdf.errors.DependencyError) as error:
        raise Unreadable("it is a PDF that needs a password") from error
    text = "\n\n".join(filter(None, texts)).translate(_LIGATURES)
    if not text:
        raise Unreadable("it has no text, so it may be a scan; attach its pages as images")
    page = Page(url, "", text, metadata.links_in_text(text, url), unread=_ranges(unread))
    with contextlib.suppress(Exception):  # damaged metadata is no reason to lose the text
        if info := reader.metadata:
            page = page._replace(title=str(info.title or ""))
            published, modified = (
                f"{d:%Y-%m-%d}" if d else "" for d in (info.creation_date, info.modification_date)
            )
            page = page._replace(published=published, modified=modified)
    return page


def _open(body: bytes) -> pypdf.PdfReader:
    body = body[body.index(b"%PDF-") :]
    try:
        return pypdf.PdfReader(io.BytesIO(body))
    except (pypdf.errors.PdfReadError, ValueError):
        # Told of a table of objects that is not there, pypdf makes one by scanning the file, as viewers do.
        return pypdf.PdfReader(io.BytesIO(body + b"\nstartxref\n1\n%%EOF\n"))


def _pages(reader: pypdf.PdfReader) -> tuple[list[str], list[int]]:
    deadline = time.monotonic() + _SECONDS
    texts: list[str] = []
    unread: list[int] = []
    size, has_fields = 0, False
    for number, page in enumerate(reader.pages, 1):
        if time.monotonic() > deadline or size > MAX_CHARS:
            return [*texts, CUT_MARK], unread
        text, is_whole = _text_of(page)
        entries = "\n".join(dict.fromkeys(_entries(page)))
        texts += [text, entries and f"Filled in on page {number}:\n{entries}"]
        unread += [] if is_whole else [number]
        size, has_fields = size + len(text) + len(entries), has_fields or bool(entries)
    if not has_fields and (entries := "\n".join(_xfa_entries(reader))):
        texts.append(f"Filled in:\n{entries}")
    return texts, unread


def _text_of(page: pypdf.PageObject) -> tuple[str, bool]:
    """Its text, and whether that is all that it says. A blank page says nothing."""
    areas, margins = [], []

    def note_text(text: str, matrix: Any, text_matrix: Any, font: Any, size: Any) -> None:
        y = text_matrix[4] * matrix[1] + text_matrix[5] * matrix[3] + matrix[5]
        if min(abs(y - page.mediabox.bottom), abs(page.mediabox.top - y)) < _MARGIN * page.mediabox.height:
            margins.append(text)

    def note_picture(operator: bytes, operands: Any, matrix: Any, text_matrix: Any) -> None:
        if operator in _IMAGES:
            areas.append(abs(matrix[0] * matrix[3] - matrix[1] * matrix[2]))
        elif operator in _FILLS:
            areas.append(0)

    try:
        text = page.extract_text(visitor_operand_before=note_picture, visitor_text=note_text).strip()
        is_covered = bool(areas) and sum(areas) > abs(page.mediabox.width * page.mediabox.height) / 2
    except Exception:  # on a damaged page, pypdf raises almost anything
        return "", False
    has_body = len(text) - sum(map(len, margins)) >= _STAMP_CHARS
    return text, has_body or not (is_covered if text else areas)


def _entries(page: pypdf.PageObject) -> Iterator[str]:
    """Form fields, and text that was typed over the page or put in a note. None of it is in the page's text."""
    annotations = page.annotations
    for reference in annotations if isinstance(annotations, list) else ():
        with contextlib.suppress(Exception):  # one damaged field costs only itself
            note = reference.get_object()
            if note["/Subtype"] == "/Widget":
                if value := _field_value(note.get_inherited("/V"), note):
                    yield f"{_label(note)}: {value}"
            elif note["/Subtype"] not in ("/Link", "/Popup") and note["/Contents"].strip():
                yield f"Note: {_field_value(note['/Contents'], note)}"


def _label(field: Any) -> str:
    """With its whole name, since the rows of a table share the last part of it, and often the description."""
    description = str(field.get_inherited("/TU", ""))
    names: list[str] = []
    while field and len(names) < _MAX_FIELD_DEPTH:
        names.append(str(field.get_object().get("/T", "")))
        field = field.get_object().get("/Parent")
    name = ".".join(filter(None, reversed(names)))
    return f"{one_line(description, 200)} ({one_line(name, 200)})" if description else one_line(name, 200)


def _field_value(value: Any, field: Any) -> str:
    kind, options = (
        field.get_inherited("/FT"),
        [each.get_object() for each in field.get_inherited("/Opt", ())],
    )
    if kind == "/Sig":
        return "signed" if isinstance(value, dict) else ""
    if isinstance(value, list):
        return ", ".join(_field_value(each.get_object(), field) for each in value)
    if isinstance(value, pypdf.generic.StreamObject):
        value = pypdf.generic.create_string_object(value.get_data())
    text = "\n".join(value.splitlines()).strip() if isinstance(value, str) else ""
    # The value can be a code for what the user chose: a button's number, or the first of a pair.
    if kind == "/Btn" and text:
        chosen = {f"/{number}": each for number, each in enumerate(options)}.get(text, text.removeprefix("/"))
        return "not ticked" if text == "/Off" else f"ticked ({chosen})"
    return next((str(each[-1]) for each in options if isinstance(each, list) and each[:1] == [text]), text)


def _xfa_entries(reader: pypdf.PdfReader) -> Iterator[str]:
    """Some forms keep their values only as XML."""
    with contextlib.suppress(Exception):  # most have none
        parser = etree.XMLParser(resolve_entities=False)
        for element in etree.fromstring((reader.xfa or {})["datasets"], parser).iter("{*}*"):
            if value := (element.text or "").strip():
                yield f"{etree.QName(element).localname}: {value}"


def _ranges(numbers: list[int]) -> str:
    """As in "pages 2-4, 7"."""
    runs = [[n for _, n in run] for _, run in itertools.groupby(enumerate(numbers), lambda at: at[1] - at[0])]
    spans = ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
    return spans and one_line(f"page{'s' * (len(numbers) > 1)} {spans}", 200)
