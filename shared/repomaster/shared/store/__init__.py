"""A conversation's pickle file: the only truth about it."""

from repomaster.shared.store.file import Store, set_aside_files
from repomaster.shared.store.opcodes import decode
from repomaster.shared.store.reading import read_messages

__all__ = ["Store", "decode", "read_messages", "set_aside_files"]
