"""What `mask` hides in real sessions, for judging its false alarms.

    python tests/benchmarks/masking.py FOLDER

FOLDER holds Claude Code transcripts. Every text is masked, tool results included, and each line that changed is
printed as it was: use only sessions that you may show.
"""

import json
import sys
import time
from collections import Counter
from pathlib import Path

from repomaster.shared.transfer.masking import mask


def texts_in(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from texts_in(item)
    elif isinstance(value, dict):
        yield from texts_in([item for key, item in value.items() if key not in ("signature", "data")])


def main():
    records = (json.loads(line) for file in Path(sys.argv[1]).rglob("*.jsonl") for line in file.open("rb"))
    texts = [text for record in records for text in texts_in(record.get("message", {}).get("content"))]
    start = time.process_time()
    masked = [*map(mask, texts)]
    seconds = time.process_time() - start
    changed = Counter()
    for before, after in zip(texts, masked, strict=True):
        changed.update(set(before.splitlines()) - set(after.splitlines()))
    for line, count in changed.most_common():
        print(count, line.strip()[:200])
    print(f"{changed.total()} lines changed in {sum(map(len, texts)):,} characters, in {seconds:.2f} s")


if __name__ == "__main__":
    main()
