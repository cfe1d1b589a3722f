"""What a model can be offered, and how its calls are approved, journalled and run."""

from repomaster.daemon.tools.task import Task
from repomaster.daemon.tools.tool import Effect, Result, Tool, tool

__all__ = ["Effect", "Result", "Task", "Tool", "tool"]
