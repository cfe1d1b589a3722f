"""Search results written out for a model, with all that `read_conversation` needs."""

from collections.abc import Iterable

from repomaster.shared.protocol.memory import Hit


def format_hits(hits: Iterable[Hit]) -> str:
    return "\n\n".join(f"{_heading(hit)}\n{hit['text']}" for hit in hits)


def _heading(hit: Hit) -> str:
    when = (hit["time"] or "undated")[:16].replace("T", " ")
    return f'[conversation "{hit["conversation"]}", mode {hit["mode"]}, message {hit["number"]}, {when}]'
