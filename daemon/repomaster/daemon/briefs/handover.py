"""Where one session's work stands, for whoever goes on with it."""

import os
from collections.abc import Iterator, Sequence

from repomaster.daemon.briefs.quotations import Line
from repomaster.daemon.briefs.sections import EarlierSession, heading, passage_line, quoted
from repomaster.shared.messages import Message, clip
from repomaster.shared.naming import project_root
from repomaster.shared.textfile import read_start
from repomaster.shared.work import edits_of, has_conclusion, line_hash, said_during, steps_of

# How many characters of room there must be for each line of the kind.
_CHARS_A_REMARK, _CHARS_A_FILE, _CHARS_A_COMMAND = 400, 600, 800
_PATH_CHARS, _COMMAND_CHARS = 100, 200
_READ_CHARS = 2_000_000
_CLOCK_SLACK_SECONDS = 2
_OUTCOMES = {
    "ok": "succeeded",
    "failed": "failed",
    "refused": "not approved",
    "unknown": "outcome unknown",
}


def handover(earlier: EarlierSession, root: str, chars: int) -> list[Line]:
    """It looks at the files under `root`, or else in the session's own folder, so run it in a thread."""
    own = earlier.session.cwd or next((each["folder"] for each in earlier.messages if "folder" in each), "")
    root = root or (os.path.isdir(own) and (project_root(own) or own)) or ""
    requests = earlier.requests
    lines = [heading(earlier), *(quoted("Goal:", request, 4) for request in requests[:1])]
    lines += [passage_line(earlier.passage, earlier.zone, 1)] if earlier.passage else []
    lines += _under(
        "The user then said, in this order:", _remarks(list(_said(earlier)), chars // _CHARS_A_REMARK)
    )
    lines += _under("Files changed:", _files(earlier, root, chars // _CHARS_A_FILE))
    lines += _undone(earlier.messages)
    lines += _under("Last commands:", _commands(earlier.messages, chars // _CHARS_A_COMMAND))
    return [*lines, *_open(earlier)]


def _under(title: str, lines: Iterator[Line]) -> list[Line]:
    found = list(lines)
    return [Line(title), *found] if found else []


def _said(earlier: EarlierSession) -> Iterator[Message]:
    """After the first request."""
    later = {each["id"] for each in earlier.requests[1:]}
    for message in earlier.messages:
        if message["id"] in later:
            yield message
        for text in said_during(message):
            yield {"role": "user", "content": text, "during": "yes", "id": ""}


def _remarks(said: Sequence[Message], most: int) -> Iterator[Line]:
    """Answers and refusals are decisions, so they stay first. A "yes" or "go on" says least."""

    def worth(at: int) -> tuple[bool, bool, int]:
        return "during" in said[at] or at == len(said) - 1, len(said[at]["content"].split()) > 3, at

    for at in sorted(sorted(range(len(said)), key=worth)[-most:]):
        yield quoted("- during a turn:" if "during" in said[at] else "-", said[at], 1.5)
    if len(said) > most:
        yield Line(f"- ({len(said) - most} more are left out)")


def _files(earlier: EarlierSession, root: str, most: int) -> Iterator[Line]:
    last_edits: dict[str, list[str]] = {}
    for message in reversed(earlier.messages):
        for path, hashes in edits_of(message).items():
            last_edits.setdefault(path, hashes)
    for path, hashes in list(last_edits.items())[:most]:
        state = _state(os.path.join(root, path), earlier.session.moment, hashes) if root else "not looked at"
        yield Line(f"- {clip(path, _PATH_CHARS)}: {state}")
    if rest := list(last_edits)[most:]:
        yield Line(f"- and {len(rest)} more:", ", ".join(rest))


def _undone(messages: Sequence[Message]) -> Iterator[Line]:
    """A reply still says that it did the work."""
    undone: set[str] = set()
    for message in messages:
        undone.update(step.path for step in steps_of(message) if step.outcome == "undone")
        undone = undone.union(message.get("undone", "").splitlines()).difference(edits_of(message))
    if undone:
        yield Line("The user took back the last changes to:", ", ".join(sorted(undone)))


def _state(path: str, ended: float, added: Sequence[str]) -> str:
    try:
        is_later = os.stat(path).st_mtime > ended + _CLOCK_SLACK_SECONDS
    except (OSError, ValueError):
        return "missing now"
    # Another checkout's file, or one that was restored, can be older and still lack the edit.
    present = set(map(line_hash, read_start(path, _READ_CHARS, lambda _: None).split("\n")))
    kept = len(present.intersection(added))
    if not is_later and (kept or not added):
        return "unchanged since"
    return "changed since" + f"; {kept} of the {len(added)} lines last added are there" * bool(added)


def _commands(messages: Sequence[Message], most: int) -> Iterator[Line]:
    steps = [step for message in messages for step in steps_of(message) if step.command]
    for step in steps[-most:]:
        yield Line(f"- {_OUTCOMES[step.outcome]}:", clip(step.command, _COMMAND_CHARS))
        if step.errors and step.outcome != "ok":
            yield Line("  its errors:", "\n".join(step.errors))


def _open(earlier: EarlierSession) -> Iterator[Line]:
    if not earlier.messages:  # it was erased just now
        return
    last = earlier.messages[-1]
    if reply := earlier.last_reply:
        yield quoted("Last reply, with whatever it left open:", reply, 6)
    if last["role"] == "user" and "command" not in last:
        yield Line("Still open: the user's last message has no reply.")
    elif "status" in last or "wordless" in last or not has_conclusion(last):
        yield Line("Still open: the last turn stopped before it was finished.")
