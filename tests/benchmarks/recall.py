"""How much of what a question needs is sent with it, through a real daemon with its defaults.

    python tests/benchmarks/recall.py DATA WORK [--only NAME ...] [--tuning] [--keywords] [--no-gate]

Run recall_fit.py with the same folders first. Each of BEAM's conversations is asked about with the weights
that were fitted without it, and the vectors that the fit computed are used again. No fit sees the other sets.
"""

import argparse
import json
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks import recall_cases
from benchmarks.recall_data import FOLDS, Tally, by_day, load
from benchmarks.recall_stores import Stores, give_known_vectors, installed, reindex, sent, store
from repomaster import ConversationManager
from repomaster.shared.protocol.memory import MemorySearch
from repomaster.shared.recall import intent
from support.product import USER_ID
from support.scripted import ScriptedModel

WEIGHTS = Path(intent.__file__).with_name("weights.json")
BUDGETS = {"locomo": 8000, "beam": 8000, "madial_zh": 2000}


class Bench:
    def __init__(self, arguments, scratch, model):
        self.data, self.work, self._scratch, self._model = arguments.data, arguments.work, scratch, model
        self.unrelated = recall_cases.TUNING_UNRELATED if arguments.tuning else recall_cases.UNRELATED
        self.corrections = recall_cases.TUNING_CORRECTIONS if arguments.tuning else recall_cases.CORRECTIONS
        self.embeddings = "off" if arguments.keywords else "on"
        self._without_gate = arguments.no_gate

    def home(self, conversations):
        """A product that runs from a copy, so that its weights can be exchanged."""
        home = tempfile.mkdtemp(dir=self._scratch)
        product = installed(home, self._model.url, REPOMASTER_EMBEDDINGS=self.embeddings)
        product.recall = product.run_from_a_copy().with_name("recall")
        if self._without_gate:
            with (product.recall / "relevance.py").open("a") as source:
                source.write("\nverdict = lambda *_: Verdict(related=True)\n")
        for name, messages in conversations.items():
            store(product, name, messages)
        if self.embeddings == "on":
            Stores(self.work).index(conversations.values())
            give_known_vectors(product, self.work / "known.sqlite")
            reindex(product)
        return product

    def weights(self, conversation):
        is_fitted_on = conversation["name"].startswith("beam")
        return self.work / f"weights-{conversation['fold']}.json" if is_fitted_on else WEIGHTS

    def cases(self, product, conversations):
        """Each question with its conversation, while a daemon runs whose weights never saw that."""
        for fold in range(FOLDS):
            if chosen := [each for each in conversations if each["fold"] == fold]:
                shutil.copy(self.weights(chosen[0]), product.recall / "weights.json")
                product.run("daemon", "restart")
                yield from ((each, case) for each in chosen for case in each["questions"])


def day_by_day(conversations):
    return {
        name: [each["messages"][number] for number in numbers]
        for each in conversations
        for name, numbers in by_day(each).items()
    }


def library(bench):
    for name, budget in BUDGETS.items():
        tally = Tally()
        for conversation in load(bench.data, name):
            stored = json.loads(bench.weights(conversation).read_bytes())
            intent.weights().update({name: stored[name] for name in stored if name.endswith("by keywords")})
            manager = ConversationManager("benchmark", "unified", history_chars=budget)
            manager.messages = conversation["messages"]
            for case in conversation["questions"]:
                prompt = manager.get_optimized_prompt(case["question"])
                tally.add(conversation, case, prompt.rpartition("\n[Current User")[0])
        print(f"library, {name}: {tally}", flush=True)


def one_conversation(bench):
    for name, budget in BUDGETS.items():
        conversations, tally = load(bench.data, name), Tally()
        with bench.home({each["name"]: each["messages"] for each in conversations}) as product:
            for conversation, case in bench.cases(product, conversations):
                history, _ = sent(product, case["question"], conversation["name"], budget, recall="name")
                tally.add(conversation, case, history)
        print(f"one conversation, {name}: {tally}", flush=True)


def days(bench):
    conversations, tally, first = load(bench.data, "locomo"), Tally(), []
    with bench.home(day_by_day(conversations)) as product:
        for conversation, case in bench.cases(product, conversations):
            tally.add(conversation, case, sent(product, case["question"])[0])
            hits = product.request(MemorySearch(USER_ID, case["question"], product.question("").settings))
            numbers = by_day(conversation).get(hits[0]["conversation"], []) if hits else []
            first.append(not set(numbers).isdisjoint(case["evidence"]))
    print(f"each day a conversation, locomo: {tally}")
    print(
        f"  memory search puts a conversation with evidence first for {sum(first) / len(first):.1%}",
        flush=True,
    )


def coding(bench):
    tally = Tally()
    for conversation in load(bench.data, "beam_coding"):
        with bench.home({"chat": conversation["messages"]}) as product:
            for _, case in bench.cases(product, [conversation]):
                tally.add(conversation, case, sent(product, case["question"])[0])
    print(f"from an empty conversation, beam_coding: {tally}", flush=True)


def written_cases(bench):
    """Unrelated questions and corrections, among LoCoMo's days and then among BEAM's chats as well."""
    conversations = day_by_day(load(bench.data, "locomo"))
    for number, (said, corrected, _) in enumerate(bench.corrections):
        for text, month in ((said, 3), (corrected, 7)):
            time = f"2025-{month:02}-{number % 28 + 1:02}T10:00:00"
            conversations[f"talk-{month}-{number}"] = [
                {"role": "user", "content": text, "time": time},
                {"role": "assistant", "content": "Noted.", "time": time},
            ]
    beam = {each["name"]: each["messages"] for each in load(bench.data, "beam")}
    for title, held in (("LoCoMo", conversations), ("LoCoMo and BEAM", conversations | beam)):
        missed = defaultdict(list)
        with bench.home(held) as product:
            product.run("daemon", "start")
            for question in bench.unrelated:
                missed["unrelated"] += [question] * bool(sent(product, question)[1])
            for _, corrected, question in bench.corrections:
                missed["corrections"] += [question] * (corrected not in sent(product, question)[0])
        for kind, cases in (("unrelated", bench.unrelated), ("corrections", bench.corrections)):
            print(f"{kind}, among {title}: {len(cases) - len(missed[kind])} of {len(cases)} right")
            print(*(f"    {question}\n" for question in missed[kind]), sep="", end="", flush=True)


def main():
    parts = {part.__name__: part for part in (one_conversation, days, coding, written_cases, library)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    parser.add_argument(
        "--tuning", action="store_true", help="the written cases that thresholds are chosen on"
    )
    parser.add_argument("--keywords", action="store_true", help="with embeddings off")
    parser.add_argument("--no-gate", action="store_true", help="as if every question were related")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ScriptedModel() as model:
        for name in arguments.only:
            parts[name](Bench(arguments, scratch, model))
        assert not model.requests


if __name__ == "__main__":
    main()
