"""How often one of a brief's three sessions edited a file that the new session goes on to edit.

python tests/benchmarks/briefs.py SESSIONS [--projects NAME ...] [--embeddings]

SESSIONS holds `projects` and `labels.jsonl`. Each session's first prompt goes to the daemon as a hook sends
it, on the session's branch, when only the earlier ones have been copied. The weights were tuned on evaluator and chkit.
"""

import argparse
import json
import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.recall_data import written
from repomaster.shared.config import settings_without_model
from repomaster.shared.protocol.brief import HookBrief
from repomaster.shared.protocol.memory import ReindexAll
from repomaster.shared.protocol.sources import SyncSources
from support.environment import hub_network, share_models
from support.product import USER_ID, Product
from support.projects import make_repository


def prompts_of(transcript):
    """Each with its branch. Claude Code's own commands, such as /clear, run no prompt hook."""
    for record in map(json.loads, transcript.splitlines()):
        if record.get("type") != "user" or record.get("isMeta") or record.get("isCompactSummary"):
            continue
        content = record["message"]["content"]
        text = content if isinstance(content, str) else "\n".join(block.get("text", "") for block in content)
        if text.startswith(
            "<command-message>"
        ):  # the user's own command, which the hook gets as it was typed
            text = " ".join(re.findall(r"(?s)<command-(?:name|args)>(.*?)</command-", text))
        if text.strip() and not text.startswith(
            ("<task-notification", "<command-name>", "<local-command", "[Request interrupted")
        ):
            yield text, record.get("gitBranch") or "main"


def measure(app, data, project, labels):
    """For each measure, whether it held of each case."""
    folder, followed = make_repository(app.work / project), app.root / "transcripts"
    (followed / project).mkdir(parents=True)
    app.run("sources", "add", "claude-code", followed)
    settings, results = settings_without_model(app.paths, app.env), defaultdict(list)

    def briefed(prompt, told, occasion="first prompt"):
        brief = app.request(HookBrief(USER_ID, str(folder), settings, "new", occasion, prompt, tuple(told)))
        assert len(brief["text"]) <= 2500, brief
        told += brief["told"]
        return set(brief["sessions"])

    for label in labels:
        [file] = data.glob(f"projects/*/{label['session']}.jsonl")
        transcript = file.read_text().replace(f"/srv/{project}", str(folder))
        if label["sessions"]:
            ((prompt, branch), *later), told = list(prompts_of(transcript)) or [("", "main")], []
            (folder / ".git/HEAD").write_text(f"ref: refs/heads/{branch}\n")
            results["related"].append(briefed(prompt, told) & {*label["sessions"]})
            results["later prompts that got something"] += (
                briefed(each, told, "later prompt") for each, _ in later
            )
        (followed / project / file.name).write_text(transcript)
        app.request(SyncSources())
        if settings.embeddings:
            app.request(ReindexAll(settings))
    general = [question for (question,) in written("general_unseen")]
    results["general questions that got sessions"] = [briefed(each, []) for each in general]
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--projects", nargs="+", default=["evaluator", "chkit", "cipherbox"])
    parser.add_argument("--embeddings", action="store_true")
    arguments = parser.parse_args()
    labels = list(map(json.loads, (arguments.data / "labels.jsonl").read_text().splitlines()))
    env = {"REPOMASTER_EMBEDDINGS": "on" if arguments.embeddings else "off", **hub_network()}
    for project in arguments.projects:
        own = [label for label in labels if label["kind"] == "related" and label["project"] == project]
        with tempfile.TemporaryDirectory() as scratch, Product(scratch, **env) as app:
            if arguments.embeddings:
                share_models(app.paths.cache)
            for name, cases in measure(app, arguments.data, project, own).items():
                count = sum(map(bool, cases))
                print(f"{project}, {name}: {count} of {len(cases)} ({count / len(cases):.0%})", flush=True)


if __name__ == "__main__":
    main()
