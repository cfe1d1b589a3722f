"""Times a whole `ask` beside aichat, llm and Python's floor, interleaved in one run.

    python tests/benchmarks/ask.py [--sizes N ...] [--rounds N] [--home FOLDER] [--chart FILE] [--no-relay]
                                   [--older EXECUTABLE] [--sessions FOLDER]

Needs aichat, llm, openssl and GNU time on PATH. Run it from an installed wheel, on an idle machine.
With --home, our indexes are kept for the next run. --older adds an earlier release, and --sessions a history of
agent work, made from a folder of Claude Code's transcripts.
"""

import argparse
import contextlib
import os
import pty
import random
import statistics
import subprocess
import sys
import tempfile
import termios
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks import chart, link, peers
from benchmarks.recall_data import written
from support.certificates import make_certificates
from support.projects import make_repository
from support.scripted import APIS, say

PICK = random.Random(0)
MOST_FOR_PEERS = 100_000  # messages; llm would take minutes for each question at a million
IN_DETAIL = 10_000  # messages, at which more is measured than the whole command
# aichat asks a terminal for its colours, its kind and its cursor, and waits a second for one that is silent.
TERMINAL_REPLIES = {
    b"\x1b]10;?": b"\x1b]10;rgb:ffff/ffff/ffff\x07",
    b"\x1b]11;?": b"\x1b]11;rgb:0000/0000/0000\x07",
    b"\x1b[c": b"\x1b[?62c",
    b"\x1b[6n": b"\x1b[1;1R",
}


def questions_in(name):
    asked = (line[0] for line in written(name))
    return [each.partition("?")[0].rpartition("|")[2].strip() + "?" for each in asked if "?" in each]


GENERAL = questions_in("general_unseen")  # the classifier was not fitted on these


def question():
    return f"What did we say about this: {PICK.choice(peers.SENTENCES)}"


def measure(contender, terminal=False, marker=peers.ANSWER):
    """Milliseconds until the answer's first word, and until the command has ended."""
    reading, writing = pty.openpty() if terminal else os.pipe()
    if terminal:
        termios.tcsetwinsize(writing, (24, 80))
    streams = {"stdin": subprocess.DEVNULL, "stdout": writing, "stderr": writing}
    if terminal:
        streams |= {"stdin": writing, "start_new_session": True}
    asked = PICK.choice(contender.questions) if contender.questions else question()
    started, first, seen = time.perf_counter(), None, b""
    with subprocess.Popen(
        [*contender.command, asked], env=contender.env, cwd=contender.cwd, **streams
    ) as process:
        os.close(writing)
        try:
            while data := os.read(reading, 1 << 16):
                seen = seen[-200:] + data
                if first is None and marker.encode() in seen:
                    first = time.perf_counter()
                for query, reply in TERMINAL_REPLIES.items():
                    if terminal and query in data:
                        os.write(reading, reply)
        except OSError:  # a terminal's way of saying that the other end has closed
            pass
    ended = time.perf_counter()
    os.close(reading)
    assert process.returncode == 0 and (first or contender.name == "floor"), (contender.name, seen)
    return 1000 * ((first or ended) - started), 1000 * (ended - started)


def interleaved(contenders, rounds, which=1, **options):
    times = defaultdict(list)
    for _ in range(rounds + 1):
        for contender in PICK.sample(contenders, len(contenders)):
            times[contender.name].append(measure(contender, **options)[which])
    return {contender.name: statistics.median(times[contender.name][1:]) for contender in contenders}


def footprint(contender, model):
    """The size of its request, and the command's peak memory in MB."""
    time.sleep(0.5)  # for our background summary, which is a request too
    model.sizes.clear()
    command = ["time", "-f", "%M", *contender.command, question()]
    result = subprocess.run(
        command, env=contender.env, stdin=subprocess.DEVNULL, capture_output=True, check=True
    )
    return model.sizes[0] if model.sizes else 0, int(result.stderr.split()[-1]) / 1000


def daemon_memory(product):
    daemon = psutil.Process(product.pid)
    return sum(process.memory_info().rss for process in [daemon, *daemon.children(recursive=True)]) / 1e6


def row(title, values, base="repomaster"):
    cells = (f"{name} {value:,.1f} ms ({value / values[base]:.2f}x)" for name, value in values.items())
    print(f"  {title:24}", "; ".join(cells), flush=True)


def warm_up(contenders, count):
    """Until each daemon has loaded its index and the encoder."""
    for _ in range(3):
        for contender in contenders:
            measure(contender)
        time.sleep(1 + count / 200_000)


