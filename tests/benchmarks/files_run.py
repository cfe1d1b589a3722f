"""How many of our source files one question with recall runs through, in the client and in a warm daemon.

python tests/benchmarks/files_run.py [EXECUTABLE]

A file counts when a function of it is called, other than while a module is being imported.
"""

import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.histories import buried, exchange
from support.product import Product
from support.projects import make_repository
from support.scripted import ScriptedModel

TRACER = """
import os, sys, threading, time

logged = {}

def trace(frame, event, _):
    file, now = frame.f_code.co_filename, time.time()
    if event == "call" and "/repomaster/" in file and now - logged.get(file, 0) > 0.5:
        while frame and "importlib" not in frame.f_code.co_filename:
            frame = frame.f_back
        if not frame:
            logged[file] = now
            with open(LOG, "a") as log:
                log.write(f"{now} {file}\\n")

sys.setprofile(trace)
threading.setprofile(trace)
"""


def main():
    with tempfile.TemporaryDirectory() as root, ScriptedModel() as model, Product(root, model.url) as app:
        (site := Path(root, "site")).mkdir()
        (site / "sitecustomize.py").write_text(f"LOG = {str(site / 'log')!r}\n{TRACER}")
        app.env["PYTHONPATH"], app.executable = str(site), sys.argv[1] if sys.argv[1:] else app.executable
        make_repository(app.work)
        app.seed(buried(*exchange("Our vault code is 4711.")), "other")
        app.run("ask", "Hello")
        app.run("history", "reindex", "--all")
        time.sleep(2)
        started = time.time()
        app.run("ask", "What is our vault code?")
        assert "4711" in model.requests[-1].text
        rows = (line.split(" ", 1) for line in (site / "log").read_text().splitlines())
        files = sorted({file.rpartition("/repomaster/")[2] for when, file in rows if float(when) >= started})
        print(*files, f"{len(files)} files", sep="\n")


if __name__ == "__main__":
    main()
