"""Moved to `downloads.hub`."""

from repomaster.daemon.models.downloads.hub import download, folder_of

__all__ = ["download", "folder_of"]
