"""How well and how fast the embedded default model answers, through the real commands.

    python tests/benchmarks/embedded.py facts|web
    python tests/benchmarks/embedded.py follow-ups [unhurried]  (unhurried: background work ends between turns)
    python tests/benchmarks/embedded.py long-answers          (follow-ups to answers that overflow the history)
    python tests/benchmarks/embedded.py repository FOLDER     (the unpacked source of requests 2.32)

The questions and what counts as right are model-labelled: an answer is right when it matches a pattern.
"""

import math
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.embedded_cases import FACTS, REPOSITORY, TOPICS, WEB
from repomaster.shared.protocol.requests import Status
from support.environment import share_models
from support.product import Product
from support.website import SearchService, Website, python_docs


def ask(app, question, *options):
    started = time.perf_counter()
    result = app.json("ask", "--json", *options, question, timeout=3600, status=None)
    result["seconds"] = time.perf_counter() - started
    result["prose"] = result["answer"].partition("\n\nSources:")[0]
    return result


def judge(question, pattern, result):
    right = bool(re.search(pattern, result["prose"], re.IGNORECASE | re.DOTALL))
    print(f"{'right' if right else 'WRONG'} {question}\n      {result['prose'][:240]!r}", flush=True)
    return right


def facts(app):
    """Every fact goes into one conversation; then the daemon stops, and each is asked for."""
    for fact, _, _ in FACTS:
        ask(app, fact)
    app.run("daemon", "stop")
    right = sum(judge(question, pattern, ask(app, question)) for _, question, pattern in FACTS)
    print(f"{right} of {len(FACTS)} facts recalled")
    print(ask(app, "How do I read a JSON file in Python?")["answer"])


def follow_ups(app, unhurried=False):
    more = ("Give one short example.", "What is a common mistake with it?", "When should I avoid it?")
    questions = [
        each for topic in TOPICS for each in (f"What is {topic}?", *more, "Sum that up in one sentence.")
    ]
    time_first_tokens(app, questions, unhurried)


def long_answers(app):
    forms = (
        "Write a long tutorial on {}, with five sections and code in each.",
        "Which section matters most?",
    )
    time_first_tokens(app, [form.format(topic) for topic in TOPICS[:3] for form in forms], unhurried=False)


def time_first_tokens(app, questions, unhurried):
    waits = []
    for number, question in enumerate(questions):
        started = time.perf_counter()
        with app.spawn("ask", question) as process:
            process.stdout.read(1)
            waits.append(time.perf_counter() - started)
            length = len(process.communicate()[0])
        print(f"turn {number + 1}: first token after {waits[-1]:.1f} s, {length} characters", flush=True)
        while unhurried and app.request(Status())["background_jobs"]:
            time.sleep(0.5)
    later = sorted(waits[1:])
    most = later[math.ceil(0.9 * len(later)) - 1]
    print(f"median {statistics.median(later):.1f} s, 9 in 10 within {most:.1f} s, worst {later[-1]:.1f} s")


def grounded(app, cases, *options):
    right, cited, seconds = 0, 0, []
    for question, pattern, source in cases:
        result = ask(app, question, "--no-history", *options)
        right += judge(question, pattern, result)
        cited += any(source in found.get("path", found.get("url")) for found in result["sources"])
        seconds.append(result["seconds"])
    typical = statistics.median(seconds)
    print(f"{right} of {len(cases)} right; expected source cited for {cited}; median {typical:.0f} s")


def repository(app, folder):
    grounded(app, REPOSITORY, "--mode", "repository_agent", "--repo", Path(folder).resolve())


def web(app):
    with Website(folder=python_docs()) as site, SearchService(site) as service:
        app.env |= {"REPOMASTER_SEARXNG_URL": service.url, "REPOMASTER_WEB_ALLOW": site.address}
        grounded(app, WEB, "--mode", "deepsearch")


def main():
    parts = {
        "facts": facts,
        "follow-ups": follow_ups,
        "long-answers": long_answers,
        "repository": repository,
        "web": web,
    }
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder, Product(folder) as app:
        share_models(app.paths.cache)
        parts[sys.argv[1]](app, *sys.argv[2:])


if __name__ == "__main__":
    main()
