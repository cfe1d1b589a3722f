"""The tools that act on the user's machine: commands, file edits and clones."""

from repomaster.cmd.workspace.outcome import Outcome
from repomaster.cmd.workspace.workspace import Workspace

__all__ = ["Outcome", "Workspace"]
