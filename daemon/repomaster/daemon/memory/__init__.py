"""One memory of all of a user's conversations. See docs/memory.md.

The catalog follows the files, the index follows the catalog, and `Memory.recall` reads both.
"""

from repomaster.daemon.memory.audience import Audience, Session
from repomaster.daemon.memory.catalog import Catalog
from repomaster.daemon.memory.context import Context
from repomaster.daemon.memory.files import Snapshot
from repomaster.daemon.memory.indexer import Indexer
from repomaster.daemon.memory.recall import Budget, Memory, Question, Recalled

__all__ = [
    "Audience",
    "Budget",
    "Catalog",
    "Context",
    "Indexer",
    "Memory",
    "Question",
    "Recalled",
    "Session",
    "Snapshot",
]
