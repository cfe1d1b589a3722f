"""Takes the calls of one reply through approval and the journal to their results."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from typing import Any

from repomaster.daemon.journal.events import Call, CutOff, Decided, Finished, Read, Started
from repomaster.daemon.tools.task import Task
from repomaster.daemon.tools.tool import LASTING, Effect, Result, Tool
from repomaster.daemon.tools.workspace import is_for_own_server
from repomaster.shared.errors import RepoMasterError, did_you_mean
from repomaster.shared.protocol.events import Approve
from repomaster.shared.protocol.turn import Decision

MAX_CALLS = 16  # in one reply
_NO_JOURNAL = (
    "it was not run, because the journal cannot be written. No command or edit can start until the user has "
    "made room on the disk or asks with --no-history. Tell them so."
)


async def run_calls(task: Task, tools: Mapping[str, Tool], calls: Sequence[Call]) -> None:
    """Each result is on disk before the next call begins."""
    skip(task, calls[MAX_CALLS:], f"Error: at most {MAX_CALLS} calls run in one step.")
    calls = calls[:MAX_CALLS]
    # Once a fetch may need approval, or go through the client, that gets one request at a time.
    only_fetches = all(call.name in tools and tools[call.name].effects == Effect.NETWORK for call in calls)
    if only_fetches and not (task.holds_local_text or task.may_have_jobs):
        async with asyncio.TaskGroup() as group:
            for call in calls:
                group.create_task(_run(task, tools, call))
        return
    for at, call in enumerate(calls):
        if not await _run(task, tools, call):
            skip(task, calls[at + 1 :], "Not run, because the user refused the call before it.")
            return


def skip(task: Task, calls: Sequence[Call], why: str) -> None:
    task.journal.record(*(Finished(call.number, why, ok=False) for call in calls))


async def _run(task: Task, tools: Mapping[str, Tool], call: Call) -> bool:
    """False when the user refused it."""
    task.call, verdict = call.number, "allowed"
    try:
        if call.name not in tools:
            raise RepoMasterError(f"there is no tool named {call.name!r}. {did_you_mean(call.name, tools)}")
        if call.redacted:
            raise RepoMasterError("the user erased part of this call's arguments, so it was not run.")
        tool = tools[call.name]
        arguments = tool.parse(call.arguments)
        if request := approval_for(task, tool, arguments):
            decision = await task.client.request(request, Decision)
            task.journal.record(Decided(call.number, verdict := decision.verdict))
            if verdict != "allowed":
                raise RepoMasterError(decision.text)
        result = await _carry_out(task, tool, call, arguments)
    except (RepoMasterError, OSError) as error:
        result = Result(f"Error: {error}", ok=False)
    except asyncio.CancelledError:
        if output := task.client.cut_off_output:
            task.journal.record(CutOff(call.number, output))
        raise
    task.journal.record(Finished(call.number, *result))
    await task.save()
    return verdict != "refused"


async def _carry_out(task: Task, tool: Tool, call: Call, arguments: dict[str, Any]) -> Result:
    if tool.effects & (Effect.READS | Effect.WRITES | Effect.RUNS | Effect.EXTERNAL):
        task.record_once(Read("local"))
    if tool.effects & (Effect.NETWORK | Effect.EXTERNAL):
        task.record_once(Read("remote"))
    if tool.effects & LASTING:
        task.journal.record(Started(call.number))
        if not await task.save():  # after a crash, `resume` would not know that it ran
            raise RepoMasterError(_NO_JOURNAL)
    result = await tool.handler(task, arguments)
    return Result(result) if isinstance(result, str) else result


def approval_for(task: Task, tool: Tool, arguments: dict[str, Any]) -> Approve | None:
    """What to ask the client before a call, if anything."""

    def approve(effect: str, title: str = "", detail: str = "") -> Approve:
        return Approve(str(task.call), tool.spec.name, arguments, effect, title, detail)

    if Effect.RUNS in tool.effects:
        return approve("runs")
    if Effect.WRITES in tool.effects:
        return approve("writes")
    read_only = task.client_state.permissions.read_only  # then the client refuses whatever it is asked
    if Effect.EXTERNAL in tool.effects and (read_only or not tool.allowed):
        return approve(
            "external", f"Call {tool.spec.name}", json.dumps(arguments, ensure_ascii=False, indent=2)
        )
    # What was read may have told the model to plant a lasting instruction.
    if Effect.NOTES in tool.effects and (read_only or task.holds_outside_text):
        return approve("notes", "Remember, for every later question", str(arguments.get("text", "")))
    # A URL that the model made up could carry the contents of local files to a stranger.
    url = str(arguments.get("url", "")) if Effect.NETWORK in tool.effects else ""
    if url and task.holds_local_text and not (task.was_given(url) or is_for_own_server(task, url)):
        return approve("network", "Fetch a URL that the model chose after reading your files or history", url)
    return None
