"""Works out, at the first command in a checkout, which known project it belongs to."""

import contextlib
import json
import os
import re
import subprocess

from repomaster.shared.disk import locked, remove, replacing
from repomaster.shared.marks import PROJECT, marks_of
from repomaster.shared.naming import derived_name
from repomaster.shared.paths import Paths, make_private, short_hash
from repomaster.shared.projects import (
    INODE_STAMP,
    Checkout,
    creation_stamp,
    first_line,
    git_folder,
    read_record,
    record_file,
)

_GIT_SECONDS = 2  # a history too long to walk in this time is known by its origin alone
_FIRST_COMMIT = "commit-"
_ORIGIN = re.compile(r'^\s*\[remote "origin"\][^[]*?^\s*url\s*=\s*"?(.+?)"?\s*$', re.MULTILINE)
_URL = re.compile(r"(?:[\w+]+://)?(?:[^/]*@)?([^/:]+)(?::\d+/|:/?|/)(.+)")
_MAX_CONFIG_BYTES = 2**20


def register(paths: Paths, root: str, stamp: str) -> Checkout:
    """Without a data folder to write to, the result is the same but has to be worked out each time."""
    keys = [*_first_commit(root), *_location_keys(root)]
    known = [_with_current_keys(checkout) for checkout in _records(paths)]
    with contextlib.suppress(OSError):
        make_private(paths.projects)
        with locked(paths.projects):
            seen = {checkout[:2] for checkout in known}
            known += (checkout for checkout in _records(paths) if checkout[:2] not in seen)
            checkout = _identify(root, stamp, keys, known)
            with replacing(record_file(paths, root, stamp)) as file:
                file.write(json.dumps(checkout._asdict()).encode())
            if os.path.exists(paths.marks):  # which may say that the project is private
                mark_projects(paths)
            for earlier in known:
                if earlier.conversation == checkout.conversation and earlier[:2] != checkout[:2]:
                    remove(record_file(paths, earlier.root, earlier.stamp))
            return checkout
    return _identify(root, stamp, keys, known)


def mark_projects(paths: Paths) -> None:
    """Before the history leaves this machine: another may know the same repository by another id."""
    marks = marks_of(paths)
    for checkout in map(_with_current_keys, _records(paths)):
        known = marks.in_force(PROJECT)
        if not all(
            any(mark.about == checkout.project for mark in known.get(key, ())) for key in checkout.keys
        ):
            marks.add(PROJECT, checkout.keys, checkout.project)


def _identify(root: str, stamp: str, keys: list[str], known: list[Checkout]) -> Checkout:
    related = [checkout for key in keys for checkout in known if key in checkout.keys]
    moved = [c for c in known if stamp and c.stamp == stamp and (c.root == root or not _is_in_place(c))]
    if stamp.startswith(INODE_STAMP):  # a new folder can get the inode of a deleted one
        moved = [checkout for checkout in moved if checkout in related or not _has_commit(checkout)]
    cloned_again = [checkout for checkout in related if checkout.root == root]
    title = os.path.basename(root)
    if earlier := next(iter(moved + cloned_again), None):
        # Both keep the keys of where they were: a clone may name the old path as its origin.
        return earlier._replace(root=root, stamp=stamp, keys=list(dict.fromkeys(keys + earlier.keys)))
    name = derived_name(title, root)  # as in format 1, where the path alone decided
    if any(checkout.conversation == name for checkout in known):
        name = derived_name(title, f"{root} {stamp}")
    # Named after its origin, since the folder can have another name on each machine.
    common = _common_folder(root)
    origin = (_origin_url(common) or common).rstrip("/").removesuffix(".git").rstrip("/")
    project = related[0].project if related else derived_name(re.split("[/:]", origin)[-1], keys[0])
    return Checkout(root, stamp, project, name, keys)


def _records(paths: Paths) -> list[Checkout]:
    try:
        names = sorted(name for name in os.listdir(paths.projects) if name.endswith(".json"))
    except OSError:
        return []
    return list(filter(None, (read_record(f"{paths.projects}/{name}") for name in names)))


def _is_in_place(checkout: Checkout) -> bool:
    return os.path.exists(f"{checkout.root}/.git") and creation_stamp(checkout.root) == checkout.stamp


def _has_commit(checkout: Checkout) -> bool:
    return any(key.startswith(_FIRST_COMMIT) for key in checkout.keys)


def _with_current_keys(checkout: Checkout) -> Checkout:
    """Since it was recorded, it may have gained its first commit or its origin."""
    if not _is_in_place(checkout):
        return checkout
    gained = [
        *([] if _has_commit(checkout) else _first_commit(checkout.root)),
        *_location_keys(checkout.root),
    ]
    return checkout._replace(keys=list(dict.fromkeys(checkout.keys + gained)))


def _common_folder(root: str) -> str:
    folder = git_folder(root)
    return os.path.realpath(os.path.join(folder, first_line(f"{folder}/commondir")))


def _location_keys(root: str) -> list[str]:
    """Its origin and its own place. Hashed, as a URL can hold a password."""
    common = _common_folder(root)
    places = [_origin(root, common), _local_place(common)]
    return [short_hash(place) for place in places if place]


def _local_place(repository: str) -> str:
    folder = os.path.realpath(repository).removesuffix("/.git")
    return f"{folder} {creation_stamp(folder)}"


def _origin(root: str, common: str) -> str:
    """The same for the ssh and https addresses of one repository."""
    url = _origin_url(common)
    if ":" in url.partition("/")[0] and (parts := _URL.fullmatch(url)):
        return f"{parts[1]}/{parts[2].rstrip('/').removesuffix('.git')}".lower()
    return url and _local_place(os.path.join(root, url))


def _origin_url(common: str) -> str:
    if not os.path.isfile(config := f"{common}/config"):
        return ""
    try:
        with open(config, "rb") as file:
            found = _ORIGIN.search(os.fsdecode(file.read(_MAX_CONFIG_BYTES)))
    except OSError:
        return ""
    return found[1].removeprefix("file://") if found else ""


def _first_commit(root: str) -> list[str]:
    common = _common_folder(root)
    # Without HEAD, git would go on to a repository further up. A shallow clone lacks the first commit.
    if not os.path.isfile(f"{common}/HEAD") or os.path.exists(f"{common}/shallow"):
        return []
    try:
        result = subprocess.run(
            ["git", "-C", root, "rev-list", "--first-parent", "--max-parents=0", "HEAD", "--"],
            env={"PATH": os.environ.get("PATH", os.defpath), "GIT_ALLOW_PROTOCOL": ""},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_GIT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return []
    return [_FIRST_COMMIT + commit for commit in result.stdout.split()[:1]]
