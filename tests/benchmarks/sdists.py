"""Source distributions for the repository benchmark, from the index that pip is configured with."""

import io
import tarfile
import tempfile
from pathlib import Path


def unpacked(requirement, folder):
    """The sources of `name==version` under `folder`, fetched on first use."""
    name, version = requirement.split("==")
    target = Path(folder) / f"{name}-{version}"
    if not target.is_dir():
        target.parent.mkdir(parents=True, exist_ok=True)
        archive = io.BytesIO(_download(name, version))
        with tempfile.TemporaryDirectory(dir=folder) as scratch, tarfile.open(fileobj=archive) as tar:
            tar.extractall(scratch, filter="data")
            (top,) = Path(scratch).iterdir()
            top.rename(target)
    return target


def _download(name, version):
    # `pip download` would run each package's setup.py to read its metadata, so use pip's finder alone.
    from pip._internal.commands import create_command
    from pip._vendor.packaging.specifiers import SpecifierSet

    command = create_command("download")
    with command.main_context():
        options, _ = command.parse_args(["--no-binary", ":all:"])
        session = command.get_default_session(options)
        finder = command._build_package_finder(options, session, ignore_requires_python=True)
        found = finder.find_best_candidate(name, SpecifierSet(f"=={version}")).best_candidate
        if found is None:
            raise SystemExit(f"The package index has no source distribution of {name} {version}.")
        response = session.get(found.link.url_without_fragment, headers={"Accept-Encoding": "identity"})
        response.raise_for_status()
        return response.content
