"""Homes with histories for the benchmarks of recall, and short cuts to their vectors."""

import asyncio
import contextlib
import functools
import pickle
import random
import re
import sqlite3
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from benchmarks.recall_data import load
from repomaster.daemon.memory import encoder
from repomaster.shared.recall.entries import entries_of, text_hash
from repomaster.shared.recall.index import Index
from repomaster.shared.recall.query import Query
from repomaster.shared.recall.vectors import DIMENSIONS, quantized
from repomaster.shared.report import Silent
from support.environment import MODELS, hub_network, share_models
from support.product import Product


class Stores:
    """Indexes in this process. What the embedding model makes of each passage is kept in WORK/known.sqlite."""

    def __init__(self, work):
        work.mkdir(parents=True, exist_ok=True)
        self._known = sqlite3.connect(work / "known.sqlite", timeout=600)
        self._known.execute("CREATE TABLE IF NOT EXISTS vectors(hash INTEGER PRIMARY KEY, vector)")
        self._embed = functools.cache(asyncio.run(encoder.load(MODELS, hub_network(), Silent())))

    def index(self, sessions):
        """`sessions` are lists of messages."""
        index = Index(sqlite3.connect(":memory:"))
        for number, messages in enumerate(sessions, 1):
            index.add(number, entries_of(messages, range(len(messages))))
        passages = index.passages(list(range(index.columns.passages)))
        index.vectors.put(np.array(list(passages)), [self._vector(p.text) for p in passages.values()])
        self._known.commit()
        return index

    def query(self, question, with_meaning=True):
        embedding = functools.partial(self._embed, encoder.embedded_part(question))
        return Query.of(question, embedding if with_meaning else None)

    def _vector(self, text):
        for (vector,) in self._known.execute("SELECT vector FROM vectors WHERE hash = ?", (text_hash(text),)):
            return vector
        vector = quantized(self._embed(text))
        self._known.execute("INSERT INTO vectors VALUES (?, ?)", (text_hash(text), vector))
        return vector


def installed(home, model_url=None, **env):
    product = Product(home, model_url, **{"REPOMASTER_EMBEDDINGS": "on", **env})
    if not Path(product.paths.cache, "models").exists():
        share_models(product.paths.cache)
    return product


def store(product, name, messages):
    product.file(name).parent.mkdir(parents=True, exist_ok=True)
    product.file(name).write_bytes(pickle.dumps(messages, 4))


def reindex(product):
    outcome = product.run("history", "reindex", "--all", timeout=7200)
    assert "only keywords" not in outcome.stderr.lower(), outcome.stderr


def give_known_vectors(product, known):
    """`known` is the file in which recall_fit.py keeps what the embedding model made of each text."""
    with _keyword_index(product) as db:
        db.execute("ATTACH ? AS known", (str(known),))
        db.execute(
            "REPLACE INTO vectors SELECT * FROM known.vectors WHERE hash IN (SELECT hash FROM passages)"
        )


def give_random_vectors(product):
    """Searching them costs what real ones do, and a million real ones take hours to compute."""
    noise = np.random.default_rng(0)
    with _keyword_index(product) as db:
        missing = (
            "SELECT DISTINCT hash FROM passages WHERE hash NOT IN (SELECT hash FROM vectors) ORDER BY hash"
        )
        rows = (
            (hash, quantized(noise.standard_normal(DIMENSIONS) / DIMENSIONS**0.5))
            for (hash,) in db.execute(missing).fetchall()
        )
        db.executemany("INSERT INTO vectors VALUES (?, ?)", rows)


def varied(data, count):
    """Messages of about 200 characters, recombined from the English sets' sentences, one a minute until now."""
    conversations = load(data, "locomo") + load(data, "beam")
    texts = (message["content"] for conversation in conversations for message in conversation["messages"])
    sentences = [s for text in texts for s in re.split(r"(?<=[.?!])\s+|\n", text) if 40 <= len(s) <= 100]
    pick, first = random.Random(0), datetime.now().astimezone() - timedelta(minutes=count)
    for number in range(count):
        yield {
            "role": ("user", "assistant")[number % 2],
            "content": " ".join(pick.choices(sentences, k=3)),
            "time": (first + timedelta(minutes=number)).isoformat(timespec="seconds"),
        }


@contextlib.contextmanager
def _keyword_index(product):
    """The daemon builds it, and is stopped so that it lets go of the file."""
    product.run("daemon", "restart")
    product.run("history", "reindex", "--all", env={"REPOMASTER_EMBEDDINGS": "off"}, timeout=7200)
    product.run("daemon", "stop")
    (file,) = Path(product.paths.cache).glob("memory/*.sqlite")
    with contextlib.closing(sqlite3.connect(file)) as db, db:
        yield db


def copied_sessions(product, folder):
    """Have the product follow a folder of Claude Code's, and return each session's messages by its id."""
    product.run("sources", "add", "claude-code", folder, env={"REPOMASTER_EMBEDDINGS": "off"})
    product.run("sources", "sync", env={"REPOMASTER_EMBEDDINGS": "off"}, timeout=1200)
    sessions = {}
    for file in sorted(Path(product.paths.conversations).rglob("*.pkl")):
        for message in pickle.loads(file.read_bytes()):
            sessions.setdefault(message["session"], []).append(message)
    return sessions


def sent(product, question, name="", budget=8000, **options):
    """The history of the request that the question would make, and where its passages are from."""
    product.env["REPOMASTER_HISTORY_CHARS"] = str(budget)
    request = product.request(product.question(question, name, dry_run=True, **options))
    history = "".join(message["content"] for message in request["messages"][1:])
    assert len(history) - len(question) <= budget
    return history.rpartition(question)[0], request["recalled"]
