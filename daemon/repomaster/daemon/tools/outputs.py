"""The tool that brings back what a prompt had no room for."""

from repomaster.daemon.journal import progress
from repomaster.daemon.tools.task import Task
from repomaster.daemon.tools.tool import Effect, Result, tool
from repomaster.shared.errors import RepoMasterError

_CHARS = 12_000


@tool(Effect.NONE)
async def read_output(task: Task, step: str, start: int = 0, find: str = "") -> Result:
    """Read the whole output of an earlier step without running it again: from the character `start`, or
    from where the text `find` next occurs."""
    found = (
        (output, progress.results(journal).get(number))
        for journal in map(task.readable, reversed(task.all_journals))
        for number, output in progress.outputs(journal).items()
        if progress.reference(journal, number) == step.strip()
    )
    output, result = next(found, (None, None))
    if output is None:
        raise RepoMasterError(f"no step {step!r} has output. A trimmed output names its step.")
    start = max(start, 0)
    if find:
        if (at := output.find(find, start)) < 0:
            return Result("That text is not in the output.", quotes=())
        start = max(output.rfind("\n", 0, at) + 1, at - _CHARS // 10)
    stop = start + _CHARS
    rest = f"\n[The output has {len(output):,} characters. Continue with start={stop}.]"
    return Result(
        output[start:stop] + (rest if stop < len(output) else ""), quotes=(result and result.quotes) or ()
    )
