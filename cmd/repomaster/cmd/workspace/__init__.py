"""The tools that act on the user's machine: commands, file edits and clones."""

from repomaster.cmd.workspace.sandbox import docker

__all__ = ["docker"]
