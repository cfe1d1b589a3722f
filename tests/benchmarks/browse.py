"""How soon `browse` answers a key, on a pseudo-terminal, with many sessions and with a huge one.

    python tests/benchmarks/browse.py FOLDER [--sessions 10000] [--huge 50000]

The history is kept in FOLDER, so that only the first run has to write and index it.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.histories import prose
from support.product import Product
from support.sessions import seed_copy, session
from support.terminal import Terminal

RUNS = 7


def fill(app, sessions, huge):
    for n in range(sessions):
        texts = [prose(words, f"{n}.{at}") for at, words in enumerate((16, 120) * 3)]
        seed_copy(
            app,
            "codex",
            f"s{n}",
            *texts,
            f"Is it rare{n}x?",
            f"Only here{n}x.",
            title=f"Task {n}",
            hours_ago=n + 2,
        )
    texts = [f"Turn {n}. {prose(40, n)}" for n in range(huge)]
    app.seed(session("huge", *texts, prose(400_000) + " The end.", title="Huge", hours_ago=0), "huge")


def seconds(terminal, keys, text):
    """Until the text is on the screen. The emulator's own work counts too."""
    began = time.perf_counter()
    terminal.type(keys)
    terminal.until(lambda: any(text in line for line in terminal.screen.display), repr(text))
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--sessions", type=int, default=10_000)
    parser.add_argument("--huge", type=int, default=50_000, help="messages; one more has 2.8 MB")
    given = parser.parse_args()
    times = {}
    with Product(given.folder, "http://127.0.0.1:9/v1") as app:
        if not app.file("huge").exists():
            fill(app, given.sessions, given.huge)
        app.run("history", "reindex", "--all", timeout=1200)
        for run in range(RUNS):
            with Terminal([app.executable, "browse"], app.env, app.work, 120, 36) as terminal:
                for name, keys, text in (
                    ("start, to the first session's text", "", "Turn 0."),
                    ("a page down in the huge session", "\x1b[6~", "Turn 7."),
                    ("to the huge session's end", "\t\x1b[F", "The end."),
                    ("to the next session's text", "\t\x1b[B", prose(16, "0.0")[:40]),
                    ("a typed letter", "r", "Search: r"),
                    ("a word, to its session's text", f"are{run + 30}x", f"│ Only here{run + 30}x."),
                    (
                        "a word's middle, which reads all text",
                        f"\x15ere{run + 40}x",
                        f"│ Only here{run + 40}x.",
                    ),
                ):
                    times.setdefault(name, []).append(seconds(terminal, keys, text))
    for name, each in times.items():
        print(f"{name:<40}{statistics.median(each) * 1000:7.0f} ms")


if __name__ == "__main__":
    main()
