"""ConversationManager: a conversation's messages, on disk if asked, and the context for its next question."""

import functools
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from repomaster.shared.errors import UsageError
from repomaster.shared.messages import (
    CLEARED,
    OVERVIEW_MESSAGES,
    ROLES,
    Message,
    check_mode,
    clip,
    overview,
    speaker,
    with_history,
)
from repomaster.shared.naming import file_name
from repomaster.shared.paths import make_private
from repomaster.shared.store import Store
from repomaster.shared.store_format import stated_format

if TYPE_CHECKING:
    from repomaster.shared.recall import Recall


class ConversationManager:
    """Simple conversation manager for CLI interactions"""

    def __init__(
        self,
        user_id: str,
        mode: str,
        persistent: bool = False,
        *,
        data_dir: str | os.PathLike[str] | None = None,
        history_chars: int = 8000,
    ) -> None:
        check_mode(mode)
        if not isinstance(history_chars, int) or history_chars < 0:
            raise UsageError(f"history_chars must be a whole number, 0 or more, not {history_chars!r}.")
        self.user_id = user_id
        self.mode = mode
        self.persistent = persistent
        self.data_dir = Path("data/cli_conversations" if data_dir is None else data_dir).expanduser()
        self.history_chars = history_chars
        self.messages: list[Message] = []
        self._lock = threading.RLock()
        self._recall: Recall | None = None
        self._question = ""
        self._opened: tuple[tuple[object, ...], Store] | None = None
        _managers[id(self)] = self
        self._load_conversation()

    def add_message(self, role: str, content: str) -> None:
        """Add a message; an empty one is ignored. When persistent, it is on disk once this returns."""
        if role not in ROLES:
            raise UsageError(f"Unknown role {role!r}; a message is from 'user' or 'assistant'.")
        if not isinstance(content, str):
            raise TypeError(f"A message's content must be a string, not {type(content).__name__}.")
        if content := content.strip():
            self._extend([{"role": role, "content": content}])

    def get_optimized_prompt(self, current_input: str) -> str:
        """The input, preceded by the recent turns and the older passages that bear on it."""
        with self._lock:
            self._refresh()
            if len(self.messages) <= 1:
                return current_input
            try:
                self._question = current_input
                history = self._optimize_dialogue() or self._simple_history_summary()[: self.history_chars]
            except Exception as error:  # as specified: the question goes out, whatever went wrong
                self._warn(f"Failed to add the conversation history: {error}")
                return current_input
            return with_history(history, current_input) if history else current_input

    def clear_conversation(self) -> None:
        """Remove every message, on disk too when persistent."""
        with self._lock:
            if self.persistent:
                self._guarded("save", lambda: self._store.rewrite(self.messages, lambda _: []))
            self.messages.clear()
            self._recall = None
        _print(CLEARED, sys.stdout)

    def show_history(self) -> None:
        """Print how many messages there are, and the start of the last six."""
        with self._lock:
            self._refresh()
            _print(overview(self.messages[-OVERVIEW_MESSAGES:], len(self.messages)), sys.stdout)

    def _optimize_dialogue(self) -> str | None:
        """The history that the current question needs, or None when that fails."""
        try:
            from repomaster.shared.recall import Recall

            self._recall = self._recall or Recall()
            return self._recall.history(self.messages, self._question, self.history_chars)
        except ImportError:  # a Python built without SQLite
            return self._simple_history_summary()
        except Exception as error:  # as specified: the caller falls back
            self._recall = None
            self._warn(f"Failed to optimize the conversation history: {error}")
            return None

    def _simple_history_summary(self) -> str:
        return "\n".join(
            f"{speaker(message)}: {clip(message['content'], 200)}" for message in self.messages[-4:]
        )

    def _load_conversation(self) -> None:
        """Replace the messages by those on disk."""
        if not self.persistent:
            return
        with self._lock:
            self._opened = None
            self.messages = []
            self._guarded("load", lambda: make_private(self._store.path.parent))
            self._refresh()

    def _save_conversation(self) -> None:
        """Write every message, so that any edit made to `messages` is kept."""
        if self.persistent:
            with self._lock:
                self._guarded("save", lambda: self._store.save(self.messages, whole=True))

    def _extend(self, messages: Iterable[Message]) -> None:
        with self._lock:
            self.messages.extend(messages)
            if self.persistent:
                self._guarded("save", lambda: self._store.save(self.messages))

    def _refresh(self) -> None:
        if self.persistent and not self._store.is_current():
            self._guarded("load", lambda: self._store.refresh(self.messages))

    @property
    def _store(self) -> Store:
        # The attributes are public, and the file follows them. A later chdir does not move it.
        identity = (self.data_dir, self.user_id, self.mode)
        if self._opened is None or self._opened[0] != identity:
            path = Path(self.data_dir).absolute() / file_name(self.user_id, self.mode)
            self._opened = identity, Store(path, functools.partial(_warn_through, weakref.ref(self)))
        return self._opened[1]

    def _recover_from_fork(self) -> None:
        """A child has only the thread that forked, so a lock that another one held is never released."""
        if self._lock.acquire(blocking=False):
            self._lock.release()
            return
        self._lock, self._recall = threading.RLock(), None
        if self.persistent:
            self._store.abandon_write(self.messages)

    def _guarded(self, verb: str, action: Callable[[], None]) -> None:
        try:
            if verb == "save":
                stated_format(os.fspath(self._store.path.parents[1]))
            action()
        except OSError as error:
            self._warn(f"Failed to {verb} conversation history: {error}")

    def _warn(self, text: str) -> None:
        _print(f"⚠️  Warning: {text}", sys.stderr)


def _warn_through(manager: "weakref.ref[ConversationManager]", text: str) -> None:
    """A store that held its manager would keep both in memory until the next full collection."""
    if alive := manager():
        alive._warn(text)


def _recover_all_from_fork() -> None:
    for manager in list(_managers.values()):
        manager._recover_from_fork()


_managers: weakref.WeakValueDictionary[int, ConversationManager] = weakref.WeakValueDictionary()
os.register_at_fork(after_in_child=_recover_all_from_fork)


def _print(text: str, stream: TextIO) -> None:
    """Neither a lone surrogate nor a narrow locale may turn printing into an error."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding), file=stream)
