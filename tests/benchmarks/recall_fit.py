"""Fits the weights of recall's ranking.

    python tests/benchmarks/recall_fit.py DATA WORK

It rewrites shared/repomaster/shared/recall/weights.json from all of LoCoMo and BEAM. It also writes
WORK/weights-N.json, each fitted without the conversations of fold N, which recall.py measures with.
Vectors are kept in WORK for the next run. It needs the `fit` extra.
"""

import argparse
import asyncio
import functools
import json
import sqlite3
import sys
import warnings
from pathlib import Path

import numpy as np
from sklearn.neural_network import MLPClassifier

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.recall_data import FOLDS, by_day, load
from repomaster.daemon.memory import encoder
from repomaster.shared.recall import ranking
from repomaster.shared.recall.entries import entries_of, text_hash
from repomaster.shared.recall.features import find_candidates
from repomaster.shared.recall.index import Index
from repomaster.shared.recall.query import Query, Scope, days_asked_for
from repomaster.shared.recall.vectors import quantized
from repomaster.shared.report import Silent
from support.environment import MODELS, hub_network

UNITS, NETWORKS = 8, 3  # the networks' log odds are averaged, which makes them one of 24 units
PENALTY, EPOCHS = 0.5, 12
KEPT_NEGATIVES = 0.15
EVIDENCE_WEIGHT = 50  # one candidate in hundreds is evidence, which is too rare to learn from as it is
SET_WEIGHTS = {"locomo": 1.0, "beam": 2.0, "beam_coding": 3.0}  # the small sets must not be drowned out


class Stores:
    def __init__(self, work):
        self._known = sqlite3.connect(work / "known.sqlite")
        self._known.execute("CREATE TABLE IF NOT EXISTS vectors(hash INTEGER PRIMARY KEY, vector)")
        self.embed = functools.cache(asyncio.run(encoder.load(MODELS, hub_network(), Silent())))

    def index(self, conversations):
        """`conversations` are lists of messages."""
        index = Index(sqlite3.connect(":memory:"))
        for number, messages in enumerate(conversations, 1):
            index.add(number, entries_of(messages, range(len(messages))))
        passages = index.passages(list(range(index.columns.passages)))
        index.vectors.put(np.array(list(passages)), [self._vector(p.text) for p in passages.values()])
        self._known.commit()
        return index

    def _vector(self, text):
        for (vector,) in self._known.execute("SELECT vector FROM vectors WHERE hash = ?", (text_hash(text),)):
            return vector
        vector = quantized(self.embed(text))
        self._known.execute("INSERT INTO vectors VALUES (?, ?)", (text_hash(text), vector))
        return vector


def trials(data, stores):
    """Each conversation by itself, and LoCoMo again with all its days in one store, where `first` is its first id."""
    for name, weight in SET_WEIGHTS.items():
        for conversation in load(data, name):
            yield conversation, stores.index([conversation["messages"]]), None, weight
    conversations = load(data, "locomo")
    days = [[c["messages"][n] for n in numbers] for c in conversations for numbers in by_day(c).values()]
    index, first = stores.index(days), 1
    for conversation in conversations:
        yield conversation, index, first, SET_WEIGHTS["locomo"] / 2
        first += len(conversation["messages"])


def examples(data, stores):
    """For each network: its features' names, and rows of fold, label, weight and features."""
    names, rows = {}, {"with_meaning": [], "keywords_only": []}
    random = np.random.default_rng(0)
    for conversation, index, first, weight in trials(data, stores):
        scope = Scope(np.arange(index.columns.entries) > 0)
        for case in conversation["questions"]:
            embedding = functools.partial(stores.embed, encoder.embedded_part(case["question"]))
            for network in rows:
                query = Query.of(case["question"], embedding if network == "with_meaning" else None)
                found = find_candidates(index, query, scope, days_asked_for(query, index.columns, scope))
                if found is None:
                    continue
                numbers = index.columns.number[found.entries] if first is None else found.entries - first
                label = np.isin(numbers, case["evidence"])
                # A question counts the same however many messages its evidence has.
                weights = weight * np.where(label, 1 / len(case["evidence"]), 1 / KEPT_NEGATIVES)
                table = np.column_stack(
                    [np.full(len(label), conversation["fold"]), label, weights, *found.features.values()]
                )
                rows[network].append(table[label | (random.random(len(label)) < KEPT_NEGATIVES)])
                names[network] = list(found.features)
    return {network: (names[network], np.concatenate(tables)) for network, tables in rows.items()}


def fit(names, rows):
    labels, values = rows[:, 1], rows[:, 3:]
    weights = rows[:, 2] * np.where(labels, EVIDENCE_WEIGHT, 1)
    mean, deviation = values.mean(axis=0), values.std(axis=0) + 1e-9
    fitted = [
        MLPClassifier(
            [UNITS],
            alpha=PENALTY,
            batch_size=1024,
            learning_rate_init=0.01,
            max_iter=EPOCHS,
            random_state=seed,
        ).fit((values - mean) / deviation, labels, sample_weight=weights / weights.mean())
        for seed in range(NETWORKS)
    ]
    first = np.hstack([each.coefs_[0] for each in fitted]) / deviation[:, None]
    return {
        "weights": dict(zip(names, first.round(4).tolist(), strict=True)),
        "biases": (np.hstack([each.intercepts_[0] for each in fitted]) - mean @ first).round(4).tolist(),
        "outputs": (np.hstack([each.coefs_[1][:, 0] for each in fitted]) / NETWORKS).round(4).tolist(),
        "offset": round(
            float(np.mean([each.intercepts_[1] for each in fitted]) - np.log(EVIDENCE_WEIGHT)), 4
        ),
    }


def write(file, networks):
    text = json.dumps(networks)
    file.write_text(text.replace('], "', '],\n  "').replace('{"', '{\n  "').replace('}, "', '},\n  "') + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    warnings.filterwarnings("ignore", "Stochastic Optimizer")  # it is stopped early on purpose
    tables = examples(arguments.data, Stores(arguments.work))
    files = {fold: arguments.work / f"weights-{fold}.json" for fold in range(FOLDS)}
    for fold, file in (files | {None: Path(ranking.__file__).with_name("weights.json")}).items():
        write(file, {name: fit(names, rows[rows[:, 0] != fold]) for name, (names, rows) in tables.items()})
        print(f"Wrote {file}")


if __name__ == "__main__":
    main()
