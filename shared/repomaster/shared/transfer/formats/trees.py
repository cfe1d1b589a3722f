"""Chats that are trees: each edit or regeneration starts a branch."""

from collections.abc import Callable

from repomaster.shared.transfer.collector import Collector
from repomaster.shared.transfer.faults import Fault, Record, quote
from repomaster.shared.transfer.times import epoch_seconds


def shown_branch(
    nodes: dict[str, Record],
    last: object,
    parent_key: str,
    created: Callable[[Record], object],
    into: Collector,
) -> dict[str, Record]:
    """The nodes that the user last saw, oldest first. Where `last` names none, the newest branch."""
    key = last
    if nodes and not (isinstance(key, str) and key in nodes):
        parents = {str(node.get(parent_key)) for node in nodes.values()}
        leaves = [name for name in nodes if name not in parents] or list(nodes)
        key = max(reversed(leaves), key=lambda name: epoch_seconds(created(nodes[name])) or 0)
        if last or len(leaves) > 1:
            into.warn("it does not say which branch was kept, so the newest was taken")
    branch: dict[str, Record] = {}
    while key and nodes:
        if not isinstance(key, str) or key not in nodes:
            into.warn(f"node {quote(key)} is missing, and with it what came before")
            break
        if key in branch:
            raise Fault(f"node {quote(key)} is its own ancestor")
        branch[key] = nodes[key]
        key = nodes[key].get(parent_key)
    return dict(reversed(branch.items()))
