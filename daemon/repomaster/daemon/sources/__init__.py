"""Follows other assistants' transcripts and copies them into conversations. See docs/sources.md."""

from repomaster.daemon.sources.follower import Sources
from repomaster.daemon.sources.registry import Source

__all__ = ["Source", "Sources"]
