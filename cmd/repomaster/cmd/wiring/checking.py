"""What `doctor` says of an assistant."""

import shutil

from repomaster.cmd.wiring.assistants import Assistant
from repomaster.cmd.wiring.changes import Created, registered_programs, turned_off_by, would_change
from repomaster.cmd.wiring.launcher import this_installation
from repomaster.cmd.wiring.parts import ServerEntry
from repomaster.shared.errors import RepoMasterError


def describe(kind: str, assistant: Assistant, created: Created, is_followed: bool) -> str:
    """Raises if it was set up and no longer works. A server that the user added by hand is not our business."""
    command = f"`repomaster setup {kind}`"
    was_set_up = any(created.within(part.file) for part in assistant.parts)
    try:
        programs = [(part, registered_programs(part)) for part in assistant.parts]
    except RepoMasterError as error:
        if was_set_up:
            raise
        return f"{assistant.name}: {error}"
    if not was_set_up and not any(found for part, found in programs if not isinstance(part, ServerEntry)):
        return f"{assistant.name} is not set up; {command} gives it this memory"
    for part, found in programs:
        if gone := [program for program in found if not shutil.which(program)]:
            problem = f"names {gone[0]}, which is gone, for our {part.name}"
        elif would_change(part, this_installation()):
            problem = (
                f"has our {part.name} of another installation or version"
                if found
                else f"lacks our {part.name}"
            )
        else:
            continue
        raise RepoMasterError(f"{assistant.name}: {part.file} {problem}; run {command}.")
    if switch := next(filter(None, map(turned_off_by, assistant.parts)), ""):
        raise RepoMasterError(f"{assistant.name}: {switch} turns every hook off, and so ours.")
    following = "its transcripts are followed" if is_followed else "its transcripts are not followed"
    return f"{assistant.name} has the {' and the '.join(part.name for part in assistant.parts)}; {following}"
