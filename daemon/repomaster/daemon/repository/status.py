"""Which files of a repository differ from its last commit, at a cost that a plain question can bear."""

import asyncio
import contextlib
import os
import re
from collections.abc import Mapping

from repomaster.daemon.background import BackgroundTasks
from repomaster.shared.projects import git_folder

_SMALL_INDEX_BYTES = 100_000  # about a thousand files
_WAIT_SECONDS = 0.5  # for a small repository, which normally takes a hundredth of that
_GIT_SECONDS = 10
_MAX_BYTES = 64_000
_KEPT_ROOTS = 64
_STATUS = (
    "status",
    "--porcelain",
    "-z",
    "--no-renames",
    "--ignore-submodules=all",
    "--untracked-files=normal",
)
# Git may then neither write its index nor fetch.
_ENVIRONMENT = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "LC_ALL": "C"}

Changes = list[tuple[str, str]]  # git's two letters, and the path from the root


class GitStatuses:
    """A question waits only for a small repository. A large or slow one gives what was last found."""

    def __init__(self) -> None:
        self._running = BackgroundTasks()
        self._latest: dict[str, Changes | None] = {}
        self._slow: set[str] = set()

    def refresh(self, root: str) -> None:
        self._running.start(root, self._refresh(root))

    def may_lag(self, root: str) -> bool:
        try:
            return root in self._slow or os.path.getsize(f"{git_folder(root)}/index") > _SMALL_INDEX_BYTES
        except OSError:  # nothing has been added yet
            return False

    async def changes(self, root: str) -> Changes | None:
        """None when they are not known."""
        if not self.may_lag(root):
            await self._running.wait(root, _WAIT_SECONDS)
            if root in self._running:
                self._slow.add(root)
        return self._latest.get(root)

    async def close(self) -> None:
        await self._running.cancel()

    async def _refresh(self, root: str) -> None:
        clock, found = asyncio.get_running_loop().time, None
        began = clock()
        with contextlib.suppress(OSError):  # which a timeout is too
            async with asyncio.timeout(_GIT_SECONDS):
                found = await _read_changes(root)
        if clock() - began < _WAIT_SECONDS:
            self._slow.discard(root)
        self._latest[root] = found
        if len(self._latest) > _KEPT_ROOTS:
            del self._latest[next(iter(self._latest))]


async def _read_changes(root: str) -> Changes | None:
    """No sandbox confines this, so it turns off the programs that git's settings name for a status."""
    status, listed = await _git(root, {}, "config", "--null", "--name-only", "--get-regexp", r"^filter\.")
    if status not in (0, 1):  # 1 when there is none
        return None
    settings = {"core.fsmonitor": "", "core.hooksPath": os.devnull}
    for name in re.findall(r"([^\0]*)\.\w+\0", listed):
        settings |= {f"{name}.clean": "", f"{name}.process": "", f"{name}.required": "false"}
    status, listed = await _git(root, settings, *_STATUS)
    return None if status else [(entry[:2].strip(), entry[3:]) for entry in listed.split("\0")[:-1]]


async def _git(root: str, settings: Mapping[str, str], *arguments: str) -> tuple[int | None, str]:
    """The exit status, or None when the output was cut."""
    env = {name: os.environ[name] for name in ("PATH", "HOME", "XDG_CONFIG_HOME") if name in os.environ}
    env |= _ENVIRONMENT | {"GIT_CONFIG_COUNT": str(len(settings))}
    for index, (key, value) in enumerate(settings.items()):
        env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    pipe, nothing = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    git = await asyncio.create_subprocess_exec(
        "git", "-C", root, *arguments, env=env, stdin=nothing, stdout=pipe, stderr=nothing
    )
    assert git.stdout
    try:
        return None, os.fsdecode(await git.stdout.readexactly(_MAX_BYTES))
    except asyncio.IncompleteReadError as end:
        return await git.wait(), os.fsdecode(end.partial)
    finally:
        if git.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                git.kill()
            await git.communicate()
