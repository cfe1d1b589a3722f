"""How often a question without tools reaches the code when it should, and when it should not.

    python tests/benchmarks/routing.py DATA SOURCES

Each SWE-QA question is asked in its own repository, and should reach the code. The questions of LoCoMo and BEAM
are about past conversations; they are asked in the same repositories in turn, and should not. Two small sets of
everyday wordings are always asked, in pylint.
"""

import argparse
import asyncio
import json
import tempfile
from pathlib import Path

from routing_paraphrases import ABOUT_SOMETHING_ELSE, ABOUT_THE_REPOSITORY
from sdists import unpacked

from repomaster.daemon.agents.routing import route
from repomaster.daemon.repository import Repositories
from repomaster.shared.paths import locate
from repomaster.shared.report import Silent

PYLINT = "pylint==3.3.7"


def load(file):
    return [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]


async def measure(data, sources, only, home):
    about_code = load(data / "sweqa.jsonl")
    projects = sorted({case["pypi"] for case in about_code})
    sets = {"sweqa": [(case["pypi"], case["question"]) for case in about_code]}
    for name in ("locomo", "beam", "beam_coding"):
        questions = [each["question"] for chat in load(data / f"{name}.jsonl") for each in chat["questions"]]
        sets[name] = [(projects[n % len(projects)], question) for n, question in enumerate(questions)]
    sets = {
        name: [case for case in cases if not only or case[0].partition("==")[0] in only]
        for name, cases in sets.items()
    }
    sets["everyday, code"] = [(PYLINT, question) for question in ABOUT_THE_REPOSITORY]
    sets["everyday, other"] = [(PYLINT, question) for question in ABOUT_SOMETHING_ELSE]

    repositories = Repositories(locate({"REPOMASTER_HOME": str(home)}))
    print(f"{'':16}{'questions':>10}{'sent to the code, %':>21}")
    for name, cases in sets.items():
        routed = 0
        for project in sorted({project for project, _ in cases}):
            repository = await repositories.open(unpacked(project, sources), Silent())
            for question in (question for asked_in, question in cases if asked_in == project):
                routed += (
                    await route("unified", question, False, False, repository.match_strength) == "repository"
                )
        print(f"{name:16}{len(cases):10}{100 * routed / len(cases):21.1f}")
    await repositories.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("sources", type=Path)
    parser.add_argument("--only", nargs="+", metavar="PROJECT", help="as in: --only pylint xarray")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(measure(arguments.data, arguments.sources, arguments.only, scratch))
