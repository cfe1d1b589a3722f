"""Looks for a text in every file that the product keeps."""

import subprocess

from support.environment import clean_environment, need


def holding(app, text):
    """The files, relative to its home, whose name or bytes have the text in any letter case."""
    wanted = text.lower().encode()
    return sorted(
        str(path.relative_to(app.home))
        for path in app.home.rglob("*")
        if wanted in bytes(path.relative_to(app.home)).lower() or wanted in _contents(path).lower()
    )


def _contents(path):
    if (path / "objects").is_dir():  # a git directory compresses what it holds
        command = [need("git"), f"--git-dir={path}", "cat-file", "--batch-all-objects", "--batch"]
        return subprocess.run(command, env=clean_environment(path), capture_output=True, check=True).stdout
    try:
        return path.read_bytes() if path.is_file() else b""
    except FileNotFoundError:  # a draft of the running daemon's
        return b""
