"""One loop, and four modes that differ in prompt, tools and limits."""

from repomaster.daemon.agents.loop import Agent
from repomaster.daemon.agents.prompting import Recollect

__all__ = ["Agent", "Recollect"]
