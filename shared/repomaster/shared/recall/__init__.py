"""Choosing, within a budget, the part of a conversation that a question needs."""

from repomaster.shared.recall.library import Recall, optimize_execution

__all__ = ["Recall", "optimize_execution"]
