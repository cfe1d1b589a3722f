"""The child process that holds one repository's index and answers the daemon's requests about it."""

import os
from collections.abc import Callable
from typing import Any

from repomaster.daemon import child
from repomaster.daemon.repository.index.updating import CodeIndex
from repomaster.daemon.repository.search.snapshot import IndexSnapshot
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.messages import well_formed
from repomaster.shared.paths import Paths


class Host:
    def __init__(self, root: str, paths: Paths, progress: Callable[[int, int], None]) -> None:
        self._root, self._progress = root, progress
        self._index = CodeIndex(root, paths)
        self._snapshot: IndexSnapshot | None = None

    def answer(self, method: str, *arguments: Any) -> Any:
        """`method` is "refresh", or a method of `IndexSnapshot`."""
        if method == "refresh" or self._snapshot is None:
            corpus = self._index.refresh(self._progress)
            if self._snapshot is None or self._snapshot.corpus is not corpus:
                self._snapshot = IndexSnapshot(self._root, corpus)
        return None if method == "refresh" else getattr(self._snapshot, method)(*arguments)


def _serve() -> None:
    root, *folders = map(os.fsdecode, child.read_job(list[bytes]))
    host = Host(root, Paths(*folders), lambda done, total: child.report({"progress": (done, total)}))
    while True:
        try:
            child.report({"result": host.answer(*child.read_job())})
        except RepoMasterError as error:
            child.report({"error": well_formed(str(error))})


if __name__ == "__main__":
    _serve()
