"""Histories that come from other tools, and ours on their way out."""

from repomaster.shared.transfer.collector import Imported, Thread
from repomaster.shared.transfer.documents import MAX_IMPORT_BYTES
from repomaster.shared.transfer.exporters import EXPORT_FORMATS, export
from repomaster.shared.transfer.reader import read

__all__ = ["EXPORT_FORMATS", "MAX_IMPORT_BYTES", "Imported", "Thread", "export", "read"]
