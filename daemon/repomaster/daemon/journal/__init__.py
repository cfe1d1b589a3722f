"""Every step of a turn, as events in a file of its own beside the conversation's."""

from repomaster.daemon.journal.journal import Journal
from repomaster.daemon.journal.journals import Journals

__all__ = ["Journal", "Journals"]
