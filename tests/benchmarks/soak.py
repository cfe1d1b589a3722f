"""Kills writers at random moments and counts what was lost; watches the daemon over many turns.

    python tests/benchmarks/soak.py [--kills N] [--turns N]

Exits with 1 when an acknowledged message is missing.
"""

import argparse
import itertools
import os
import random
import signal
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from repomaster import ConversationManager
from repomaster.shared.errors import RepoMasterError
from support.product import Product, wait_for
from support.scripted import ScriptedModel, say


def faults(acknowledged, files):
    """How many acknowledged messages are not there exactly once, as plain joblib reads the files."""
    stored = Counter(message["content"] for file in files for message in joblib.load(file))
    return sum(stored[text] != 1 for text in acknowledged)


def write_forever(folder, name, acknowledgements):
    conversation = ConversationManager("u", "unified", True, data_dir=folder)
    for number in itertools.count():
        conversation.add_message("user", text := f"{name}-{number}")
        os.write(acknowledgements, f"{text}\n".encode())
        if random.random() < 0.05:
            conversation._save_conversation()


def kill_library_writers(root, kills):
    """Two processes share a file, appending and rewriting. Returns acknowledged and lost messages."""
    pick, total, lost = random.Random(0), {}, {}
    for round_number in range(kills // 2):
        # A fresh file now and then, or loading would take all the time.
        folder = root / str(round_number // 10)
        folder.mkdir(parents=True, exist_ok=True)
        log = os.open(folder / "acknowledged", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        before, writers = os.fstat(log).st_size, []
        for name in "ab":
            if (pid := os.fork()) == 0:
                try:
                    write_forever(folder, f"{name}{round_number}", log)
                finally:
                    os._exit(1)
            writers.append(pid)
        wait_for(lambda log=log, before=before: os.fstat(log).st_size > before)
        for pid in writers:
            time.sleep(pick.uniform(0, 0.03))
            os.kill(pid, signal.SIGKILL)
            assert os.waitpid(pid, 0)[1] == signal.SIGKILL, "a writer ended by itself"
        os.close(log)
        acknowledged = (folder / "acknowledged").read_text().split()
        total[folder], lost[folder] = len(acknowledged), faults(acknowledged, folder.glob("*.pkl"))
        assert not list(folder.glob("*.damaged-*"))
    return sum(total.values()), sum(lost.values())


def echo(exchange):
    say("re ", exchange.received.body["messages"][-1]["content"].split()[-1])(exchange)


def kill_daemons(root, kills):
    """Eight clients ask in three conversations. Returns acknowledged and lost messages."""
    pick, acknowledged, done, numbers = random.Random(0), [], threading.Event(), itertools.count()

    def keep_asking(name):
        while not done.is_set():
            text = f"q{next(numbers)}"
            try:
                if app.request(app.question(text, name))["status"] == "complete":
                    acknowledged.extend([text, f"re {text}"])
            except (RepoMasterError, ConnectionError):
                time.sleep(0.02)

    with ScriptedModel() as model, Product(root, model.url) as app, ThreadPoolExecutor(8) as pool:
        model.default = echo
        clients = [pool.submit(keep_asking, f"c{number % 3}") for number in range(8)]
        try:
            for _ in range(kills):
                before = len(acknowledged)
                app.run("daemon", "start")
                wait_for(lambda before=before: len(acknowledged) > before, 120)
                time.sleep(pick.uniform(0, 0.1))
                app.kill_daemon()
                model.requests.clear()
        finally:
            done.set()
        for client in clients:
            client.result()
        assert not list(app.home.rglob("*.damaged-*"))
        return len(acknowledged), faults(acknowledged, app.home.rglob("*.pkl"))


def level_off(root, turns):
    """Each stored message has its place in the index. A leak shows against a new daemon on that store."""
    conversations = turns // 10

    def go_round(number):
        for turn in range(conversations):
            app.request(app.question(f"question {number * conversations + turn}", f"c{turn}"))
            model.requests.clear()
        memory, files = (daemon := psutil.Process(app.pid)).memory_info(), daemon.num_fds()
        heap = memory.rss - memory.shared  # the kernel may drop the libraries' pages at any time
        return f"{memory.rss / 1e6:.1f} MB, of which {heap / 1e6:.1f} are heap; {files} open files"

    with ScriptedModel() as model, Product(root, model.url) as app:
        model.default = say("an answer of some length " * 20)
        app.env |= {"REPOMASTER_HISTORY_CHARS": "2000", "REPOMASTER_SUMMARIES": "on"}  # so that indexes open
        app.run("daemon", "start")
        for number in range(10):
            print(f"  after {(number + 1) * conversations:>6,} turns: {go_round(number)}", flush=True)
        app.run("daemon", "restart")
        print(f"  a new daemon, after {conversations:,} more: {go_round(10)}")


def append_cost(root):
    managers, times = {}, {100: [], 100_000: []}
    for count in times:
        managers[count] = ConversationManager(str(count), "unified", True, data_dir=root)
        managers[count].messages = [{"role": "user", "content": f"{n} " + "x" * 200} for n in range(count)]
        managers[count]._save_conversation()
    for _, count in itertools.product(range(200), times):
        started = time.perf_counter()
        managers[count].add_message("user", "y" * 200)
        times[count].append(1000 * (time.perf_counter() - started))
    few, many = map(statistics.median, times.values())
    print(f"append: {few:.2f} ms at 100 messages, {many:.2f} ms at 100,000 ({many / few:.2f}x)")


def import_cost(root):
    seconds = []
    with Product(root) as app:
        app.run("daemon", "start")
        for count in (10_000, 100_000):
            lines = (f'{{"role": "user", "content": "{n} {"x" * 200}"}}\n' for n in range(count))
            (app.work / "in.jsonl").write_text("".join(lines))
            started = time.perf_counter()
            app.run("history", "import", "in.jsonl", "-c", f"n{count}")
            seconds.append(time.perf_counter() - started)
    few, many = seconds
    print(f"import: {few:.2f} s for 10,000 messages, {many:.2f} s for 100,000 ({many / few:.1f}x)")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=1000, help="half of library writers, half of the daemon")
    parser.add_argument("--turns", type=int, default=10_000, help="0 runs only the kills")
    arguments = parser.parse_args()
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        for soak in (kill_library_writers, kill_daemons) if arguments.kills else ():
            total, lost = soak(Path(folder, soak.__name__), arguments.kills // 2)
            print(
                f"{soak.__name__}: {arguments.kills // 2} kills, {total:,} acknowledged, {lost} lost",
                flush=True,
            )
            failed = failed or lost > 0 or total == 0
        if arguments.turns:
            append_cost(Path(folder, "append"))
            import_cost(Path(folder, "import"))
            level_off(Path(folder, "level"), arguments.turns)
    sys.exit(failed)


if __name__ == "__main__":
    main()
