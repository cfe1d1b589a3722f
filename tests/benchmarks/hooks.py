"""Times a warm hook beside Python's floor, and `setup --yes` up to the first search.

python tests/benchmarks/hooks.py hook DATA [--messages 100000] [--embeddings] [--home FOLDER]
python tests/benchmarks/hooks.py setup SESSIONS [--embeddings]

For `hook`, LoCoMo's messages become Claude Code's transcripts of one project, and the asking session's own
grows before each prompt. With --home they are kept for the next run. SESSIONS holds Claude Code's `projects`.
"""

import argparse
import json
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.environment import hub_network, share_models
from support.product import Product
from support.projects import make_repository
from support.transcripts import ClaudeSession, append

SESSION = 200  # messages
ROUNDS = 30
PICK = random.Random(0)
# None needs the past.
LATER_PROMPTS = (
    "Now add a test for the empty list",
    "Looks good, commit it",
    "Rename the helper and update the docs to match",
    "How do I undo my last commit?",
    "The button is still too wide on small screens, please make the family photo smaller",
)


def prepare(app, texts, count, projects):
    make_repository(app.work)
    for number in range(count // SESSION):
        session = ClaudeSession(app.work, start=number * 3600)
        records = session.turns(*PICK.sample(texts, SESSION - 1))
        for module in PICK.sample(range(400), 5):
            records += session.use("Write", file_path=f"{app.work}/src/module_{module}.py", content="pass")
        append(projects / f"work/{uuid.uuid4()}.jsonl", [*records, session.say("Done.")])
    app.run("setup", "--yes", timeout=3600)


def time_hook(app, arguments):
    chats = [json.loads(line) for line in (arguments.data / "locomo.jsonl").read_text().splitlines()]
    projects = Path(app.env["HOME"], ".claude/projects")
    if not projects.exists():
        texts = [message["content"] for chat in chats for message in chat["messages"]]
        prepare(app, texts, arguments.messages, projects)
    app.run("history", "reindex", "--all", timeout=3600)
    questions = [each["question"] for chat in chats for each in chat["questions"]]
    hook, times, spoke = [app.executable, "hook", "claude-code"], defaultdict(list), defaultdict(int)

    def run(label, command, **given):
        started = time.perf_counter()
        result = subprocess.run(
            command, input=json.dumps(given).encode(), env=app.env, capture_output=True, check=True
        )
        times[label].append(1000 * (time.perf_counter() - started))
        spoke[label] += bool(result.stdout) and len(times[label]) > 1

    PICK.seed(len(list(projects.glob("*/*"))))  # a kept home has the prompts of the runs before
    run("start", hook, hook_event_name="SessionStart", source="startup", session_id="start")
    for _ in range(ROUNDS + 1):
        name, session = str(uuid.uuid4()), ClaudeSession(app.work, start=PICK.randrange(10**7))
        own = projects / f"work/{name}.jsonl"
        given = {
            "hook_event_name": "UserPromptSubmit",
            "session_id": name,
            "cwd": str(app.work),
            "transcript_path": str(own),
        }
        prompts = {
            "first prompt": f"Fix the test of this: {PICK.choice(questions)}",
            "later prompt": PICK.choice(LATER_PROMPTS),
            "later, about the past": f"What did we say about this: {PICK.choice(questions)}",
        }
        app.run("sources", "sync")  # the session before, which the daemon would have copied meanwhile
        for label, prompt in prompts.items():
            time.sleep(0.1)
            run("floor", [sys.executable, "-c", "import click, zmq"])
            run(label, hook, **given, prompt=prompt)
            append(own, session.turns(prompt, "Done."))
    floor = statistics.median(times["floor"])
    print(f"{'':24}{'ms':>6}{'x floor':>9}  spoke\n{'floor':24}{floor:6.0f}")
    for label in prompts:
        median = statistics.median(times[label][1:])
        print(f"{label:24}{median:6.0f}{median / floor:9.2f}  {spoke[label]} of {ROUNDS}")


def time_setup(app, arguments):
    shutil.copytree(arguments.data / "projects", Path(app.env["HOME"], ".claude/projects"))
    started = time.perf_counter()
    out = app.run("setup", "--yes", timeout=600).stdout
    set_up = time.perf_counter() - started
    search = next(line for line in out.splitlines() if line.startswith("Try: "))
    found = subprocess.run(
        f"{search[5:]} --json", shell=True, env=app.env, cwd=app.work, capture_output=True, check=True
    )
    assert json.loads(found.stdout), search
    print(f"{out}\nsetup --yes: {set_up:.1f} s; with the first search: {time.perf_counter() - started:.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["hook", "setup"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--messages", type=int, default=100_000)
    parser.add_argument("--embeddings", action="store_true")
    parser.add_argument("--home", type=Path)
    arguments = parser.parse_args()
    env = {"REPOMASTER_EMBEDDINGS": "on" if arguments.embeddings else "off", **hub_network()}
    with tempfile.TemporaryDirectory() as scratch, Product(arguments.home or scratch, **env) as app:
        if arguments.embeddings and not Path(app.paths.cache, "models").exists():
            share_models(app.paths.cache)
        (time_hook if arguments.what == "hook" else time_setup)(app, arguments)


if __name__ == "__main__":
    main()
