"""The model's plan: the user sees it, and it stays in the prompt when the steps around it are gone."""

from repomaster.daemon.journal.events import Planned
from repomaster.daemon.tools.task import Task
from repomaster.daemon.tools.tool import Effect, tool
from repomaster.shared.errors import RepoMasterError

_MAX_CHARS = 3000


@tool(Effect.NONE)
async def update_plan(task: Task, plan: str) -> str:
    """For work of many steps: write the whole plan, an item a line, marked `[x]` done, `[>]` under way or
    `[ ]` to do. Update it as you go. The user sees it, and you keep it when old steps are trimmed."""
    lines = [line.rstrip() for line in plan.splitlines() if line.strip()]
    if len(plan) > _MAX_CHARS:
        raise RepoMasterError(f"a plan has at most {_MAX_CHARS} characters; shorten it.")
    task.journal.record(Planned(task.call, "\n".join(lines)))
    task.client.notice("\n  ".join(["Plan:", *(lines or ["(none)"])]))
    return "Noted."
