"""The share of what matters in real Claude Code sessions that `sources` stores.

    python tests/benchmarks/copied_work.py SESSIONS

SESSIONS has `projects`, laid out as Claude Code's folder, and `labels.jsonl` with error lines and their sessions.
What should be there is picked out of the raw records here, without the readers. Only counts are printed.
"""

import argparse
import json
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

import joblib

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.product import Product

COMPARED_CHARS = 300  # at each end


def text_of(content):
    return content if isinstance(content, str) else "\n".join(each.get("text", "") for each in content or [])


def wanted(records):
    """Each kind with its text."""
    calls, was_refused = {}, False
    for record in records:
        content, details = record.get("message", {}).get("content"), record.get("toolUseResult")
        if record.get("operation") == "enqueue" and re.match(r"\s*+[^<{/]", record.get("content") or ""):
            yield "typed into the queue", record["content"]
        if plan := record.get("planContent"):
            yield "approved plans", plan
        is_prompt = record["type"] == "user" and not record.get("isMeta")
        if is_prompt and was_refused and re.match(r"[^<\[\n]", text_of(content)):
            was_refused = False
            yield "reasons in the prompt after a refusal", text_of(content)
        for block in content if isinstance(content, list) else []:
            if block["type"] == "tool_use":
                calls[block["id"]], was_refused = block, False
            if block["type"] != "tool_result":
                continue
            call, text = calls.get(block["tool_use_id"], {}), text_of(block.get("content"))
            if text.startswith("The user doesn't want"):
                reason = record.get("userFeedback") or text.partition("the user said:\n")[2]
                if reason and not reason.startswith("The user wants to clarify"):
                    yield "reasons given with a refusal", reason
                was_refused = True
            elif block.get("is_error"):
                continue
            elif call.get("name") == "ExitPlanMode":
                yield "approved plans", details["plan"]
            elif call.get("name") == "AskUserQuestion":
                yield from (("answers to questions", answer) for answer in details["answers"].values())
            elif call.get("name") in ("Task", "Agent") and details.get("status") == "completed":
                yield "sub-agents' reports", text_of(details["content"])


def plain(text):
    """Without colours and numbers, which the labels have changed."""
    return " ".join(re.sub(r"[\d.]*\d", "0", re.sub(r"\x1b\[[\d;]*m", "", text)).split())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sessions", type=Path)
    folder = parser.parse_args().sessions.absolute()
    with tempfile.TemporaryDirectory() as root, Product(root, "http://127.0.0.1:9/v1") as app:
        app.run("sources", "add", "claude-code", folder / "projects")
        app.run("sources", "sync", timeout=600)
        copies = map(joblib.load, Path(app.paths.conversations).glob("@*/*.pkl"))
        stored = {
            copy[0]["session"]: plain(" ".join(f"{m['content']} {m.get('actions', '')}" for m in copy))
            for copy in copies
        }
    found, total = Counter(), Counter()
    for file in folder.glob("projects/*/*.jsonl"):
        for kind, text in wanted(map(json.loads, file.read_text().splitlines())):
            ends = plain(text)[:COMPARED_CHARS], plain(text)[-COMPARED_CHARS:]
            found[kind] += all(end in stored.get(file.stem, "") for end in ends)
            total[kind] += 1
    for label in map(json.loads, (folder / "labels.jsonl").read_text().splitlines()):
        if label["kind"] == "error":
            kind = f"error lines, {label['project']}"
            found[kind] += any(plain(label["query"]) in stored.get(each, "") for each in label["sessions"])
            total[kind] += 1
    for kind in sorted(total):
        print(f"{kind:40} {found[kind]:4} of {total[kind]:<4} {found[kind] / total[kind]:.0%}")


if __name__ == "__main__":
    main()
