"""A conversation's pickle file: the only truth about it."""

from repomaster.shared.store.file import Store, set_aside_files
from repomaster.shared.store.opcodes import decode

__all__ = ["Store", "decode", "set_aside_files"]
