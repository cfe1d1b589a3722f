"""Fits the weights of recall's ranking, and of the gate that decides whether a question needs the past.

    python tests/benchmarks/recall_fit.py DATA WORK

DATA holds BEAM and sessions.tar.xz. LoCoMo and the project cipherbox are never read. It rewrites
shared/repomaster/shared/recall/weights.json, and writes WORK/weights-N.json, each fitted without BEAM's
fold N, which recall.py measures with. Vectors are kept in WORK for the next run. It needs the `fit` extra.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.recall_cases import TUNING_UNRELATED
from benchmarks.recall_data import FOLDS, load, session_questions, unpacked_sessions, written
from benchmarks.recall_stores import Stores, copied_sessions
from repomaster.shared.recall import intent, ranking, relevance
from repomaster.shared.recall.query import Scope, in_period
from repomaster.shared.recall.terms import is_stop_word, question_terms
from support.histories import buried, exchange
from support.product import Product

PROJECTS = ("evaluator", "chkit")
MEANING = ["meaning", "distinctive_meaning"]
# "answer" finds the passage that answers in an agent's work, and "evidence" the messages of a chat.
FEATURES = {
    "answer": ["keywords", "turn", "that_day", "concludes", "passage_length"],
    "evidence": ["keywords", "coverage", "that_day", "length", "long_reply"],
}
PENALTY = 0.04
# The share of general questions that each gate's threshold stops among the sessions, in cross-validation.
STOPPED = {"gate": 0.9, "gate by keywords": 0.82}
FOLDED = KFold(8, shuffle=True, random_state=0)


def candidates(stores, index, question, with_meaning):
    query, scope = stores.query(question, with_meaning), Scope(np.arange(index.columns.entries) > 0)
    return query, ranking.find_candidates(index, query, scope, in_period(query, index.columns, scope))


def fit_ranking(lists, names):
    """A softmax over each question's candidates, under which the right ones are likely."""
    tables = [np.column_stack([features[name] for name in names]).astype(float) for features, _ in lists]
    deviation = np.concatenate(tables).std(axis=0) + 1e-9

    def loss(scaled):
        total, gradient = PENALTY * scaled @ scaled, 2 * PENALTY * scaled
        for table, (_, groups) in zip(tables, lists, strict=True):
            chance = np.exp((odds := table @ (scaled / deviation)) - odds.max())
            chance /= chance.sum()
            for right in groups:  # any one of a group will do
                total -= np.log(chance[right].sum()) / len(groups) / len(lists)
                wanted = chance[right] @ table[right] / chance[right].sum()
                gradient += (chance @ table - wanted) / deviation / len(groups) / len(lists)
        return total, gradient

    fitted = minimize(loss, np.zeros(len(names)), jac=True, method="L-BFGS-B").x / deviation
    return dict(zip(names, fitted.round(2).tolist(), strict=True))


def answer_lists(stores, index, questions, with_meaning):
    for question, pattern, _ in questions:
        found = candidates(stores, index, question, with_meaning)[1]
        texts = index.passages(found.passage.tolist())
        if (right := np.array([bool(pattern.search(texts[id].text)) for id in found.passage])).any():
            yield found.features, [right]


def evidence_lists(stores, index, chat, with_meaning):
    for case in chat["questions"]:
        if found := candidates(stores, index, case["question"], with_meaning)[1]:
            groups = [index.columns.number[found.entry] == number for number in case["evidence"]]
            if groups := [right for right in groups if right.any()]:
                yield found.features, groups


def logistic(rows, labels, strength, least_uses=1):
    """The weights by name, and each row's log odds from a fit that did not see it."""
    uses = Counter(name for row in rows for name in row)
    table = DictVectorizer(sparse=False)
    values = table.fit_transform(
        [{k: float(v) for k, v in row.items() if uses[k] >= least_uses} for row in rows]
    )
    model = LogisticRegression(C=strength, class_weight="balanced", max_iter=2000)
    unseen = cross_val_predict(model, values, labels, cv=FOLDED, method="decision_function")
    model.fit(values, labels)
    fitted = dict(zip(table.feature_names_, model.coef_[0].round(2).tolist(), strict=True))
    return fitted | {"bias": round(float(model.intercept_[0]), 2)}, unseen


