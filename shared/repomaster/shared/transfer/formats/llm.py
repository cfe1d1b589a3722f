"""The output of `llm logs --json`: one object for each exchange, with conversations interleaved."""

from collections.abc import Iterator

from repomaster.shared.transfer.collector import Collector, Thread
from repomaster.shared.transfer.faults import Fault, Record, as_list
from repomaster.shared.transfer.times import iso_time

NAME = "llm"


def recognises(record: Record, syntax: str) -> bool:
    return "prompt" in record and "response" in record and "role" not in record


def read(records: Iterator[Record], into: Collector) -> None:
    threads: dict[str, Thread] = {}
    for record in records:
        for key in ("prompt", "response"):
            if key not in record:
                raise Fault(f'the exchange has no "{key}"')
        conversation = str(record.get("conversation_id"))
        if conversation not in threads:
            threads[conversation] = into.thread(record.get("conversation_name"))
        thread, time = threads[conversation], iso_time(record.get("datetime_utc"), utc=True)
        ids = record.get("conversation_id"), record.get("id")
        into.skipped["system messages"] += bool(record.get("system"))
        into.skipped["attachments"] += len(as_list(record.get("attachments"), '"attachments"'))
        # Within a chain of tool calls, an exchange has a call for its response or a result for its prompt.
        if record.get("tool_results") and not record["prompt"]:
            into.skipped["tool messages"] += 1
        else:
            into.add(thread, {"role": "user", "content": record["prompt"], "time": time}, ids)
        reply = {"role": "assistant", "content": record["response"], "time": time}
        reply |= {"model": record.get("model"), "tool_calls": bool(record.get("tool_calls"))}
        into.add(thread, reply, ids)
