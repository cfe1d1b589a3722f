"""Recall's time and memory in a large history, through a real daemon.

    python tests/benchmarks/recall_scale.py DATA HOME --messages N [--conversations N] [--prepare]

HOME is filled and indexed if it is new, which is all that --prepare does. The stored vectors are random;
each question is really embedded. Building the context is timed as a whole dry run, socket included,
for the questions that get passages.
"""

import argparse
import itertools
import random
import statistics
import sys
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.recall_data import load
from benchmarks.recall_stores import give_random_vectors, installed, store, varied
from repomaster.shared.protocol.memory import MemorySearch
from repomaster.shared.protocol.requests import Status
from support.product import USER_ID, wait_for
from support.scripted import ScriptedModel

SECRET = "My locker code is heliotrope-4471."


def seconds(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def prepare(product, arguments):
    messages = varied(arguments.data, arguments.messages)
    for number in range(arguments.conversations):
        share = itertools.islice(messages, arguments.messages // arguments.conversations)
        store(product, f"talk-{number}" if number else "", list(share))
    print(f"keyword index and random vectors: {seconds(give_random_vectors, product):.0f} s")


def measure(product, arguments):
    sets = [each for name in ("locomo", "beam") for each in load(arguments.data, name)]
    questions = random.Random(0).sample(
        [case["question"] for each in sets for case in each["questions"]], 101
    )
    settings = product.question("").settings
    print(f"first ask, with no daemon: {seconds(product.run, 'ask', questions[0]):.2f} s")
    product.run("ask", SECRET)
    wait_for(lambda: not product.request(Status())["background_jobs"], 600)

    bare = [product.question(question, dry_run=True, history=False) for question in questions]
    asks = [product.question(question, dry_run=True) for question in questions]
    # Random vectors make many questions look unrelated, and those would be quick.
    asks = [ask for ask in asks if product.request(ask)["recalled"]]
    searches = [MemorySearch(USER_ID, question, settings) for question in questions]
    for title, requests in (
        ("a dry run without history", bare),
        ("context", asks),
        ("memory search", searches),
    ):
        times = sorted(1000 * seconds(product.request, request) for request in requests)
        print(
            f"{title}: median {statistics.median(times):.1f} ms, 9 in 10 within {times[len(times) * 9 // 10]:.1f} ms"
        )
    print(f"the daemon's memory: {psutil.Process(product.pid).memory_info().rss / 1e6:.0f} MB", flush=True)

    for command in (["list"], ["search", "heliotrope"]):
        times = [seconds(product.run, "history", *command) for _ in range(3)]
        print(f"history {command[0]}: first {times[0]:.2f} s, then {min(times[1:]):.2f} s")

    def recalled():
        return {
            (number, each["conversation"], each["number"])
            for number, ask in enumerate(asks[:20])
            for each in product.request(ask)["recalled"]
        }

    before = recalled()
    print(f"forget: {seconds(product.run, 'history', 'forget', '--yes', 'heliotrope-4471'):.1f} s")
    after = recalled()
    print(
        f"straight afterwards: {len(after)} messages recalled, {len(before & after)} of the {len(before)} before"
    )


def after_a_huge_message(product):
    line = b"2026-01-01 12:00:00 worker %d finished a batch of invoices without errors\n"
    log = b"".join(line % number for number in range(15 * 2**20 // (len(line) + 4)))
    product.run("ask", "-c", "huge", "Any errors?", input=log)
    times = [seconds(product.run, "ask", "-c", "huge", f"And worker {number}?") for number in range(10)]
    print(f"ten questions after a message of {len(log) / 2**20:.0f} MiB: the slowest took {max(times):.2f} s")
    product.run("history", "clear", "--yes", "-c", "huge")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("home", type=Path)
    parser.add_argument("--messages", type=int, default=100_000)
    parser.add_argument("--conversations", type=int, default=10_000)
    parser.add_argument("--prepare", action="store_true")
    parser.add_argument("--huge", action="store_true", help="also time questions after a 15 MiB message")
    arguments = parser.parse_args()
    with ScriptedModel() as model, installed(arguments.home, model.url) as product:
        if not product.file().exists():
            prepare(product, arguments)
        if not arguments.prepare:
            measure(product, arguments)
        if arguments.huge:
            after_a_huge_message(product)


if __name__ == "__main__":
    main()
