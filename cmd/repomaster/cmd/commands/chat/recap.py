"""What a chat says of the session that it goes on with."""

from repomaster.cmd.render import count
from repomaster.cmd.render.safety import visible
from repomaster.cmd.render.spans import paint, wrap
from repomaster.shared.messages import clip, to_the_minute
from repomaster.shared.protocol.sessions import Recap
from repomaster.shared.tokens import describe_usage, describe_window

_STATES = {
    "unfinished": "The last turn is unfinished; /resume goes on with it.",
    "running": "A turn of this session is running elsewhere; a message waits for it, and /new does not.",
}


def recap_lines(recap: Recap, width: int) -> list[str]:
    when = f", {to_the_minute(recap['time'])}" if recap["time"] else ""
    lines = [f"Session {recap['session']}: {count(recap['messages'], 'message')}{when}; /new starts another."]
    to_do = [line for line in recap["plan"].splitlines() if "[x]" not in line.lower()]
    for label, text in (("You", recap["request"]), ("Answer", recap["answer"]), ("To do", " ".join(to_do))):
        lines += [clip(f"  {label}: {visible(' '.join(text.split()))}", max(width - 4, 20))] if text else []
    lines += filter(None, [_STATES.get(recap["state"])])
    return [paint(row) for line in lines for row in wrap([(visible(line), "")], width)]


def usage_line(recap: Recap) -> str:
    return f"This session: {describe_usage(recap['usage'])}; {describe_window(recap['window'])}"
