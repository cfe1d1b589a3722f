"""`@path` in a message attaches that file or folder."""

import os
from collections.abc import Collection

from repomaster.cmd.attachments.parts import Part
from repomaster.cmd.attachments.reader import AttachmentReader
from repomaster.shared.errors import UsageError
from repomaster.shared.hidden import HiddenPaths
from repomaster.shared.mentions import mentioned_files
from repomaster.shared.naming import current_folder
from repomaster.shared.paths import Paths


def mentioned_parts(
    text: str, attached: Collection[str], reader: AttachmentReader, paths: Paths
) -> list[Part]:
    """The message may be a paste that names a file by chance. So a secret is left out, and nothing fails it."""
    folder, parts = current_folder(), []
    seen = {os.path.realpath(source) for source in attached}
    for name, path in mentioned_files(text, folder).items():
        if (real := os.path.realpath(path)) in seen or not (os.path.isfile(real) or os.path.isdir(real)):
            continue
        seen.add(real)
        try:
            if HiddenPaths(paths, [folder]).skips(real):
                raise UsageError("It may hold secrets; /file sends it all the same.")
            parts.append(reader.attach(os.path.expanduser(name)))
            reader.reporter.notice(f"Attached {name}")
        except UsageError as error:
            reader.reporter.notice(f"@{name} is not attached. {error}")
    return parts
