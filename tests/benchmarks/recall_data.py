"""The public conversations that recall is fitted and measured on, and the folds that keep the two apart.

Each line of a file is {"id", "messages", "questions": [{"question", "evidence": [message numbers]}]}.
"""

import itertools
import json
import re
import statistics
import tarfile
from pathlib import Path

FOLDS = 3
SETS = ("locomo", "beam", "beam_coding", "madial_zh")


def load(data, name):
    """Each conversation gets a name and a fold. The Chinese set is one conversation, and no fit sees it."""
    with open(Path(data, f"{name}.jsonl"), encoding="utf-8") as lines:
        conversations = [json.loads(line) for line in lines]
    for number, conversation in enumerate(conversations):
        conversation |= {"name": f"{name}-{number}", "fold": number % FOLDS}
        for message in conversation["messages"]:
            message["content"] = message["content"].strip()
    return conversations


def unpacked_sessions(data, work):
    """The folder of real Claude Code sessions, with `projects` and `labels.jsonl`."""
    if not (work / "sessions").exists():
        with tarfile.open(data / "sessions.tar.xz") as archive:
            archive.extractall(work, filter="data")
    return (work / "sessions").resolve()


def by_day(conversation):
    """The numbers of each day's messages, by a name for that day."""
    messages = conversation["messages"]
    days = itertools.groupby(range(len(messages)), lambda number: messages[number]["time"][:10])
    tag = conversation["name"][-1]
    return {f"chat-{tag}-{day}": list(numbers) for day, (_, numbers) in enumerate(days)}


class Tally:
    """Evidence recall: the mean share of a question's evidence messages whose whole text is sent."""

    def __init__(self):
        self.shares, self.replies, self.touched, self.chars = [], [], [], []
        self.without_passages = 0

    def add(self, conversation, case, sent):
        evidence = [conversation["messages"][number] for number in case["evidence"]]
        self.shares.append(statistics.mean(message["content"] in sent for message in evidence))
        self.chars.append(len(sent))
        self.without_passages += "[History Message]" not in sent
        for text in (message["content"] for message in evidence if message["role"] != "user"):
            self.replies.append(text in sent)
            self.touched.append(
                any(text[at : at + 150] in sent for at in range(0, max(len(text) - 150, 1), 50))
            )

    def __str__(self):
        line = f"recall {statistics.mean(self.shares):6.1%} of {len(self.shares)} questions"
        line += f" in {statistics.mean(self.chars):,.0f} characters"
        line += f"; {self.without_passages} got no passages"
        if self.replies:
            line += f"; of {len(self.replies)} assistant messages {statistics.mean(self.replies):.1%} whole"
            line += f", {statistics.mean(self.touched):.1%} whole or in part"
        return line


def written(name):
    """The lines of a file in recall_questions, split at "=>"."""
    lines = Path(__file__).with_name("recall_questions").joinpath(f"{name}.txt").read_text().splitlines()
    return [line.split(" => ") for line in lines if not line.startswith("#")]


def session_questions(project):
    """Each with the pattern of its answer, and whether it is in other words than the transcript's."""
    return [(asked.lstrip("~ "), re.compile(answer), asked[0] == "~") for asked, answer in written(project)]
