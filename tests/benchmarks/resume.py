"""Kills the client, the daemon or both at random moments of multi-step tasks, and resumes each task.

    python tests/benchmarks/resume.py [--kills N] [--seed N]

Exits with 1 when a step was lost, ran twice or was misreported.
"""

import argparse
import json
import random
import re
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.product import Product, wait_for
from support.scripted import ScriptedModel, calls, say

STEPS = 8
FAULTS = ("ran twice", "lost", "misreported")


class Task:
    """The model's side. It knows only what a request holds, so it repeats any step that was lost."""

    def __init__(self, name):
        self.name, self.requests, self.lost = name, 0, set()
        self.outcomes = {}  # by step, as the latest request gave them

    def __call__(self, exchange):
        outcomes = outcomes_in(exchange.received.body["messages"])
        self.lost |= {step for step, was in self.outcomes.items() if was != outcomes.get(step)}
        self.outcomes = outcomes
        self.requests += 1
        left = [step for step in range(STEPS) if step not in outcomes]
        # Every third reply has two calls, so that a kill can fall between them.
        chosen = left[: 2 if left and left[0] % 3 == 0 else 1]
        (calls(*map(self.command, chosen)) if chosen else say("All ", "done."))(exchange)

    def command(self, step):
        text = f"echo step-{step} >> {self.name}; sleep 0.01; echo finished"
        return "run_command", json.dumps({"command": text})


def outcomes_in(messages):
    """By step, "finished" or "interrupted". A call that is reported as not run is left out."""
    made = [call["function"]["arguments"] for m in messages for call in m.get("tool_calls") or ()]
    results = [message["content"] for message in messages if message["role"] == "tool"]
    outcomes = {}
    for arguments, result in zip(made, results, strict=True):
        if not result.startswith("Not run"):
            outcome = "interrupted" if "may have run in part" in result else result.split()[0]
            outcomes[int(re.search(r"step-(\d+)", arguments)[1])] = outcome
    return outcomes


def attempt(app, task, kill, pick, step_seconds):
    """Begin or resume the task. Returns whether a kill fell while it was at work."""
    begun = app.file(task.name).exists() and app.stored(task.name)
    before = task.requests
    with app.spawn(*(["resume"] if begun else ["ask", "Do it"]), "--yes", "-c", task.name) as client:
        if kill:
            # One kill in five can fall in the start-up, the rest among the steps.
            if pick.random() < 0.8:
                wait_for(lambda: task.requests > before or client.poll() is not None, 120)
            time.sleep(pick.uniform(0, 4 * step_seconds))
            kill = kill if client.poll() is None else None
        if kill in ("client", "both"):
            client.kill()
        if kill in ("daemon", "both"):
            app.kill_daemon()
        client.communicate(timeout=120)
    assert kill or client.returncode == 0 or is_done(app, task), client.returncode
    return bool(kill)


def is_done(app, task):
    last = app.stored(task.name)[-1:] if app.file(task.name).exists() else []
    return bool(last) and last[0]["role"] == "assistant" and "status" not in last[0]


def judge(app, task):
    ran = Counter(int(line.split("-")[1]) for line in (app.work / task.name).read_text().split())
    outcomes = task.outcomes
    assert sorted(outcomes) == list(range(STEPS))
    assert [message["role"] for message in app.stored(task.name)].count("user") == 1
    return {
        "tasks": 1,
        "finished": list(outcomes.values()).count("finished"),
        "reported as interrupted": list(outcomes.values()).count("interrupted"),
        "ran twice": sum(times > 1 for times in ran.values()),
        "lost": len(task.lost),
        "misreported": sum(
            outcome != "interrupted" and (outcome != "finished" or step not in ran)
            for step, outcome in outcomes.items()
        ),
    }


def kill_tasks(root, kills, seed=0):
    pick, counts, step_seconds = random.Random(seed), Counter(), None
    with ScriptedModel() as model, Product(root, model.url, REPOMASTER_RECALL="conversation") as app:
        app.run("daemon", "start")
        while counts["kills"] < kills:
            model.default = task = Task(f"task{counts['tasks']}")
            started = time.monotonic()
            while not is_done(app, task):
                victim = ("client", "daemon", "both")[counts["kills"] % 3]
                kill = victim if step_seconds and counts["kills"] < kills else None
                if attempt(app, task, kill, pick, step_seconds):
                    counts.update(["kills", f"kills of {victim}"])
            step_seconds = step_seconds or (time.monotonic() - started) / STEPS  # the first task runs whole
            counts.update(judge(app, task))
            model.requests.clear()
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        counts = kill_tasks(Path(folder), arguments.kills, arguments.seed)
    for name, count in counts.items():
        print(f"{name}: {count:,}")
    sys.exit(any(counts[fault] for fault in FAULTS))


if __name__ == "__main__":
    main()
