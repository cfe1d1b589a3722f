"""`history list` and `search` in a large store, beside `grep` on the same files.

python tests/benchmarks/history.py FOLDER [--conversations N] [--messages N] [--older EXECUTABLE]

FOLDER keeps the store, which takes a minute to write. With --older, a tenth of as many messages are imported, by
this release and by that one.
"""

import argparse
import json
import os
import pickle
import pydoc_data.topics
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.product import Product

ROUNDS = 7
# With how many conversations have it: one in so many.
PLANTED = {"invoice zx-4471": 1000, "Hauptstraße 5": 1000, "the retry header": 10}


def write_store(app, conversations, messages):
    """Stretches of Python's reference manual, 200 characters on average, under the keys that `ask` stores."""
    text, pick = " ".join(" ".join(pydoc_data.topics.topics.values()).split()), random.Random(0)
    for number in range(conversations):
        stored = []
        for place in range(messages // conversations):
            start = pick.randrange(len(text) - 400)
            when = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=30 * number + place)
            message = {
                "role": ("user", "assistant")[place % 2],
                "content": text[start : start + pick.randrange(20, 380)],
                "time": when.isoformat(),
                "model": "openai:scripted",
                "turn": f"{number:012x}{place // 2:08x}",
            }
            stored.append(message if place % 2 else message | {"folder": f"/home/dev/project-{number % 50}"})
        for phrase, every in PLANTED.items():
            if number % every == 0:
                pick.choice(stored)["content"] += f" {phrase}"
        app.file(f"c{number}").parent.mkdir(parents=True)
        app.file(f"c{number}").write_bytes(pickle.dumps(stored, 4))


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def time_import(messages, executable=None):
    """Into an empty home with a running daemon."""
    with tempfile.TemporaryDirectory() as root, Product(root, "http://127.0.0.1:9/v1") as app:
        app.executable = executable or app.executable
        (app.work / "in.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in messages))
        app.run("daemon", "start")
        return seconds(lambda: app.run("history", "import", "in.jsonl"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--conversations", type=int, default=10_000)
    parser.add_argument("--messages", type=int, default=1_000_000)
    parser.add_argument("--older", help="the `repomaster` of an earlier release")
    arguments = parser.parse_args()
    with Product(os.path.abspath(arguments.folder), "http://127.0.0.1:9/v1") as app:
        if not os.path.isdir(app.paths.conversations):
            write_store(app, arguments.conversations, arguments.messages)
        shutil.rmtree(app.paths.cache, ignore_errors=True)
        app.run("daemon", "start")
        grep = ["grep", "-rilF", "invoice zx-4471", app.paths.conversations]
        cases = {
            "grep -rilF": lambda: subprocess.run(grep, env=app.env, stdout=subprocess.PIPE, check=True),
            "list": lambda: app.run("history", "list"),
            **{
                f"search {text!r}": lambda text=text: app.run("history", "search", text.upper())
                for text in (*PLANTED, "nowhere to be found")
            },
            "search 'function' -n 20": lambda: app.run("history", "search", "function", "-n", "20"),
        }
        times = [{name: seconds(case) for name, case in cases.items()} for _ in range(1 + ROUNDS)]
        medians = {name: statistics.median(each[name] for each in times[1:]) for name in cases}
        print("| Command | First run, s | Median of the next, s | Times grep |\n|---|---|---|---|")
        for name, median in medians.items():
            print(
                f"| `{name}` | {times[0][name]:.2f} | {median:.2f} | {median / medians['grep -rilF']:.1f} |"
            )
        print(f"The daemon then takes {app.json('daemon', 'status', '--json')['memory_bytes'] / 1e6:.0f} MB.")
        files = (app.file(f"c{number}") for number in range(arguments.conversations // 10))
        stored = (each for file in files for each in pickle.loads(file.read_bytes()))
        messages = [{key: each[key] for key in ("role", "content", "time")} for each in stored]
    if arguments.older:
        times = [(time_import(messages), time_import(messages, arguments.older)) for _ in range(3)]
        ours, older = map(statistics.median, zip(*times, strict=True))
        print(
            f"Importing {len(messages):,} messages takes {ours:.2f} s, and {older:.2f} s with the older release."
        )


if __name__ == "__main__":
    main()
