"""What a model can be offered. A tool is an async function of the Task and the model's arguments."""

from repomaster.daemon.tools.task import Task
from repomaster.daemon.tools.tool import Tool

__all__ = ["Task", "Tool"]
