"""Reading a history file: all of it, or an error that says where it is wrong."""

from collections.abc import Iterator

from repomaster.shared.errors import RepoMasterError
from repomaster.shared.report import Reporter, Silent
from repomaster.shared.transfer.collector import Collector, Imported
from repomaster.shared.transfer.documents import documents
from repomaster.shared.transfer.faults import Fault, Record, as_record, at
from repomaster.shared.transfer.formats import FORMATS
from repomaster.shared.transfer.syntax import UNKNOWN, Document, parse

_PROGRESS_STEP = 500


def read(path: str, reporter: Reporter | None = None) -> Imported:
    """The conversations in a file, or on stdin for "-". The content tells the format; the name does not."""
    collector, format = Collector(), ""
    reporter = reporter or Silent()
    try:
        for member, data in documents(path):
            reporter.progress("Reading")
            with at(member):
                format = _collect(parse(data), collector, reporter)
    except Fault as fault:
        place = ", ".join(["standard input" if path == "-" else path, *fault.places])
        raise RepoMasterError(f"Cannot import {place}: {fault.cause}.") from None
    threads = [thread for thread in collector.threads if thread.messages]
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
