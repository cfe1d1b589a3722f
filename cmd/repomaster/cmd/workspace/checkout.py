"""A git URL becomes a folder: one clone in the cache, and a working copy of it for each task."""

import contextlib
import fcntl
import os
import re
import shlex
import shutil
import time
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from repomaster.cmd import process
from repomaster.cmd.workspace.boundary import is_git_folder
from repomaster.cmd.workspace.sandbox import environment
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.hidden import working_copies
from repomaster.shared.paths import Paths, make_private, short_hash
from repomaster.shared.report import Reporter

_HOST = r"(?:\w[\w.-]*|\[[0-9a-fA-F:.]+\])"
_REMOTE = re.compile(
    rf"(?:https?://(?:[^/\s]*@)?|(?:ssh|git)://(?:\w[^/\s@]*@)?){_HOST}(?::\d+)?/\S+"
    rf"|(?:\w[\w.-]*@{_HOST}|\w[\w-]*(?:\.[\w-]+)+):(?![-:]|//)\S+"  # scp style
)
_MAX_URL = 2_000
_FRESH_SECONDS = 3600
_CLONE_SECONDS = 1800
_COMPARE_SECONDS = 5  # a question waits for it
_PROGRESS = re.compile(rb"\((\d+)/(\d+)\)")
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file",
    "GIT_HTTP_LOW_SPEED_LIMIT": "1",
    "GIT_HTTP_LOW_SPEED_TIME": "60",
    "GIT_LFS_SKIP_SMUDGE": "1",  # the cached clone has no large files to hand on
    "LC_ALL": "C",
}


def is_remote(text: str) -> bool:
    return len(text) <= _MAX_URL and text.isprintable() and bool(_REMOTE.fullmatch(text))


def is_url(text: str) -> bool:
    """Whether this names something to clone, as opposed to a folder to work in."""
    if os.path.isdir(text):
        return is_git_folder(text)
    return is_remote(text) or text.startswith("file://")


def redact(url: str) -> str:
    """The URL without its credentials. Over HTTP a user name is often a token; over SSH it is needed."""
    url = re.sub(r"(?i)^(https?://)[^/]*@", r"\1", url)
    return re.sub(r"^([\w+]+://[^/:@]*):[^/]*@", r"\1@", url)


def checkout(url: str, paths: Paths, task: str, reporter: Reporter) -> str:
    """The working copy of a repository for a task. Asking again gives the same folder, edits and all."""
    if not is_url(url):
        shown = re.sub(r"(?<=://).*@", "", url[:_MAX_URL])[:200]
        raise UsageError(f"{shown!r} is not a git URL. Give an https, ssh or file URL, or a folder.")
    if not shutil.which("git"):
        raise RepoMasterError("git is not installed. Install it, or give the path of a folder.")
    if os.path.isdir(url):
        url = os.path.realpath(url)
    identity = redact(url).rstrip("/").removesuffix(".git").rstrip("/")
    name = re.sub(r"[^\w.-]", "_", re.split("[/:]", identity)[-1], flags=re.ASCII).lstrip(".-")[:60]
    clone = f"{paths.cache}/clones/{name}-{short_hash(identity)}.git"
    copy = f"{working_copies(paths)}/{name}-{short_hash(f'{identity} {task}')}"
    try:
        if not os.path.isdir(copy):
            with _locked(clone, reporter):
                if not os.path.isdir(copy):
                    _update(url, clone, reporter)
                    with _staged(copy) as staging:
                        _git(url, reporter, "clone", "--origin=origin", "--", clone, staging)
                        _git(url, reporter, "-C", staging, "remote", "set-url", "origin", redact(url))
    except OSError as error:
        raise RepoMasterError(f"Cannot store a copy of {redact(url)}: {error}.") from error
    if _is_behind(copy, url):
        update = shlex.join(["git", "-C", copy, "pull"])
        reporter.notice(f"The working copy is behind {redact(url)}. To update it: {update}")
    return os.path.realpath(copy)


def _is_behind(copy: str, url: str) -> bool:
    """Whether the origin's branch has a commit that the copy lacks. An origin out of reach has none."""

    def git(*arguments: str) -> process.Finished:
        line = ["git", f"--git-dir={copy}/.git", *arguments]
        env = _git_environment(url, os.environ) | {"GIT_NO_LAZY_FETCH": "1"}
        return process.run(process.Program(line, env), _COMPARE_SECONDS)

    branch = git("symbolic-ref", "--quiet", "HEAD").output
    listed = git("ls-remote", "--", redact(url), "HEAD", branch or "HEAD").output
    tips = {name: commit for commit, name in re.findall(r"(?m)^([0-9a-f]{40,})\t(\S+)$", listed)}
    tip = tips.get(branch) or tips.get("HEAD")
    return tip is not None and git("merge-base", "--is-ancestor", tip, "HEAD").status not in (0, None)


def _update(url: str, clone: str, reporter: Reporter) -> None:
    if not os.path.isdir(clone):
        reporter.notice(f"Cloning {redact(url)}")
        with _staged(clone) as staging:
            _git(url, reporter, "clone", "--bare", "--no-local", "--progress", "--", redact(url), staging)
    elif not is_remote(url) or os.stat(clone).st_mtime < time.time() - _FRESH_SECONDS:
        try:
            branches = "+refs/heads/*:refs/heads/*"
            _git(url, reporter, f"--git-dir={clone}", "fetch", "--progress", "--", redact(url), branches)
        except RepoMasterError:
            reporter.notice(f"Cannot update {redact(url)}; using the cached clone.")
        else:
            os.utime(clone)


@contextlib.contextmanager
def _locked(clone: str, reporter: Reporter) -> Iterator[None]:
    make_private(os.path.dirname(clone))
    with open(os.open(f"{clone}.lock", os.O_CREAT | os.O_WRONLY, 0o600), "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            reporter.progress("Waiting for another clone of this repository")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def _staged(target: str) -> Iterator[str]:
    """A folder that takes its name only once it is whole."""
    staging = f"{target}.partial"
    shutil.rmtree(staging, ignore_errors=True)
    make_private(staging)
    try:
        yield staging
        os.rename(staging, target)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _git(url: str, reporter: Reporter, *arguments: str) -> None:
    shown = redact(url)

    def watch(chunk: bytes) -> None:
        for done, total in _PROGRESS.findall(chunk)[-1:]:
            reporter.progress(f"Cloning {shown}", int(done), int(total))

    program = process.Program(["git", *arguments], _git_environment(url, os.environ))
    finished = process.run(program, _CLONE_SECONDS, watch)
    status, output = finished.status, finished.output
    if status == 0:
        return
    lines = [line for line in output.split("\n") if line.strip() and not line.startswith("Cloning into")]
    last = next((i for i, line in enumerate(lines) if line.startswith("fatal:")), len(lines) - 1)
    reason = " ".join(lines[max(last - 1, 0) : last + 1]).replace("fatal: ", "")
    if url != shown:
        for secret in url.partition("://")[2].partition("/")[0].rpartition("@")[0].split(":"):
            reason = reason.replace(secret, "***").replace(unquote(secret), "***") if secret else reason
    reason = "it took over 30 minutes" if status is None else reason[:300].rstrip(".")
    raise RepoMasterError(f"Cannot clone {shown}: {reason}. Check that `git clone` works without a prompt.")


def _git_environment(url: str, env: Mapping[str, str]) -> dict[str, str]:
    result = environment.with_logins(env)
    if url != redact(url):
        # Given this way, the credentials are not written into the clone's configuration.
        result |= environment.git_settings({f"url.{url}.insteadOf": redact(url)})
    return result | _NO_PROMPTS
