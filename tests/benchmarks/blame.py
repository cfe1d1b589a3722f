"""How often `blame FILE:LINE` names the session that wrote the line, on real Claude Code sessions.

python tests/benchmarks/blame.py DATA [--lines N]

DATA holds `projects/`, laid out as Claude Code's folder. The files, and the author of each line, are rebuilt from
the patches in the raw transcripts, without our readers. They are written to a checkout at another path.
"""

import argparse
import json
import random
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1]))

from repomaster.shared.protocol.memory import Blame
from support.product import USER_ID, Product
from support.projects import make_repository


class Line(NamedTuple):
    text: str
    record: str = ""  # the one that added it; empty for a line that was only seen beside an edit


def edits_in(folder):
    """In order of time, and the sessions that hold each record: a fork repeats its origin's."""
    edits, holders = {}, defaultdict(set)
    for file in sorted(folder.rglob("*.jsonl")):
        for record in map(json.loads, file.open()):
            result = record.get("toolUseResult")
            if isinstance(result, dict) and "structuredPatch" in result:
                edits[record["uuid"]] = record["timestamp"], record["uuid"], result
                holders[record["uuid"]].add(record["sessionId"])
    return sorted(edits.values(), key=lambda edit: edit[:2]), holders


def apply(lines, record, result):
    """A hunk in a part of the file that no transcript has shown is added at its end."""
    if result.get("type") == "create":
        return [Line(text, record) for text in result["content"].split("\n")]
    for hunk in result["structuredPatch"]:
        rows = [(row[0], row[1:]) for row in hunk["lines"] if row[:1] in " +-" and row]
        before, known = (
            [text.strip() for sign, text in rows if sign != "+"],
            [each.text.strip() for each in lines],
        )
        at = next((at for at in range(len(known)) if known[at : at + len(before)] == before), None)
        if at is None or not before:
            removed = {text.strip() for sign, text in rows if sign == "-"}
            lines = [Line(each.text) if each.text.strip() in removed else each for each in lines]
            at, lines = (
                len(lines) + 1,
                [*lines, Line(""), *(Line(text) for sign, text in rows if sign != "+")],
            )
        old, new = iter(lines[at:]), []
        for sign, text in rows:
            line = Line(text, record) if sign == "+" else next(old)
            new += [] if sign == "-" else [line]
        lines = [*lines[:at], *new, *old]
    return lines


def rebuild(folder):
    """Each file's lines by its path in the project, and the sessions of each record."""
    edits, holders = edits_in(folder)
    root, files = folder.name.replace("-", "/"), defaultdict(list)
    for _, record, result in edits:
        if (path := result["filePath"].removeprefix(f"{root}/")) != result["filePath"]:
            files[path] = apply(files[path], record, result)
    return files, holders


def squeezed_lines(text):
    return {"".join(row.split()) for row in str(text).split("\n")}


def ever_added(folder):
    """Every line that any call set out to add, a sub-agent's too, without its white space."""
    added = set()

    def note(value):
        if "file_path" in value:
            new, old = value.get("new_string") or value.get("content", ""), value.get("old_string", "")
            added.update(squeezed_lines(new) - squeezed_lines(old))
        return value

    for file in folder.rglob("*.jsonl"):
        for line in file.open():
            json.loads(line, object_hook=note)
    return added


def measure(app, folder, count):
    (files, holders), added = rebuild(folder), ever_added(folder)
    checkout, settings = make_repository(app.root / folder.name.lstrip("-")), app.question("").settings
    for number, (path, lines) in enumerate(files.items()):
        for name, indent, lead in ((path, "", ""), (f"moved/{number}.txt", "\t", "# A new first line.\n")):
            (checkout / name).parent.mkdir(parents=True, exist_ok=True)
            (checkout / name).write_text(lead + "".join(f"{indent}{each.text}\n" for each in lines))
    places = [
        (path, f"moved/{number}.txt", at, line)
        for number, (path, lines) in enumerate(files.items())
        for at, line in enumerate(lines, 1)
        if line.text.strip()
    ]

    def sample(wanted):
        chosen = [place for place in places if wanted(place[3])]
        return random.Random(0).sample(chosen, min(count, len(chosen)))

    def first(name, at):
        authors = app.request(Blame(USER_ID, str(checkout / name), at, settings))
        return authors[0]["session"] if authors else None

    def alone(path, at, line):
        """The first answer once the line is cut from its file and pasted into a new one."""
        whole = (checkout / path).read_text()
        rest = (each.text for number, each in enumerate(files[path], 1) if number != at)
        (checkout / path).write_text("\n".join(rest))
        (checkout / "alone.txt").write_text(f"# A line of another author.\n{line.text}\n")
        answer = first("alone.txt", 2)
        (checkout / path).write_text(whole)
        return answer

    def share(answers):
        """From pairs of the first answer and the right ones. To say nothing is not wrong."""
        right = sum(answer in authors if authors else answer is None for answer, authors in answers)
        wrong = sum(answer not in (None, *authors) for answer, authors in answers)
        return f"{right / len(answers):.0%} of {len(answers)}, {wrong} wrong"

    written = sample(lambda line: line.record)
    short = sample(lambda line: line.record and len(line.text.strip()) < 10)
    long = sample(lambda line: line.record and len(line.text.strip()) >= 60)
    unwritten = sample(lambda line: not line.record and "".join(line.text.split()) not in added)
    older = sample(lambda line: not line.record and "".join(line.text.split()) in added)
    return [
        share([(first(path, at), holders[line.record]) for path, _, at, line in written]),
        share([(first(path, at), holders[line.record]) for path, _, at, line in short]),
        share([(first(moved, at + 1), holders[line.record]) for _, moved, at, line in written]),
        share([(alone(path, at, line), holders[line.record]) for path, _, at, line in long]),
        share([(first(path, at), ()) for path, _, at, _ in unwritten]),
        share([(first(path, at), ()) for path, _, at, _ in older]),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--lines", type=int, default=200, help="of each kind, in each project")
    parser.add_argument("--only", default="", help="the end of a project's name")
    arguments = parser.parse_args()
    projects = (arguments.data / "projects").resolve()
    with tempfile.TemporaryDirectory() as root, Product(root, "http://127.0.0.1:9/v1") as app:
        app.run("sources", "add", "claude-code", projects)
        app.run("sources", "sync")
        print(
            "| Project | Any line | Under 10 characters | File moved and indented | 60 characters, moved alone "
            "| No author, and says so | No known author, but an edit has the same text |"
        )
        print("|---" * 7 + "|")
        for folder in sorted(projects.glob(f"*{arguments.only}")):
            print(
                f"| {' | '.join([folder.name.rpartition('-')[2], *measure(app, folder, arguments.lines)])} |"
            )


if __name__ == "__main__":
    main()
