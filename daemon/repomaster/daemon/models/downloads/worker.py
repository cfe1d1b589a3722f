"""The child process behind `hub.download`. It reports (label, done, total), or a failure as text."""

import contextlib
import fcntl
import re
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import httpx2
from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_download, hf_hub_url
from huggingface_hub.utils.tqdm import tqdm

from repomaster.daemon.child import read_job, report
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.paths import make_private

_REPORT_SECONDS = 0.2


def fetch(repo: str, files: Sequence[str], folder: Path) -> None:
    """Each file appears whole or not at all."""
    for leftover in folder.rglob("*.incomplete"):  # of a worker that was killed; nothing resumes it
        leftover.unlink()
    for name in files:
        if not (folder / name).is_file():
            # With no network this fails at once, where the download would first retry for half a minute.
            get_hf_file_metadata(hf_hub_url(repo, name), timeout=constants.HF_HUB_ETAG_TIMEOUT)
            hf_hub_download(
                repo, name, local_dir=folder, tqdm_class=progress_bar(f"Downloading {repo} ({name})")
            )


def progress_bar(label: str) -> type[tqdm]:
    class Progress(tqdm):
        """Xet counts bytes received and bytes written, on two bars unless one has `update_transfer`."""

        def __init__(self, *, total: int | None = None, initial: int = 0, **_: Any) -> None:
            super().__init__(total=total, disable=True)  # type: ignore[no-untyped-call]
            self.n = self._received = self._done = initial
            self._reported_at = 0.0

        def update(self, n: float | None = 1) -> None:
            self.n += int(n or 0)
            self._report()

        def update_transfer(self, n: float | None = 1) -> None:
            self._received += int(n or 0)
            self._report()

        def set_transfer_postfix_str(self, *_: Any, **__: Any) -> None:
            pass

        def _report(self) -> None:
            total = int(self.total or 0)
            self._done = max(self._done, self.n, min(self._received, total - 1))
            if time.monotonic() - self._reported_at > _REPORT_SECONDS or self.n == total:
                self._reported_at = time.monotonic()
                report((label, self._done, total))

    return Progress


@contextlib.contextmanager
def working_in(folder: Path, repo: str) -> Iterator[None]:
    """Hold the folder against other daemons, and turn a failure into a report."""
    report((f"Looking up {repo}", 0, 0))
    try:
        make_private(folder)
        with open(folder / ".lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    except (
        OSError,
        ValueError,
        RepoMasterError,
        httpx2.HTTPError,
        errors.XetDownloadError,
    ) as error:
        report(" ".join(re.sub(r"(?<=://)[^/@\s]*@", "", _cause(error)).split()).rstrip(".")[:300])
        sys.exit(1)


def _cause(error: BaseException) -> str:
    hub = constants.ENDPOINT
    match error:
        case errors.LocalEntryNotFoundError(__cause__=BaseException() as inner):
            return _cause(inner)
        case errors.OfflineModeIsEnabled():
            return "HF_HUB_OFFLINE is set"
        case errors.GatedRepoError():
            return f"it is gated; accept its terms at {hub} and set HF_TOKEN"
        case errors.RepositoryNotFoundError():
            return f"{hub} has no such repository (a private one needs HF_TOKEN)"
        case errors.RemoteEntryNotFoundError():
            return f"it has no file {error.response.url.path.partition('/resolve/main/')[2]}"
        case errors.HfHubHTTPError():
            return f"{hub} answered HTTP {error.response.status_code}"
        case httpx2.HTTPError():
            return f"cannot reach {hub} ({error or type(error).__name__}); check the network and HTTPS_PROXY"
        case OSError(strerror=str(reason)):
            return f"{reason} ({error.filename or 'in the cache folder'})"
    return str(error)


def main() -> None:
    job = read_job()
    folder = Path(job["folder"])
    with working_in(folder, job["repo"]):
        fetch(job["repo"], job["files"], folder)


if __name__ == "__main__":
    main()
