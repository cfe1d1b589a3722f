"""Downloads from the Hugging Face Hub. They run in a child, which takes the client's network settings."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from repomaster.daemon.child import Child, ChildEnded
from repomaster.daemon.models.protocol import ModelError
from repomaster.shared.network import proxy_for
from repomaster.shared.report import Reporter

REPO = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


class DownloadError(ModelError):
    """Names the cause; the caller knows the alternatives."""


def folder_of(repo: str, cache_dir: str | Path) -> Path:
    if not REPO.fullmatch(repo):
        raise DownloadError(f"{repo!r} is not a Hugging Face repository; write it as owner/name.")
    return Path(cache_dir).absolute() / repo.replace("/", "--")


async def download(
    repo: str, files: Sequence[str], cache_dir: str | Path, network: Mapping[str, str], reporter: Reporter
) -> Path:
    """The folder under `cache_dir` that holds the files. Once they are there, this needs no network."""
    folder = folder_of(repo, cache_dir)
    if not all((folder / name).is_file() for name in files):
        await run_job("repomaster.daemon.models.downloads.worker", repo, files, folder, network, reporter)
    return folder


async def run_job(
    module: str, repo: str, files: Sequence[str], folder: Path, network: Mapping[str, str], reporter: Reporter
) -> None:
    """Run a worker, or join the one that is already at it. A caller that leaves does not stop it."""
    key = (module, folder, tuple(files))
    job = _jobs.get(key)
    if job is None or job.task.done():
        order = {"repo": repo, "files": list(files), "folder": str(folder)}
        job = _jobs[key] = _Job(module, order, _environment(network, folder.parent))
    job.watchers.append(reporter)
    try:
        if job.progress:
            reporter.progress(*job.progress)
        failure = await asyncio.shield(job.task)
    finally:
        job.watchers.remove(reporter)
    if failure:
        raise DownloadError(f"Cannot get {repo}: {failure}.")


def progress_in(folder: Path) -> tuple[str, int, int] | None:
    """The last report of a worker that is filling the folder."""
    running = (job for (_, target, _), job in _jobs.items() if target == folder and not job.task.done())
    return next((job.progress for job in running), None)


class _Job:
    def __init__(self, module: str, order: object, env: Mapping[str, str]) -> None:
        self.watchers: list[Reporter] = []
        self.progress: tuple[str, int, int] | None = None
        self.task = asyncio.create_task(self._run(module, order, env))

    async def _run(self, module: str, order: object, env: Mapping[str, str]) -> str:
        """Why it failed, or nothing. An exception would go unread when every caller has left."""
        worker, failure = Child(module, env), ""
        try:
            await worker.send(order)
            while True:
                report = await worker.receive(str | tuple[str, int, int])
                if isinstance(report, str):
                    failure = report
                    continue
                self.progress = report
                for watcher in self.watchers:
                    watcher.progress(*report)
        except ChildEnded as end:
            if end.status and not failure:
                return f"the worker stopped ({end}); see `repomaster daemon logs`"
            return failure
        finally:
            await worker.stop()


_jobs: dict[tuple[str, Path, tuple[str, ...]], _Job] = {}


def _environment(network: Mapping[str, str], cache_dir: Path) -> dict[str, str]:
    env = {"HF_HOME": str(cache_dir / ".huggingface")}
    env |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_VERBOSITY": "error"}
    env |= {name: value for name, value in network.items() if not name.lower().endswith("_proxy")}
    if bundle := network.get("REQUESTS_CA_BUNDLE") or network.get("CURL_CA_BUNDLE"):
        env.setdefault("SSL_CERT_FILE", bundle)
    # Resolved here because the hub's client fails on a spelling such as socks://, even where it is exempt.
    if proxy := proxy_for(network.get("HF_ENDPOINT") or "https://huggingface.co", network):
        env["ALL_PROXY"] = proxy
    return env
