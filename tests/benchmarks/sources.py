"""Follows generated transcripts: time until they are searchable, memory, `ask` meanwhile, and idle cost.

    python tests/benchmarks/sources.py [--megabytes N ...] [--said SHARE] [--folder FOLDER] [--embeddings]

Half the files are Claude Code's and half Codex's, 500 kB on average and of very different sizes. What is
said consists of random sentences from the standard library's docstrings; its source is the tool output.
With --folder, the transcripts are kept for the next run.
"""

import argparse
import ast
import contextlib
import random
import re
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.environment import hub_network, share_models
from support.product import Product
from support.projects import make_repository
from support.scripted import ScriptedModel
from support.transcripts import ClaudeSession, CodexSession, append, lines

FILES_PER_MEGABYTE = 2
PROJECTS = 20
PROBES = 20
PROGRAMS = ("grep -rn", "pytest -k")  # only the second's output is searched for errors


class Generator:
    def __init__(self, said):
        self.said, self.pick = said, random.Random(0)
        library = Path(sysconfig.get_path("stdlib"))
        files = sorted([*library.glob("*.py"), *library.glob("[a-h]*/*.py")])
        sources = [file.read_text(errors="replace") for file in files]
        self.code = "".join(sources)
        documented = (ast.Module, ast.ClassDef, ast.FunctionDef)
        nodes = (
            node for text in sources for node in ast.walk(ast.parse(text)) if isinstance(node, documented)
        )
        prose = " ".join(" ".join(filter(None, map(ast.get_docstring, nodes))).split())
        self.sentences = [each for each in re.split(r"(?<=\.) ", prose) if len(each) < 300]

    def prose(self, sentences):
        return " ".join(self.pick.choices(self.sentences, k=self.pick.randint(1, 2 * sentences)))

    def output(self):
        start = self.pick.randrange(len(self.code))
        return self.code[start : start + int(self.pick.expovariate(1 / 3000))]

    def write(self, folder, number, size):
        """A session that opens with a word which no other has."""
        options = {"cwd": folder / f"projects/p{number % PROJECTS}", "start": number * 10_000}
        if number % 2:
            session, path = (
                CodexSession(**options),
                f"codex/sessions/2026/03/{number % 28}/rollout-{number}.jsonl",
            )
            ask, say, run, records = session.ask, session.say, session.run, session.begin(f"codex-{number}")
        else:
            session, path = (
                ClaudeSession(**options, sessionId=f"claude-{number}"),
                f"claude-code/p{number % PROJECTS}/{number}.jsonl",
            )
            ask, say, records = (lambda text: [session.ask(text)]), (lambda text: [session.say(text)]), []

            def run(command, output):
                return session.use("Bash", output, command=command)

        data, said = bytearray(lines(records)), 0
        while len(data) < size:
            question, answer = self.prose(3) + ("" if said else f" {marker(number)}"), self.prose(12)
            said += len(question) + len(answer)
            data += lines(ask(question))
            while len(data) < said / self.said:
                data += lines(
                    run(f"{self.pick.choice(PROGRAMS)} {self.pick.choice(answer.split())}", self.output())
                )
            data += lines(say(answer))
        append(folder / path, bytes(data))


def marker(number):
    return f"zq{number}xv"


def generate(folder, megabytes, said):
    if folder.exists():
        return
    generator = Generator(said)
    for number in range(PROJECTS):
        make_repository(folder / f"projects/p{number}", {"README.md": f"Project {number}"})
    weights = [generator.pick.lognormvariate(0, 1.2) for _ in range(megabytes * FILES_PER_MEGABYTE)]
    for number, weight in enumerate(weights):
        generator.write(folder, number, weight / sum(weights) * megabytes * 1e6)


def family(app):
    daemon = psutil.Process(app.pid)
    return [daemon, *daemon.children(recursive=True)]


@contextlib.contextmanager
def sampled_memory(app):
    """The megabytes that the daemon and its children hold together, ten times a second."""
    samples, done = [], threading.Event()

    def sample():
        while not done.wait(0.1):
            with contextlib.suppress(psutil.NoSuchProcess):
                samples.append(sum(process.memory_info().rss for process in family(app)) / 1e6)

    threading.Thread(target=sample, daemon=True).start()
    yield samples
    done.set()


def milliseconds(app, *arguments):
    start = time.perf_counter()
    app.run(*arguments)
    return (time.perf_counter() - start) * 1000


def ask(app):
    return milliseconds(app, "ask", "How are cached connections closed after a timeout?")


def spread(times):
    return f"median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms of {len(times)}"


def idle_share(app, seconds):
    def used():
        return sum(sum(process.cpu_times()[:4]) for process in family(app))

    before = used()
    time.sleep(seconds)
    return (used() - before) / seconds


def measure(app, folder, idle_seconds):
    sizes = [file.stat().st_size for file in folder.rglob("*.jsonl")]
    before = [ask(app) for _ in range(12)][2:]
    with sampled_memory(app) as memory:
        start, during = time.perf_counter(), []
        for kind in ("claude-code", "codex"):
            app.run("sources", "add", kind, folder / kind)
        with app.spawn("sources", "sync", stderr=subprocess.DEVNULL) as sync:
            while sync.poll() is None:
                during.append(ask(app))
                with contextlib.suppress(subprocess.TimeoutExpired):
                    sync.wait(1)
        seconds = time.perf_counter() - start
    assert sync.returncode == 0
    for number in random.Random(1).sample(range(len(sizes)), PROBES):
        assert marker(number) in app.json("memory", "search", marker(number), "--json")[0]["text"]
    messages = sum(source["messages"] for source in app.json("sources", "list", "--json"))
    print(f"{sum(sizes) / 1e6:,.0f} MB in {len(sizes):,} files, {messages:,} messages")
    print(f"  searchable after  {seconds:.1f} s ({seconds / sum(sizes) * 1e9:.1f} s per GB)")
    print(f"  peak memory       {max(memory):.0f} MB")
    print(f"  ask before        {spread(before)}")
    print(f"  ask meanwhile     {spread(during)}")
    print(f"  ask afterwards    {spread([ask(app) for _ in range(10)])}")
    print(
        f"  an empty sync     {spread([milliseconds(app, 'sources', 'sync') for _ in range(10)])}", flush=True
    )
    if idle_seconds:
        print(f"  idle              {idle_share(app, idle_seconds):.2%} of a core over {idle_seconds} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[250, 1000])
    parser.add_argument(
        "--said", type=float, default=0.05, help="the share of the bytes that is conversation"
    )
    parser.add_argument("--idle", type=int, default=60, help="seconds to watch the last daemon for")
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--embeddings", action="store_true", help="embed in the background, as by default")
    parser.add_argument("--executable", help="the `repomaster` of another release")
    options = parser.parse_args()
    for megabytes in options.megabytes:
        with tempfile.TemporaryDirectory() as root, ScriptedModel() as model, Product(root, model.url) as app:
            app.executable = options.executable or app.executable
            if options.embeddings:
                del app.env["REPOMASTER_EMBEDDINGS"]
                app.env |= hub_network()
                share_models(app.paths.cache)
            folder = (options.folder or Path(root)).absolute() / f"{megabytes}-{options.said}"
            generate(folder, megabytes, options.said)
            measure(app, folder, options.idle if megabytes == options.megabytes[-1] else 0)


if __name__ == "__main__":
    main()
