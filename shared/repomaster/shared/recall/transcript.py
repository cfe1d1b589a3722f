"""Messages written out for a model to read: in order, with their speakers and dates."""

from collections.abc import Mapping

from repomaster.shared.messages import Message, fields_of

_UNDATED = "undated"


def label(message: Message) -> str:
    speaker = "User" if message["role"] == "user" else "Assistant"
    if "undone" in message:
        return f"{speaker} (later undone by the user): "
    return f"{speaker}: " if message.get("status", "complete") == "complete" else f"{speaker} (unfinished): "


def date_line(message: Message) -> str:
    """With the message's `where`, if it is from another conversation."""
    where = f" in {fields_of(message)['where']}" if "where" in message else ""
    return f"[{message.get('time', '')[:10] or _UNDATED}{where}]"


def transcript(numbered: Mapping[int, Message]) -> str:
    """A date is given when it changes, and a blank line stands where messages are left out."""
    lines: list[str] = []
    date = f"[{_UNDATED}]"
    for number, message in sorted(numbered.items()):
        previous, date = date, date_line(message)
        if date != previous:
            lines.append(date)
        elif lines and number - 1 not in numbered:
            lines.append("")
        lines.append(label(message) + message["content"])
    return "\n".join(lines)
