"""Search results written out for a model, with all that `read_conversation` needs."""

from collections.abc import Iterable

from repomaster.shared.protocol.memory import Hit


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


def _heading(hit: Hit) -> str:
    when = (hit["time"] or "undated")[:16].replace("T", " ")
    place = f'conversation "{hit["conversation"]}", mode {hit["mode"]}, message {hit["number"]}'
    return f'[{place}, {when}, id {hit["id"]}, in session "{hit["title"]}"]'
