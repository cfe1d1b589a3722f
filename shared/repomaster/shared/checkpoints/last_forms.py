"""Which of the files that a turn wrote may be all that is left of something.

`mv .env settings.conf` and `gzip big.log` take away a file that has no copy. Removing what they made would
finish it off. The same goes for a file that has a copy but cannot be put back, as when its name is in use.

Old content that stays lost holds these in place:

- the file that it was moved or copied to, if that can be told by its inode or hash
- otherwise, if it was deleted or emptied, every file that is big enough to hold it
- otherwise it was overwritten, as logs and builds are: files of its size, and binary ones, which archives are
"""

import stat
from collections.abc import Container, Mapping, Sequence

from repomaster.shared.checkpoints.snapshot import Change
from repomaster.shared.checkpoints.states import FOLDER, LATER, PACKAGES, identity

_SMALLEST_ARCHIVE_BYTES = 16


def last_forms(
    steps: Mapping[str, Change],
    binaries: Container[str],
    left: Sequence[Change],
    left_later: Sequence[Change],
) -> dict[str, str]:
    """The paths of the `steps` that must not be taken, each with the path whose old content it may hold.

    `left` are the turn's changes that stay, and `left_later` those that others made afterwards.
    """
    restored = {step.before.content for step in steps.values() if step.before and step.before.is_copied}
    written = {path: step.after for path, step in steps.items() if step.after and not step.after.is_folder}
    moved = {identity(step.after) for step in steps.values() if step.after}
    staying = {identity(change.after) for change in (*left, *left_later) if change.after}
    twins: dict[object, list[str]] = {}
    for path, state in written.items():
        for key in (identity(state), state.content, state.size):
            twins.setdefault(key, []).append(path)

    found: dict[str, str] = {}
    for changes, is_own in ((left, True), (left_later, False)):
        emptied: dict[str, int] = {}  # by path, how small a file can be that holds it
        overwritten = ""
        for change in changes:
            old = change.before
            if not old or old.content == FOLDER or old.content in restored or not (old.size or old.is_folder):
                continue
            if old.content == PACKAGES and identity(old) not in moved:  # they can be installed again
                continue
            if exact := twins.get(old.content if old.is_copied else identity(old)):
                found |= dict.fromkeys(exact, change.path)
            elif not (stat.S_ISREG(old.mode) or old.is_folder) or (
                identity(old) in staying and not old.is_folder
            ):
                continue
            elif _is_emptied(change):
                emptied[change.path] = 0 if old.is_folder else min(old.size, _SMALLEST_ARCHIVE_BYTES)
            else:
                overwritten = change.path
                found |= dict.fromkeys(() if old.is_copied else twins.get(old.size, ()), change.path)

        smallest = min(emptied, key=emptied.__getitem__, default="")
        for path, state in written.items():
            # The model may have rewritten a file under a new name before it deleted the old one.
            if state.content in restored or (steps[path].by_edit and (steps[path].before or not is_own)):
                continue
            if smallest and state.size >= emptied[smallest]:
                found.setdefault(path, smallest)
            elif overwritten and path in binaries:
                found.setdefault(path, overwritten)
    return found


def _is_emptied(change: Change) -> bool:
    old, new = change.before, change.after
    assert old
    if change.doubt not in ("", LATER):  # editors and servers make and delete files all the time
        return False
    return new is None or stat.S_IFMT(new.mode) != stat.S_IFMT(old.mode) or new.size < old.size / 2
