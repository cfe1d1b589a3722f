"""The child process that reads transcripts, so that gigabytes of JSON neither slow nor swell the daemon."""

import json
import os

from repomaster.daemon import child
from repomaster.daemon.sources import ledger
from repomaster.daemon.sources.copier import Copier
from repomaster.daemon.sources.registry import Source, Transcript
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.paths import Paths
from repomaster.shared.transfer.faults import Fault


def main() -> None:
    """Jobs and reports are JSON text, which unlike MessagePack carries a path that is not UTF-8."""
    os.nice(10)
    paths = Paths(*json.loads(child.read_job(str)))
    with ledger.opened(paths) as opened:
        copier = Copier(paths, opened)
        while True:
            source, *rest = json.loads(child.read_job(str))
            copier.added, copier.warnings, error = 0, [], ""
            try:
                copier.copy(Transcript(Source(*source), *rest))
            except (Fault, RepoMasterError, OSError) as fault:
                error = _cause(fault, rest[0])
            child.report(json.dumps({"added": copier.added, "warnings": copier.warnings, "error": error}))


def _cause(fault: Exception, path: str) -> str:
    if isinstance(fault, OSError) and fault.filename in (path, None):
        return fault.strerror or str(fault)
    return str(fault).rstrip(".")


if __name__ == "__main__":
    main()