def at_size(count, arguments, model, far, scratch):
    print(f"{count:,} messages", flush=True)
    home, rounds, floor = arguments.home or scratch, arguments.rounds, peers.floor(scratch)
    with contextlib.ExitStack() as stack:

        def stocked(name, spread=False, executable=None):
            history = peers.chat_history(count, spread)
            return stack.enter_context(peers.ours(home / f"{name}{count}", model.url, history, executable))

        product, spread = stocked("one"), stocked("spread", spread=True)
        older = arguments.older and stocked("older", executable=arguments.older)
        if not rounds:
            return {}
        ours = peers.asking("repomaster", product)
        warm = [ours, peers.asking("spread", spread), *([peers.asking("older", older)] if older else [])]
        warm_up(warm, count)
        warm += [peers.asking("general", product, GENERAL)]
        warm += [peers.asking("older, general", older, GENERAL)] if older else []
        warm += [replace(ours, name="with an option", command=[*ours.command, "--no-stdin"])]
        if count == 2:
            warm += [peers.asking("in a repository", spread, cwd=make_repository(scratch / "repository"))]
        row("whole command", interleaved([*warm, floor], 3 * rounds), "floor")
        print(f"  {'our daemon':24} {daemon_memory(product):,.0f} MB; spread {daemon_memory(spread):,.0f} MB")
        if count > MOST_FOR_PEERS:
            return {}

        others = [
            peer(scratch / f"{peer.__name__}{count}", model.url, count) for peer in (peers.aichat, peers.llm)
        ]
        few_rounds = rounds if count < 100_000 else max(rounds // 5, 3)  # llm takes many seconds there
        medians = interleaved([ours, floor, *others], few_rounds)
        row("beside the peers", medians)
        if count == IN_DETAIL:
            for contender in (ours, *others):
                sizes = "request {:,} bytes; peak memory {:,.0f} MB".format(*footprint(contender, model))
                print(f"  {contender.name:24} {sizes}")
            row("first byte, terminal", interleaved([ours, *others], rounds // 3, which=0, terminal=True))
            far_url, trust = far
            remote = [
                peers.asking("repomaster", product, OPENAI_BASE_URL=far_url, **trust),
                peers.aichat(scratch / f"far{count}", far_url, count, **trust),
            ]
            row("first token, 50 ms TLS", interleaved(remote, rounds, which=0))
            row("no daemon running", cold(product, spread, model, others[1], rounds // 3), "llm")
    return medians


def on_agent_work(arguments, model, scratch):
    print(f"{IN_DETAIL:,} messages of agent sessions", flush=True)
    home, asked = arguments.home or scratch, questions_in("chkit")
    with contextlib.ExitStack() as stack:
        warm = []
        for name, executable in [("repomaster", None), *[("older", arguments.older)] * bool(arguments.older)]:
            history = peers.agent_history(scratch / f"copies-{name}", arguments.sessions, IN_DETAIL)
            product = stack.enter_context(peers.ours(home / f"work-{name}", model.url, history, executable))
            warm += [
                peers.asking(name, product, asked),
                peers.asking(f"{name}, general", product, GENERAL),
            ]
        if arguments.rounds:
            warm_up(warm[::2], 10 * IN_DETAIL)
            row("whole command", interleaved([*warm, peers.floor(scratch)], 3 * arguments.rounds), "floor")


def cold(product, spread, model, llm, rounds):
    """In each wire format, and with the history spread."""
    starts = [(product, peers.asking(api, product, OPENAI_BASE_URL=model.url_for(api))) for api in APIS]
    times = defaultdict(list)
    for _ in range(rounds):
        for home, contender in [*starts, (spread, peers.asking("spread", spread))]:
            home.run("daemon", "stop")
            times[contender.name].append(measure(contender)[1])
            home.run("daemon", "stop")  # or its loading would slow the next
        times["llm"].append(measure(llm)[1])
    return {name: statistics.median(values) for name, values in times.items()}


def relay(product, model):
    """The model's own time is taken out: its whole stream is written in one piece."""
    print("Relaying a long answer")
    ours = peers.Contender("repomaster", [product.executable, "ask", "--no-history"], product.env)
    words = " ".join(peers.SENTENCES).split()
    for count in (1, 10_000, 20_000, 40_000):
        chunks = [
            peers.ANSWER,
            *(words[n % len(words)] + (" " if n % 60 else "\n\n") for n in range(1, count)),
        ]
        model.default = prerecorded(say(*chunks))
        piped, shown = (interleaved([ours], 5, terminal=terminal)["repomaster"] for terminal in (False, True))
        rates = f"piped {piped:,.0f} ms ({count / piped * 1000:,.0f} chunks/s); terminal {shown:,.0f} ms"
        print(f"  {count:>6,} chunks: {rates}", flush=True)


def prerecorded(step):
    recording = []

    def replay(exchange):
        if not recording:
            wire, exchange.wfile.write = exchange.wfile.write, recording.append
            step(exchange)
            exchange.wfile.write = wire
        exchange.wfile.write(b"".join(recording))

    return replay


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sizes", type=int, nargs="*", default=[2, 1000, 10_000, 100_000, 1_000_000])
    parser.add_argument("--rounds", type=int, default=15, help="0 only fills the homes")
    parser.add_argument("--older")
    parser.add_argument("--sessions", type=Path)
    parser.add_argument("--no-relay", action="store_true")
    parser.add_argument("--home", type=Path)
    parser.add_argument("--chart", type=Path)
    arguments = parser.parse_args()
    medians = defaultdict(dict)
    with tempfile.TemporaryDirectory() as folder, peers.instant_model() as model:
        scratch, secure = Path(folder), peers.instant_model()
        authority, tls = make_certificates(scratch)
        secure.socket = tls.wrap_socket(secure.socket, server_side=True, do_handshake_on_connect=False)
        with secure, link.slow_link(secure.server_port, 0.05) as port:
            far = f"https://127.0.0.1:{port}/v1", {"SSL_CERT_FILE": authority}
            for count in arguments.sizes:
                for name, value in at_size(count, arguments, model, far, scratch).items():
                    medians[name][count] = value
        if arguments.sessions:
            on_agent_work(arguments, model, scratch)
        if not arguments.no_relay:
            with peers.ours(scratch / "relay", model.url, peers.chat_history(2)) as product:
                relay(product, model)
    if arguments.chart:
        arguments.chart.write_text(chart.draw(medians))


if __name__ == "__main__":
    main()
