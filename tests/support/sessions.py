"""Made-up sessions, stored as the product stores them."""

import itertools
from datetime import datetime, timedelta

from repomaster.shared.ids import derived_id

# What a terminal would obey: a title, the clipboard, a cleared screen, and prompt-toolkit's own way past its filter.
ESCAPES = "\x1b]0;TITLED\x07\x1b]52;c;Y2xpcA==\x07\x9b2J\x01\x1b[41m\x02\u202e\ud800"


def obeys_stored_text(raw):
    return any(each in raw for each in (b"\x1b]", "\x9b".encode(), b"\x1b[41m", b"\x07", "\u202e".encode()))


def session(id, *texts, hours_ago=1, **fields):
    """Alternating turns, a minute apart. A dict in place of a text has the fields of that message."""
    end = datetime.now().astimezone() - timedelta(hours=hours_ago)
    return [
        {
            "role": role,
            "id": derived_id(id, str(place)),
            "session": id,
            "time": (end - timedelta(minutes=len(texts) - place)).isoformat(timespec="seconds"),
            **fields,
            **({"content": text} if isinstance(text, str) else text),
        }
        for place, (role, text) in enumerate(zip(itertools.cycle(("user", "assistant")), texts))
    ]


def seed_copy(app, source, id, *texts, **fields):
    """Returns the name of its conversation."""
    name = f"@{source}-ledger-{derived_id(id)[:8]}"
    app.seed(session(id, *texts, source=source, **fields), name)
    return name
