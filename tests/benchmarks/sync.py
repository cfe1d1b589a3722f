"""Joining a large history, and what sync costs a turn and a command.

python tests/benchmarks/sync.py [--messages N ...] [--days N]
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.history import seconds, write_store
from repomaster.shared.protocol.sync import SyncNow
from support.product import Product
from support.scripted import ScriptedModel

ROUNDS = 40
TURNS_A_DAY = 5


def peak_megabytes(app):
    lines = Path(f"/proc/{app.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1000


def sizes(place):
    return {path.name: path.stat().st_size for path in place.iterdir()}


def ratio(first, second):
    """Of the medians, with the two taking turns."""
    times = [(seconds(first), seconds(second)) for _ in range(ROUNDS)]
    one, other = map(statistics.median, zip(*times, strict=True))
    return f"{one / other:.2f}x ({1000 * one:.0f} against {1000 * other:.0f} ms)"


def join(root, url, messages):
    with (
        Product(root / "a", url) as first,
        Product(root / "b", url) as second,
        Product(root / "c", url) as alone,
    ):
        write_store(first, messages // 100, messages)
        started = seconds(lambda: first.run("sync", "init", root / "place", timeout=3000))
        key = first.run("sync", "key").stdout
        first.run("daemon", "stop")
        joined = seconds(lambda: second.run("sync", "join", root / "place", input=key, timeout=3000))
        joined += seconds(lambda: second.json("memory", "search", "invoice zx-4471", "--json")[0])
        carried = sizes(root / "place")
        print(
            f"{messages:,} messages: init {started:.1f} s, {len(carried)} files, {sum(carried.values()) / 1e6:.0f} MB"
        )
        print(
            f"  join until keywords find them: {joined:.1f} s, the daemon at most {peak_megabytes(second):.0f} MB"
        )
        print(
            "  sync now over daemon status:",
            ratio(lambda: second.run("sync", "now"), lambda: second.run("daemon", "status")),
        )
        if messages <= 100_000:
            write_store(alone, messages // 100, messages)
            alone.run("history", "reindex", "--all")
            question = "ask", "What did we say about the retry header?"
            print(
                "  ask with sync over without:",
                ratio(lambda: second.run(*question), lambda: alone.run(*question)),
            )


def daily_use(root, url, days):
    """Each turn is sent by itself, which is the most files that it can make."""
    with Product(root / "daily", url) as app:
        app.run("sync", "init", place := root / "daily-place")
        written, most = [], 0
        for number in range(days * TURNS_A_DAY):
            before = sizes(place)
            app.request(
                app.question(f"Question {number}: " + "what did we decide? " * 10, f"day{number // 50}")
            )
            app.request(SyncNow({}))
            written.append(sum(size for name, size in sizes(place).items() if name not in before))
            most = max(most, len(sizes(place)))
        over = sum(size > 20_000 for size in written)
        print(
            f"{len(written):,} turns: at most {most} files. Bytes a turn: median {statistics.median(written):,.0f},"
        )
        print(f"  mean {statistics.mean(written):,.0f}, most {max(written):,}; {over} turns wrote over 20 kB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument("--days", type=int, default=365)
    arguments = parser.parse_args()
    with ScriptedModel() as model:
        for messages in arguments.messages:
            with tempfile.TemporaryDirectory() as root:
                join(Path(root), model.url, messages)
        if arguments.days:
            with tempfile.TemporaryDirectory() as root:
                daily_use(Path(root), model.url, arguments.days)


if __name__ == "__main__":
    main()
