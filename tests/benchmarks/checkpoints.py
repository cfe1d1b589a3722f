"""What checkpoints cost in Django's source, beside `git status` in the same folder.

python tests/benchmarks/checkpoints.py SOURCES

The source distribution is unpacked into SOURCES, and fetched if it is not there.
"""

import argparse
import contextlib
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.sdists import unpacked
from support.checkpoints import Project, listing
from support.product import Product
from support.scripted import ScriptedModel, call

DJANGO = "django==5.2"
ROUNDS = 11


def time_whole_turns(project, timed):
    """The real client and daemon, with one command that changes a file: both checkpoints are in the difference."""
    with ScriptedModel() as model, Product(project.work.parent / "product", model.url) as app:
        for number in range(ROUNDS + 1):
            for name, folder in (("an empty folder", app.work), ("Django", project.work)):
                model.script(call("run_command", command=f"echo {number} >> README.rst"), "Done.")
                with timed(f"A whole `ask` in {name}") if number else contextlib.nullcontext():
                    app.run("ask", "--yes", "q", cwd=folder)
        assert f"+{ROUNDS}" in app.run("diff", cwd=project.work).stdout


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources")
    source = unpacked(DJANGO, parser.parse_args().sources)
    times = defaultdict(list)

    @contextlib.contextmanager
    def timed(name):
        start = time.perf_counter()
        yield
        times[name].append((time.perf_counter() - start) * 1000)

    with tempfile.TemporaryDirectory() as root:
        os.environ["HOME"] = f"{root}/user"
        project = Project(os.path.realpath(root))
        shutil.copytree(source, project.work, symlinks=True, dirs_exist_ok=True)
        project.sh("git init -q; git add -A; git -c gc.auto=0 commit -qm source")
        original = listing(project.work / "django")
        folder, modules = str(project.work), sorted(project.work.glob("django/db/**/*.py"))
        with contextlib.closing(project.recorder()) as recorder, timed("The first checkpoint"):
            recorder.before_command([folder])
        for number in range(ROUNDS):
            with contextlib.closing(project.recorder()) as recorder:
                with timed("Before a command, in a new turn"):
                    recorder.before_command([folder])
                for module in modules[number * 5 : number * 5 + 5]:
                    module.write_text(f"{module.read_text()}# {number}\n")
                with timed("After a command that changed five files"):
                    recorder.after()
                with timed("Before and after an edit"):
                    recorder.before_write(folder, str(modules[-1]))
                    modules[-1].write_text(f"# {number}\n")
                    recorder.after()
            with timed("git status"):
                project.sh("git status --short")
        for _ in range(ROUNDS):
            with timed("The diff of a turn"):
                project.diff()
            with timed("The undo of a turn"):
                project.undo()
        assert listing(project.work / "django") == original and not project.notices
        time_whole_turns(project, timed)
        files = [path for path in Path(project.store.root).rglob("*") if path.is_file()]
        print(f"{DJANGO}: {sum(path.is_file() for path in source.rglob('*')):,} files")
        print(f"Stored: {sum(path.stat().st_size for path in files) / 1e6:.0f} MB")
    status = statistics.median(times["git status"])
    for name, values in times.items():
        median = statistics.median(values)
        print(
            f"{name:42} median {median:5.0f} ms, slowest {max(values):5.0f} ms, {median / status:5.1f} x git status"
        )


if __name__ == "__main__":
    main()
