"""How much of what a question needs is sent with it, and how long choosing that takes.

    python tests/benchmarks/recall.py DATA [--only library|daemon|speed|facts] [--home FOLDER] [--chars N]

DATA holds locomo.jsonl, beam.jsonl and madial_zh.jsonl, whose lines are
{"id", "messages", "questions": [{"question", "evidence": [message numbers]}]}.
The daemon's figures come from a real daemon. With --home, its indexes are kept for the next run.
"""

import argparse
import asyncio
import json
import random
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from repomaster.daemon.memory.database import Database

from repomaster import ConversationManager
from repomaster.daemon.memory import Memories
from repomaster.shared.paths import locate
from repomaster.shared.report import Silent
from repomaster.shared.settings import ModelChoice, Settings
from support.environment import hub_network, share_models
from support.product import Product
from support.scripted import ScriptedModel

BUDGETS = {"locomo": 8000, "beam": 8000, "madial_zh": 2000}

# Model-written: what the user said, the later question, and a word that a right answer has.
FACTS = [
    ("Our staging database listens on port 6543.", "Which port is the staging database on?", "6543"),
    ("I have just adopted a tortoise and named her Pimento.", "What is my tortoise called?", "pimento"),
    ("Remember that I am allergic to cashews.", "Which food do I have to avoid?", "cashew"),
    (
        "We picked Terraform over Pulumi for the infrastructure.",
        "Which infrastructure tool won?",
        "terraform",
    ),
    ("My manager is Oksana Verhoeven.", "Who do I report to at work?", "oksana"),
    ("The nightly backup goes to the bucket amber-vault.", "Where are backups stored?", "amber-vault"),
    ("I drive a green Skoda.", "What make is my car?", "skoda"),
    ("The lease on my flat ends in November.", "When does my lease run out?", "november"),
    ("Our API allows 240 requests a minute.", "What is the rate limit of our API?", "240"),
    ("My sister moved to Trondheim for her studies.", "In which city does my sister live?", "trondheim"),
    ("The next release has the code name Basalt.", "What did we name the next release?", "basalt"),
    ("I have been taking oboe lessons since spring.", "Which instrument am I learning?", "oboe"),
]


