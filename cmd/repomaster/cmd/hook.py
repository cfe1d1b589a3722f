"""`repomaster hook KIND`. It stands before every prompt of another assistant, so it does without Click."""

import contextlib
import json
import os
import signal
import sys
import time
from typing import Any, NoReturn

from repomaster.shared.paths import Paths, locate, make_private, private_file, short_hash

KINDS = ("claude-code", "codex", "gemini", "opencode")
_PATIENCE_SECONDS = 4.7  # five with Python's own start
_PROMPT_EVENTS = ("UserPromptSubmit", "BeforeAgent")
_PROMPT_CHARS = 50_000  # of a longer one, the start and the end are searched for
_NOT_TYPED = "<task-notification>"  # Claude Code runs the hook for these too
_KEPT_SECONDS = 60 * 86400


class _BadInput(Exception):
    """Its message is ours, so it may go into the log."""


def run(arguments: list[str]) -> int:
    """Always 0: another status would block the prompt or put an error before the user."""
    signal.signal(signal.SIGALRM, _give_up)
    signal.setitimer(signal.ITIMER_REAL, _PATIENCE_SECONDS)
    try:
        with open(os.devnull, "w") as nowhere, contextlib.redirect_stderr(nowhere):
            _respond(arguments)
    except (Exception, KeyboardInterrupt) as error:
        _log(
            str(error) if isinstance(error, _BadInput) else f"{type(error).__name__}; try `repomaster brief`"
        )
    signal.setitimer(signal.ITIMER_REAL, 0)
    return 0


def _respond(arguments: list[str]) -> None:
    if len(arguments) != 1 or arguments[0] not in KINDS:
        raise _BadInput(f"its one argument must be one of {', '.join(KINDS)}")
    given, paths = _read_input(), locate()
    event, source, prompt = given["hook_event_name"], given["source"], given["prompt"]
    if event not in (*_PROMPT_EVENTS, "SessionStart", "PreCompress"):
        raise _BadInput("it does not know this event")
    told = _Told(paths, arguments[0], given["session_id"])
    if event == "PreCompress" or source == "clear":
        told.forget()
    if event == "PreCompress" or prompt.lstrip().startswith(_NOT_TYPED):
        return

    from repomaster.cmd import client
    from repomaster.shared.config import settings_without_model
    from repomaster.shared.identity import current_user_id
    from repomaster.shared.protocol.brief import HookBrief, Occasion, WarmUp
    from repomaster.shared.report import Silent

    settings = settings_without_model(paths)
    if event == "SessionStart" and source != "compact":
        client.request(paths, WarmUp(settings), Silent())
        return
    occasion: Occasion = "first prompt" if told.ids is None else "later prompt"
    if event == "SessionStart":
        occasion = "compaction"
    if len(prompt) > _PROMPT_CHARS:
        prompt = f"{prompt[: _PROMPT_CHARS // 2]}\n{prompt[-_PROMPT_CHARS // 2 :]}"
    folder, ids = os.path.abspath(given["cwd"]), tuple(told.ids or ())
    request = HookBrief(current_user_id(), folder, settings, given["session_id"], occasion, prompt, ids)
    brief = client.request(paths, request, Silent())
    signal.setitimer(signal.ITIMER_REAL, 0)  # half an answer would be worse than a late one
    if occasion != "later prompt" or brief["told"]:
        told.save([*(() if occasion == "compaction" else ids), *brief["told"]])
    if brief["text"]:
        context = {"hookEventName": event, "additionalContext": brief["text"]}
        print(json.dumps({"hookSpecificOutput": context, "systemMessage": _summary(brief)}), flush=True)


def _read_input() -> dict[str, str]:
    try:
        given = json.loads(sys.stdin.buffer.read().decode("utf-8-sig", "replace"))
    except ValueError:
        raise _BadInput("stdin is not JSON") from None
    if not isinstance(given, dict):
        raise _BadInput("stdin is not a JSON object")
    fields = {
        name: given.get(name) or "" for name in ("hook_event_name", "session_id", "cwd", "source", "prompt")
    }
    if not fields["session_id"] or not all(isinstance(value, str) for value in fields.values()):
        raise _BadInput("stdin has no session_id, or a field that is not text")
    return fields


def _summary(brief: dict[str, Any]) -> str:
    counts = {"earlier session": len(brief["sessions"]), "note": brief["notes"]}
    added = (f"{number} {noun}{'s' * (number > 1)}" for noun, number in counts.items() if number)
    return f"repomaster added {' and '.join(added)}"


class _Told:
    """The ids of what one session has been told; None before its first prompt."""

    def __init__(self, paths: Paths, kind: str, session: str) -> None:
        self._folder = f"{paths.cache}/hooks"
        self._file = f"{self._folder}/{kind}-{short_hash(session)}"
        self.ids: list[str] | None = None
        with contextlib.suppress(OSError), open(self._file, encoding="utf-8", errors="replace") as file:
            self.ids = file.read().splitlines()

    def forget(self) -> None:
        if self.ids is not None:
            os.unlink(self._file)
            self.ids = None

    def save(self, ids: list[str]) -> None:
        """Before it is said: where nothing can be saved, silence is better than a brief at every prompt."""
        make_private(self._folder)
        with open(self._file, "w", encoding="utf-8", opener=private_file) as file:
            file.writelines(f"{each}\n" for each in ids)
        if self.ids is None and os.urandom(1)[0] < 8:  # now and then, as it looks at every file
            self._sweep()

    def _sweep(self) -> None:
        with contextlib.suppress(OSError):
            for entry in os.scandir(self._folder):
                if entry.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    os.unlink(entry.path)


def _give_up(number: int, frame: object) -> NoReturn:
    _log("it gave up waiting")
    os._exit(0)


def _log(cause: str) -> None:
    with contextlib.suppress(OSError):
        make_private((paths := locate()).cache)
        with open(paths.log_file, "a", opener=private_file) as log:
            log.write(f"{time.strftime('%F %T')},000 [{os.getpid()}] WARNING A hook said nothing: {cause}\n")
