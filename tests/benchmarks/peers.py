"""repomaster, aichat, llm and Python's floor, each set up with the same history and the same instant model."""

import itertools
import json
import random
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics

import yaml

from benchmarks.recall_stores import copied_sessions, give_random_vectors, installed, reindex, store
from support.environment import clean_environment
from support.scripted import Exchange, ScriptedModel, say

ANSWER = "Zebras"
MOST_EMBEDDED = 1000  # messages; a longer history gets random vectors, which cost as much to search
SENTENCES = [
    sentence
    for text in topics.values()
    for sentence in re.split(r"(?<=[.?!])\s+", " ".join(text.split()))
    if 40 <= len(sentence) <= 95 and sentence.isascii()
]

SEED_LLM = """
import json, sys, llm, sqlite_utils
from llm.logs import LogStore
db = sqlite_utils.Database(llm.user_dir() / "logs.db")
db.execute("PRAGMA synchronous = OFF")
store = LogStore(db)
db["conversations"].insert({"id": "bench", "name": "bench", "model": "mock"})
store.ensure_thread("bench")
store.append("bench", [getattr(llm, m["role"])(m["content"]) for m in json.load(sys.stdin)])
db.conn.commit()
"""


@dataclass
class Contender:
    name: str
    command: list
    env: dict
    questions: list = None  # by default, about its history
    cwd: str = "/"


class _Unparsed(Exchange):
    """Parsing a peer's 20 MB request here would be charged to the peer."""

    def do_POST(self):
        self.server.sizes.append(len(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.default(self)


def instant_model():
    model = ScriptedModel()
    model.RequestHandlerClass, model.sizes, model.default = _Unparsed, [], say(ANSWER, " have stripes.")
    return model


def history(count):
    """Messages of about 200 characters, recombined from the sentences of Python's built-in help."""
    pick = random.Random(count)
    return [
        {"role": ("user", "assistant")[number % 2], "content": " ".join(pick.choices(SENTENCES, k=3))}
        for number in range(count)
    ]


def agent_history(root, folder, count):
    """Real sessions as the product copies them, over and over, each time as new ones."""
    with installed(root) as product:
        sessions = list(copied_sessions(product, folder).values())
    for number, messages in enumerate(itertools.cycle(sessions)):
        if (count := count - len(messages)) < 0:
            return
        yield (
            f"s{number}",
            [each | {"id": f"{number}-{each['id']}", "session": f"s{number}"} for each in messages],
        )


def chat_history(count, spread=False):
    """`spread` puts it into conversations of 100 messages."""
    messages, each = history(count), 100 if spread else count
    return ((f"c{start}" if start else "", messages[start : start + each]) for start in range(0, count, each))


def ours(root, model_url, conversations, executable=None):
    """With every default: durable writes, recall, embeddings and summaries. Its indexes are complete.

    A home that is there already is used again.
    """
    product = installed(root, model_url, REPOMASTER_SUMMARIES="on")
    product.executable = executable or product.executable
    if not Path(product.paths.conversations).exists():
        count = 0
        for name, messages in conversations:
            store(product, name, messages)
            count += len(messages)
        if count > MOST_EMBEDDED:
            give_random_vectors(product)
    reindex(product)
    product.run("daemon", "restart")
    return product


def asking(name, product, questions=None, cwd="/", **env):
    return Contender(name, [product.executable, "ask"], {**product.env, **env}, questions, cwd)


def floor(root):
    return Contender("floor", [sys.executable, "-c", "import click, zmq"], clean_environment(root))


def aichat(root, model_url, count, **env):
    client = {"type": "openai-compatible", "name": "mock", "api_base": model_url, "api_key": "k"}
    config = {
        "model": "mock:mock",
        "compress_threshold": 0,
        "clients": [{**client, "models": [{"name": "mock"}]}],
    }
    (root / "sessions").mkdir(parents=True)
    (root / "config.yaml").write_text(yaml.safe_dump(config))
    session = {"model": "mock:mock", "messages": history(count)}
    (root / "sessions/bench.yaml").write_text(yaml.dump(session, Dumper=yaml.CSafeDumper, width=10**6))
    command = [_program("aichat"), "-s", "bench", "--save-session"]
    return Contender("aichat", command, clean_environment(root, AICHAT_CONFIG_DIR=str(root), **env))


def llm(root, model_url, count):
    root.mkdir()
    models = [{"model_id": "mock", "model_name": "mock", "api_base": model_url}]
    (root / "extra-openai-models.yaml").write_text(yaml.safe_dump(models))
    (root / "default_model.txt").write_text("mock")
    env, program = clean_environment(root, LLM_USER_PATH=str(root)), _program("llm")
    python = Path(program).resolve().with_name("python")
    subprocess.run([python, "-c", SEED_LLM], input=json.dumps(history(count)).encode(), env=env, check=True)
    return Contender("llm", [program, "--cid", "bench"], env)


def _program(name):
    return shutil.which(name) or sys.exit(f"Put {name} on PATH; see docs/benchmarks.md.")
