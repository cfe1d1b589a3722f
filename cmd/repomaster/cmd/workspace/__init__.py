"""The tools that act on the user's machine: commands, file edits and clones."""
