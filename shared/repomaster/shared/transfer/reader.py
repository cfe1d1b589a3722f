"""Reading a history file: all of it, or an error that says where it is wrong."""

import io
import os
from collections.abc import Iterator

from repomaster.shared.errors import RepoMasterError
from repomaster.shared.report import Reporter, Silent
from repomaster.shared.transfer.collector import Collector, Imported
from repomaster.shared.transfer.documents import documents
from repomaster.shared.transfer.faults import Fault, Record, as_record, at
from repomaster.shared.transfer.formats import FORMATS
from repomaster.shared.transfer.syntax import UNKNOWN, Document, parse
from repomaster.shared.transfer.transcripts import READERS, databases
from repomaster.shared.transfer.turns import set_projects

_PROGRESS_STEP = 500
_MAX_WARNINGS = 10


def read(path: str, reporter: Reporter | None = None) -> Imported:
    """The conversations in a file, or on stdin for "-". The content tells the format; the name does not."""
    collector, format = Collector(), ""
    reporter = reporter or Silent()
    name = "standard input" if path == "-" else path
    try:
        for member, data in documents(path):
            reporter.progress("Reading")
            with at(member):
                on_disk = not member and path != "-" and os.path.isfile(path)
                sample = (
                    data + databases.table_names(data, path)
                    if on_disk and data.startswith(databases.HEADER)
                    else data
                )
                if reader := next((each for each in READERS.values() if each.recognises(sample)), None):
                    reader.read(io.BytesIO(data), path if on_disk else "", None, collector)
                    format = reader.NAME
                else:
                    format = _collect(parse(data), collector, reporter)
    except Fault as fault:
        raise RepoMasterError(f"Cannot import {', '.join([name, *fault.places])}: {fault.cause}.") from None
    threads = [thread for thread in collector.threads if thread.messages]
    for thread in threads:
        set_projects(thread.messages)
    if collector.warnings and not threads:
        raise RepoMasterError(f"Cannot import {name}, {collector.warnings[0]}.")
    for warning in collector.warnings[:_MAX_WARNINGS]:
        reporter.notice(f"Warning: {name}, {warning}.")
    if len(collector.warnings) > _MAX_WARNINGS:
        reporter.notice(f"Warning: {name} has {len(collector.warnings) - _MAX_WARNINGS:,} more such faults.")
    return Imported(threads, dict(+collector.skipped), format)


def _collect(document: Document, collector: Collector, reporter: Reporter) -> str:
    """Hand the records to the format that knows them, and return its name."""
    if not any(document.records):
        return document.syntax
    objects = (record for record in document.records if isinstance(record, dict))
    format = next((f for record in objects for f in FORMATS if f.recognises(record, document.syntax)), None)
    if format is None:
        raise Fault(UNKNOWN)
    index = 0

    def records() -> Iterator[Record]:
        nonlocal index
        for index, record in enumerate(document.records):
            if index % _PROGRESS_STEP == 0:
                reporter.progress("Reading", index, len(document.records))
            if record is not None and record != {}:
                yield as_record(record, "an entry")

    try:
        format.read(records(), collector)
    except Fault as fault:
        raise fault.within(document.place(index)) from None
    return format.NAME or document.syntax
