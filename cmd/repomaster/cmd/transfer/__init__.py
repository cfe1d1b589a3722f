"""Histories that come from other tools, and ours on their way out."""

from repomaster.cmd.transfer.collector import Imported, Thread
from repomaster.cmd.transfer.exporters import EXPORT_FORMATS, export
from repomaster.cmd.transfer.reader import read
from repomaster.cmd.transfer.source import MAX_IMPORT_BYTES

__all__ = ["EXPORT_FORMATS", "MAX_IMPORT_BYTES", "Imported", "Thread", "export", "read"]
