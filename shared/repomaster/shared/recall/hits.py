"""Search results written out for a model, with all that `read_conversation` needs."""

from collections.abc import Iterable

from repomaster.shared.messages import to_the_minute
from repomaster.shared.protocol.memory import Author, Hit


def format_hits(hits: Iterable[Hit]) -> str:
    return "\n\n".join(f"{_heading(hit)}\n{hit['text']}" for hit in hits)


def within(hits: Iterable[Hit], chars: int) -> list[Hit]:
    """The best that `format_hits` can write in so many characters."""
    kept = []
    for hit in hits:
        if (length := len(format_hits([hit])) + 2) <= chars:
            kept.append(hit)
            chars -= length
    return kept


def format_authors(authors: Iterable[Author]) -> str:
    return "\n\n".join(
        f'[session "{each["title"]}", {_when(each["time"])}, id {each["id"]}]\n'
        f"User: {each['request']}\nAssistant: {each['text']}"
        for each in authors
    )


def _when(time: str | None) -> str:
    return to_the_minute(time or "undated")


def _heading(hit: Hit) -> str:
    if not hit["session"]:
        return f"[note {hit['number']}]"
    when = _when(hit["time"])
    place = f'conversation "{hit["conversation"]}", mode {hit["mode"]}, message {hit["number"]}'
    return f'[{place}, {when}, id {hit["id"]}, in session "{hit["title"]}"]'
