"""What is found and sent from real sessions of Claude Code, through a real daemon with its defaults.

    python tests/benchmarks/recall_sessions.py DATA WORK [--keywords] [--fitting]

DATA holds sessions.tar.xz. All three projects are in one history, and questions are asked from an empty
conversation outside them. Vectors are kept in WORK; the first run computes them, which takes about 3 minutes.
"""

import argparse
import json
import re
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.recall_cases import TUNING_UNRELATED, UNRELATED
from benchmarks.recall_data import session_questions, unpacked_sessions, written
from benchmarks.recall_stores import Stores, copied_sessions, give_known_vectors, installed, reindex, sent
from repomaster.shared.protocol.memory import MemorySearch
from repomaster.shared.recall.intent import is_plainly_general
from support.product import USER_ID
from support.scripted import ScriptedModel

# An action that went well after the error's lines, or words of the reply.
REMEDY = re.compile(r"\n  .*\n(?:\[…\]\n)?(?:ran|edited)|Assistant: (?:\[…\]\n)?(?!Actions:|ran |  )\S")


def share(results):
    return f"{sum(results)} of {len(results)} ({sum(results) / max(len(results), 1):.0%})"


def search(product, text):
    hits = product.request(MemorySearch(USER_ID, text, product.question("").settings, 5))
    assert all(len(hit["text"]) <= 1500 for hit in hits)
    return hits


def answers(product, project):
    rows = []
    for question, pattern, in_other_words in session_questions(project):
        shown = [bool(pattern.search(hit["text"])) for hit in search(product, question)]
        history = sent(product, question, budget=24_000)[0]
        rows.append((any(shown[:1]), any(shown), bool(pattern.search(history)), len(history), in_other_words))
    for title, chosen in (("all", rows), ("in other words", [row for row in rows if row[-1]])):
        first, five, asked, chars, _ = zip(*chosen, strict=True)
        print(f"  {title}: search shows the answer first {share(first)}, within five {share(five)};", end=" ")
        print(
            f"ask sends it {share(asked)}, in a median of {statistics.median(chars):,.0f} characters,",
            end=" ",
        )
        print(f"and nothing for {chars.count(0)}")


def errors(product, labels):
    hits = [(search(product, label["query"])[:1], label["sessions"]) for label in labels]
    right = [first[0] for first, sessions in hits if first and first[0]["session"] in sessions]
    remedied = sum(bool(REMEDY.search(hit["text"])) for hit in right)
    asked = [sent(product, label["query"], budget=24_000)[1] for label in labels]
    recalled = [
        any(m["session"] in label["sessions"] for m in ms) for ms, label in zip(asked, labels, strict=True)
    ]
    print(
        f"  error lines: session first {len(right)} of {len(hits)}, {remedied} with a later step or", end=" "
    )
    print(f"the reply; ask sends the session {share(recalled)}")


def decisions(folder):
    """From the raw transcripts: each approved plan and each reason for a refusal, with its session."""
    for file in sorted(folder.glob("*/*.jsonl")):
        plans = {}
        for record in map(json.loads, file.read_text().splitlines()):
            content = record.get("message", {}).get("content")
            if isinstance(content, str) and content.startswith("Implement the following plan:"):
                yield file.stem, content.partition("If you need specific details")[0]
            for block in content if isinstance(content, list) else ():
                if block.get("name") == "ExitPlanMode":
                    plans[block["id"]] = block["input"].get("plan", "")
                elif block["type"] == "tool_result" and not block.get("is_error"):
                    yield from [(file.stem, plans[id]) for id in [block["tool_use_id"]] if plans.get(id)]
                elif block["type"] == "tool_result" and "the user said:\n" in (text := str(block["content"])):
                    yield file.stem, text.partition("the user said:\n")[2]


def found_by_its_words(product, session, text):
    words = max(text.splitlines(), key=len).split()[:12]
    hits = search(product, " ".join(words))
    return any(hit["session"] == session and " ".join(words) in " ".join(hit["text"].split()) for hit in hits)


def other_questions(product, is_fitting):
    suffix = "" if is_fitting else "_unseen"
    general = [row[0] for row in written(f"general{suffix}")]
    unrelated = TUNING_UNRELATED if is_fitting else UNRELATED
    for title, questions in (("general questions", general), ("unrelated questions", unrelated)):
        print(
            f"{title} that get no history: {share([not sent(product, each)[1] for each in questions])};",
            end=" ",
        )
        print(f"by wording alone: {share([is_plainly_general(each) for each in questions])}")
    latest = product.json("sessions", "--all", "--json")[0]["session"]
    recalled = [sent(product, row[0], budget=24_000)[1] for row in written(f"standing{suffix}")]
    ends = [any(message["session"] == latest for message in messages) for messages in recalled]
    print(f"questions on where the work stands that get the latest session: {share(ends)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--keywords", action="store_true", help="with embeddings off")
    parser.add_argument("--fitting", action="store_true", help="the questions that the weights are fitted on")
    arguments = parser.parse_args()
    folder, embeddings = (
        unpacked_sessions(arguments.data, arguments.work),
        "off" if arguments.keywords else "on",
    )
    labels = list(map(json.loads, (folder / "labels.jsonl").read_text().splitlines()))
    with (
        tempfile.TemporaryDirectory() as home,
        ScriptedModel() as model,
        installed(home, model.url, REPOMASTER_EMBEDDINGS=embeddings) as product,
    ):
        sessions = copied_sessions(product, folder / "projects")
        if not arguments.keywords:
            Stores(arguments.work).index(sessions.values())
            give_known_vectors(product, arguments.work / "known.sqlite")
            reindex(product)
        for project in ("evaluator", "chkit") if arguments.fitting else ("cipherbox",):
            print(project)
            answers(product, project)
            errors(
                product, [each for each in labels if each["kind"] == "error" and each["project"] == project]
            )
        found = [found_by_its_words(product, *each) for each in decisions(folder / "projects")]
        print(
            f"approved plans and reasons for a refusal, of all projects, found by their words: {share(found)}"
        )
        other_questions(product, arguments.fitting)
        assert not model.requests


if __name__ == "__main__":
    main()
