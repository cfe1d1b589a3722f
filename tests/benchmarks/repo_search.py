"""Accuracy and speed of `repo search`, with no model call.

    python tests/benchmarks/repo_search.py DATA SOURCES [--only accuracy|speed] [--cache FOLDER]

DATA holds swebench_lite.jsonl and sweqa.jsonl, whose lines are {"repo", "pypi", "question", "files"}.
Source distributions are unpacked into SOURCES, and fetched if they are not there.
"""

import argparse
import asyncio
import json
import shutil
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from sdists import unpacked

from repomaster.daemon.repository import Repositories
from repomaster.shared.paths import locate
from repomaster.shared.report import Silent

SETS = {"SWE-bench Lite": "swebench_lite.jsonl", "SWE-QA": "sweqa.jsonl"}
DJANGO = "django==4.2"
EDITED = "django/db/models/query.py"


def load(data, name):
    with open(data / SETS[name], encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def repositories_at(home):
    return Repositories(locate({"REPOMASTER_HOME": str(home)}))


async def accuracy(data, sources, home):
    repositories = repositories_at(home)
    print(f"{'':28}{'cases':>6}{'Acc@1':>7}{'Acc@5':>7}")
    for name in SETS:
        outcomes = defaultdict(list)
        for case in sorted(load(data, name), key=lambda case: case["pypi"]):
            repository = await repositories.open(unpacked(case["pypi"], sources), Silent())
            right = [hit.path in case["files"] for hit in await repository.search(case["question"], 5)]
            for group in (name, f"  {case['repo']}"):
                outcomes[group].append((any(right[:1]), any(right)))
            await repositories.sweep()
        for group, rows in outcomes.items():
            first, five = (100 * statistics.mean(column) for column in zip(*rows, strict=True))
            print(f"{group:28}{len(rows):6}{first:7.1f}{five:7.1f}")
    await repositories.close()


async def speed(data, sources, scratch):
    """Each time covers what a tool use does: bring the index up to date, then search for ten files."""
    root = shutil.copytree(unpacked(DJANGO, sources), scratch / "django")
    reports = [case["question"] for case in load(data, "SWE-bench Lite") if case["repo"] == "django/django"]

    async def ask(question):
        started = time.perf_counter()
        await (await repositories.open(root, Silent())).search(question, 10)
        return 1000 * (time.perf_counter() - started)

    def show(label, runs):
        print(f"{label:28}{len(runs):6}{statistics.median(runs):9.0f}{max(runs):9.0f}")

    print(f"{DJANGO + ', ms':28}{'runs':>6}{'median':>9}{'worst':>9}")
    for label in ("cold", "from the cache on disk"):
        repositories = repositories_at(scratch / "speed")
        show(label, [await ask(reports[0])])
        if label == "cold":
            await repositories.close()
    show("warm", [await ask(report) for report in reports])

    runs = []
    for number, report in enumerate(reports[:20]):
        name = f"added_by_edit_{number}"
        with open(root / EDITED, "a", encoding="utf-8") as file:
            file.write(f"\n\ndef {name}():\n    pass\n")
        runs.append(await ask(report))
        if not await (await repositories.open(root, Silent())).symbol(name):
            raise SystemExit("The index missed an edit.")
    show("after one edit", runs)
    await repositories.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("sources", type=Path)
    parser.add_argument("--only", choices=["accuracy", "speed"])
    parser.add_argument("--cache", type=Path, help="keeps the accuracy run's indexes for the next run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.only != "accuracy":  # first, so that nothing is warm
            asyncio.run(speed(arguments.data, arguments.sources, Path(scratch)))
        if arguments.only != "speed":
            asyncio.run(accuracy(arguments.data, arguments.sources, arguments.cache or Path(scratch, "home")))


if __name__ == "__main__":
    main()
