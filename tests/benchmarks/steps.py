"""What the journal adds to a step, and how much of each request a prompt cache could serve.

python tests/benchmarks/steps.py
"""

import json
import os
import random
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from repomaster.shared.protocol.events import Approve, RunTool
from repomaster.shared.protocol.turn import Decision, ToolResult
from support.product import Product
from support.scripted import ScriptedModel, call, say

STEPS = 25


def journal_cost(root, rounds=15):
    """A step's time with and without a journal. The client answers at once, so only the daemon is timed."""
    output = "a line of output\n" * 120

    def answer(event):
        if isinstance(event, Approve):
            return Decision("allowed")
        if isinstance(event, RunTool):
            moments.append(time.perf_counter())
            return ToolResult(output, True, "ran `make` (exit 0)")
        return None

    times = defaultdict(list)
    with ScriptedModel() as model, Product(root, model.url) as app:
        app.run("daemon", "start")
        for number in range(2 * rounds):
            moments, journalled = [], number % 2 == 0
            model.script(*[call("run_command", command="make")] * STEPS, "Done.")
            result = app.request(app.question("Build it", f"c{number}", history=journalled), answer)
            assert result["status"] == "complete" and len(moments) == STEPS
            times[journalled].append(1000 * (moments[-1] - moments[0]) / (STEPS - 1))
    with_journal, without = statistics.median(times[True]), statistics.median(times[False])
    print(
        f"a step: {with_journal:.2f} ms with the journal, {without:.2f} ms with --no-history "
        f"({with_journal / without:.2f}x, {with_journal - without:.2f} ms more)"
    )


def cacheable(request):
    """In the order in which providers cache it."""
    return json.dumps([request.body.get("tools"), request.body["messages"]]).encode()


def prefix_reuse(root, turns=20, seed=0, with_memory=False):
    """Each turn reads two of the standard library's files, edits one, runs a command and answers.

    `with_memory` puts an old conversation about each file into the store, so that passages are recalled.
    Returns the share of bytes that repeat the request before: in each turn's first request, and in all.
    """
    pick, firsts = random.Random(seed), []
    library = sorted(path for path in Path(os.__file__).parent.glob("*.py") if path.stat().st_size > 8000)
    with ScriptedModel() as model, Product(root, model.url) as app:
        chosen = pick.sample(library, 2 * turns)
        for path in chosen if with_memory else ():
            advice = f"To tidy {path.stem}, keep its comments: {path.read_text()[:600]}"
            app.seed([f"How should we tidy {path.stem}?", advice], f"about-{path.stem.strip('_')}")
        for turn, (edited, other) in enumerate(zip(chosen[::2], chosen[1::2], strict=True)):
            for path in (edited, other):
                shutil.copy(path, app.work)
            line = next(
                line for line in edited.read_text().splitlines() if edited.read_text().count(line) == 1
            )
            model.script(
                call("read_file", path=edited.name, start=1, end=120),
                call("read_file", path=other.name, start=1, end=80),
                call("edit_file", path=edited.name, old=line, new=f"{line} # turn {turn}"),
                call("run_command", command=f"grep -n 'def ' {edited.name} | head -20"),
                say(f"I changed {edited.name} and checked it against {other.name}. " * 25),
            )
            firsts.append(len(model.requests))
            app.run("ask", "--yes", f"Now tidy {edited.stem} in the same way as {other.stem}")
        bodies = [cacheable(request) for request in model.requests]

    def share(numbers):
        repeated = sum(len(os.path.commonprefix(bodies[n - 1 : n + 1])) for n in numbers)  # noqa: RUF071
        return repeated / sum(len(bodies[n]) for n in numbers)

    return share(firsts[1:]), share(range(1, len(bodies)))


def main():
    with tempfile.TemporaryDirectory() as folder:
        journal_cost(Path(folder, "cost"))
        for with_memory in (False, True):
            first, every = prefix_reuse(Path(folder, f"prefix{with_memory}"), with_memory=with_memory)
            store = "beside 40 related conversations" if with_memory else "in an empty store"
            print(f"repeated prefix, {store}: {first:.1%} of each turn's first request, {every:.1%} of all")


if __name__ == "__main__":
    main()
