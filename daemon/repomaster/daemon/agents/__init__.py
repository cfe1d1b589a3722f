"""One loop, and four modes that differ in prompt, tools and limits."""

from repomaster.daemon.agents.loop import Agent

__all__ = ["Agent"]
