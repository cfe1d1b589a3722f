"""The tool with which the model keeps a note."""

import asyncio

from repomaster.daemon.tools.task import Task
from repomaster.daemon.tools.tool import Effect, tool
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.notes import add_note, check_note
from repomaster.shared.projects import project_label


@tool(Effect.NOTES)
async def remember(task: Task, text: str, project: bool = False) -> str:
    """Keep one short, lasting fact or preference that the user told you. It goes with every later question,
    or with `project` only with this project's. Never a secret."""
    if not task.keeps_history:
        raise RepoMasterError("this question is asked without history, so no note can be kept.")
    text, project_id = check_note(text), task.question.get("project", "") if project else ""
    if project and not project_id:
        raise RepoMasterError(
            "the work folder is in no git repository, so there is no project to keep it for."
        )
    scope = project_label(project_id) if project else "every question"
    if not await asyncio.to_thread(add_note, task.paths, text, project_id):
        return "That was noted already."
    task.client.notice(f"Noted, for {scope}: {text}")
    return f"Noted, for {scope}. The user can take it back with `repomaster memory remove`."