def fit_gate(stores, histories, general):
    """`histories` are indexes, each with the questions that need it."""
    past = [row[0] for row in written("past")] + [each for _, questions in histories for each in questions]
    texts = [*dict.fromkeys(past), *general]
    labels = [text not in general for text in texts]
    wording, by_wording = logistic([intent.wording(text) for text in texts], labels, 1.0, least_uses=3)
    meaning, by_meaning = logistic([dict(enumerate(stores.query(t).vector)) for t in texts], labels, 3.0)
    offset = meaning.pop("bias")
    weights = {"wording": wording, "meaning": list(meaning.values())}
    weights["common"] = " ".join(sorted({term for text in general for term in question_terms(text)}))

    standing = [row[0] for row in written("standing")]
    follow_ups = [row[0] for row in written("follow_ups")]
    stems = {term[: intent.STEM_CHARS] for text in standing for term in question_terms(text)}
    rows = [intent.wording(text, stems) for text in (*standing, *texts, *follow_ups)]
    weights["standing"] = logistic(rows, [n < len(standing) for n in range(len(rows))], 1.0, least_uses=2)[0]
    weights["standing"] |= {
        stem: 0.0 for stem in sorted(stems) if stem not in weights["standing"] and not is_stop_word(stem)
    }

    uses = Counter(term for text in general for term in set(question_terms(text)))
    for name, with_meaning in (("gate", True), ("gate by keywords", False)):
        rows, labels, certain, is_real = [], [], [], []
        for index, questions in histories:
            for text in (*questions, *general[:: 9 if 0 < len(questions) < 40 else 1]):
                query, found = candidates(stores, index, text, with_meaning)
                if found:
                    # Each is judged as an unseen question would be.
                    common = {term for term in query.terms if uses[term] > (text in general)}
                    at = texts.index(text)
                    row = relevance.match_strength(found, common) | {"wording": by_wording[at]}
                    rows.append(row | ({"meaning": by_meaning[at] - offset} if with_meaning else {}))
                    labels.append(text not in general)
                    is_real.append(index is histories[0][0])
                    certain.append(relevance.names_what_was_said(query, found.matches, common))
        weights[name], odds = logistic(rows, labels, 10.0)
        odds[certain] = odds.max()
        threshold = np.quantile(odds[~np.array(labels) & is_real], STOPPED[name])
        weights[name]["bias"] = round(weights[name]["bias"] - float(threshold), 2)
        print(f"{name}: passes {np.mean(odds[labels] > threshold):.1%} of those that need the past")
    return weights


def fit(stores, sessions, chats):
    weights, work = {}, stores.index(sessions)
    questions = [each for project in PROJECTS for each in session_questions(project)]
    indexes = [(stores.index([chat["messages"]]), chat) for chat in chats]
    facts = [row for row in written("past") if len(row) == 2]
    general = [row[0] for row in written("general")] + TUNING_UNRELATED
    # The fourth history has the very words of every general question, as that of a team which works on git has.
    histories = [
        (work, [question for question, _, _ in questions]),
        (stores.index([buried(), *(exchange(said) for _, said in facts)]), [asked for asked, _ in facts]),
        (stores.index([*sessions, *(exchange(said) for _, said in facts)]), [asked for asked, _ in facts]),
        (
            stores.index(
                [exchange("Go on", f"Done: {' '.join(question_terms(text))}.") * 6 for text in general]
            ),
            [],
        ),
        *((index, [case["question"] for case in chat["questions"]]) for index, chat in indexes),
    ]
    for suffix, with_meaning in (("", True), (" by keywords", False)):
        lists = {
            "answer": list(answer_lists(stores, work, questions, with_meaning)),
            "evidence": [each for pair in indexes for each in evidence_lists(stores, *pair, with_meaning)],
        }
        for name, features in FEATURES.items():
            weights[name + suffix] = fit_ranking(lists[name], features + MEANING * with_meaning)
    return weights | fit_gate(stores, histories, general)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    arguments = parser.parse_args()
    stores, sessions = Stores(arguments.work), {}
    folder = unpacked_sessions(arguments.data, arguments.work)
    for project in PROJECTS:
        with tempfile.TemporaryDirectory() as home, Product(home) as product:
            sessions |= copied_sessions(product, folder / f"projects/-srv-{project}")
    chats = load(arguments.data, "beam") + load(arguments.data, "beam_coding")
    files = {fold: arguments.work / f"weights-{fold}.json" for fold in range(FOLDS)}
    for fold, file in (files | {None: Path(ranking.__file__).with_name("weights.json")}).items():
        write(file, fit(stores, list(sessions.values()), [chat for chat in chats if chat["fold"] != fold]))
        print(f"Wrote {file}")


def write(file, weights):
    file.write_text(
        "{\n" + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in weights.items()) + "\n}\n"
    )


if __name__ == "__main__":
    main()