def load(data, name):
    with open(data / f"{name}.jsonl", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def report(title, conversations, sender):
    """`sender(conversation)` gives the function from a question to the history that is sent with it."""
    shares, replies, touched = [], [], []
    for conversation in conversations:
        send = sender(conversation)
        for case in conversation["questions"]:
            sent = send(case["question"])
            evidence = [conversation["messages"][number] for number in case["evidence"]]
            shares.append(statistics.mean(message["content"].strip() in sent for message in evidence))
            for text in (message["content"].strip() for message in evidence if message["role"] != "user"):
                replies.append(text in sent)
                touched.append(
                    any(text[at : at + 150] in sent for at in range(0, max(len(text) - 150, 1), 50))
                )
    line = f"{title:26} recall {statistics.mean(shares):6.1%} of {len(shares)} questions"
    if replies:
        line += f"; of {len(replies)} assistant messages {statistics.mean(replies):.1%} whole"
        line += f", {statistics.mean(touched):.1%} whole or in part"
    print(line, flush=True)


def library(data, budgets):
    for name, budget in budgets.items():

        def sender(conversation, budget=budget):
            manager = ConversationManager("benchmark", "unified", history_chars=budget)
            manager.messages = conversation["messages"]

            def send(question):
                prompt = manager.get_optimized_prompt(question)
                history = prompt.removeprefix("[History Message]:\n").rpartition("\n[Current User")[0]
                assert len(history) <= budget
                return history

            return send

        report(f"library {name} {budget}", load(data, name), sender)


def fill(product, name, messages):
    file = product.work / f"{name}.json"
    file.write_text(json.dumps(messages))
    if not product.file(name).exists():
        product.run("history", "import", file, "-c", name)
    outcome = product.run("history", "reindex", "-c", name, timeout=3600)
    assert "only keywords" not in outcome.stderr.lower(), outcome.stderr


def installed(home, model_url=None, **env):
    product = Product(home, model_url, REPOMASTER_EMBEDDINGS="on", **env)
    if not Path(product.paths.cache, "models").exists():
        share_models(product.paths.cache)
    return product


def daemon(data, budgets, home):
    with ScriptedModel() as model, installed(home, model.url) as product:
        for name, budget in budgets.items():
            product.env["REPOMASTER_HISTORY_CHARS"] = str(budget)

            def sender(conversation, name=name, budget=budget):
                label = re.sub(r"\W", "-", f"{name}-{conversation['id']}")
                fill(product, label, conversation["messages"])

                def send(question):
                    request = product.request(product.question(question, label, dry_run=True))
                    history = "".join(message["content"] for message in request["messages"][1:])
                    assert len(history) - len(question) <= budget
                    return history.rpartition(question)[0]

                return send

            report(f"daemon {name} {budget}", load(data, name), sender)
        assert not model.requests


def varied(data, count):
    """Messages of about 200 characters, recombined from the sentences of the English sets."""
    conversations = load(data, "locomo") + load(data, "beam")
    texts = (message["content"] for conversation in conversations for message in conversation["messages"])
    sentences = [s for text in texts for s in re.split(r"(?<=[.?!])\s+|\n", text) if 40 <= len(s) <= 100]
    pick = random.Random(0)
    return [
        {"role": ("user", "assistant")[number % 2], "content": " ".join(pick.choices(sentences, k=3))}
        for number in range(count)
    ]


async def timed(title, questions, build):
    walls, cpus = [], []
    for question in questions:
        wall, cpu = time.perf_counter(), time.process_time()
        await build(question)
        walls.append(1000 * (time.perf_counter() - wall))
        cpus.append(1000 * (time.process_time() - cpu))
    print(
        f"{title:40} median {statistics.median(walls):5.1f} ms (CPU {statistics.median(cpus):5.1f}), "
        f"first {walls[0]:5.0f} ms (CPU {cpus[0]:.0f})",
        flush=True,
    )


async def speed(data, count, home):
    """The vectors are random: searching them costs the same, and computing 100,000 takes a quarter hour."""
    messages = varied(data, count)
    questions = [
        case["question"] for name in ("locomo", "beam") for c in load(data, name) for case in c["questions"]
    ]
    questions = random.Random(0).sample(questions, 101)
    manager = ConversationManager("benchmark", "unified")
    manager.messages = messages

    async def from_library(question):
        manager.get_optimized_prompt(question)

    await timed(f"library, {count} messages", questions, from_library)

    paths = locate({"REPOMASTER_HOME": str(home)})
    share_models(paths.cache)
    settings = Settings(ModelChoice("openai", "unused"), hub_network())

    async def from_daemon(title, settings):
        memories = Memories(paths)
        memory = memories.open(home / "conversation.pkl")
        await timed(title, questions, lambda q: memory.context(list(messages), q, 24_000, settings, Silent()))
        await memory.reindex(messages, settings, Silent())
        print(f"{'':40} this process holds {psutil.Process().memory_info().rss >> 20} MB")
        await memories.close()

    await from_daemon(f"daemon, {count}, keywords, no cache", settings._replace(embeddings=False))
    database = Database(next(Path(paths.cache, "memory").glob("*.sqlite")))
    database.follow(messages)
    noise = random.Random(0)
    while texts := database.unembedded(5000):
        database.add_vectors(texts, [noise.randbytes(384) for _ in texts])
    database.close()
    await from_daemon(f"daemon, {count}, embeddings, restarted", settings)


def facts(data, home):
    """Each fact lies at least 500 turns back. The embedded model answers, with every default."""
    filler = [{"role": m["role"], "content": m["content"]} for m in varied(data, 1000 + 8 * len(FACTS))]
    messages = []
    for fact, _, _ in FACTS:
        messages += [{"role": "user", "content": fact}, {"role": "assistant", "content": "Noted."}]
        messages += [filler.pop() for _ in range(8)]
    sent = right = 0
    with installed(home) as product:
        fill(product, "facts", messages + filler)
        for fact, question, word in FACTS:
            request = product.json("ask", "-c", "facts", "--dry-run", question, timeout=1800)
            answer = product.run("ask", "-c", "facts", question, timeout=1800, status=None).stdout
            sent += fact in request["messages"][-1]["content"]
            right += word in answer.lower()
            print(f"  {question} -> {answer.strip()[:100]!r}", flush=True)
    print(f"facts 500 turns back: {sent} of {len(FACTS)} sent, {right} answered rightly")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=["library", "daemon", "speed", "facts"])
    parser.add_argument("--home", type=Path)
    parser.add_argument("--chars", type=int, help="one budget for all the sets")
    arguments = parser.parse_args()
    budgets = {name: arguments.chars or budget for name, budget in BUDGETS.items()}
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.only in (None, "library"):
            library(arguments.data, budgets)
        if arguments.only in (None, "daemon"):
            daemon(arguments.data, budgets, arguments.home or Path(scratch, "daemon"))
        if arguments.only in (None, "speed"):
            for count in (10_000, 100_000):
                asyncio.run(speed(arguments.data, count, Path(scratch, str(count))))
        if arguments.only in (None, "facts"):
            facts(arguments.data, Path(scratch, "facts"))


if __name__ == "__main__":
    main()
