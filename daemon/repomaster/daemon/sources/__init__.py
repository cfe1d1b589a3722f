"""Follows other assistants' transcripts and copies them into conversations. See docs/sources.md."""

from repomaster.daemon.sources.copier import Copier
from repomaster.daemon.sources.follower import Sources
from repomaster.daemon.sources.format2 import EarlierCopies
from repomaster.daemon.sources.registry import Source

__all__ = ["Copier", "EarlierCopies", "Source", "Sources"]
