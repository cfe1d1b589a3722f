"""What confines a command: bubblewrap or Docker, and the files, network and variables that it gets."""

from repomaster.cmd.workspace.sandbox.bubblewrap import describe, problem

__all__ = ["describe", "problem"]
