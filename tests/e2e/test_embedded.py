"""With no key: the installed product and a real small model, from its download on."""

import os
import shutil
import signal
import site
import subprocess
import sys
import venv
from pathlib import Path

from repomaster.shared.protocol.requests import Status
from support.environment import need, share_models
from support.product import Product, wait_for
from support.projects import git
from support.real_servers import SMALL, small_gguf
from support.website import Website

CHECKOUT = Path(__file__).parents[2]
PIP_ENVIRONMENT = dict(os.environ)  # how this machine reaches its package index; only pip gets it


def install_from_git(folder):
    """Into an environment of its own, which borrows the dependencies but cannot see the checkout."""
    need("git")
    source, environment = folder / "source", folder / "venv"
    for name in ("cmd", "daemon", "shared", "systemd"):
        shutil.copytree(CHECKOUT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(CHECKOUT / name, source)
    for step in (["init"], ["add", "."], ["commit", "-m", "release"]):
        git(source, *step)
    venv.create(environment)
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin/python", "install", "--no-deps"]
    subprocess.run([*pip, f"git+{source.as_uri()}"], env=PIP_ENVIRONMENT, check=True, capture_output=True)
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    assert (packages / "repomaster/systemd/repomaster-daemon.service").exists()
    return str(environment / "bin/repomaster")


def test_it_sets_itself_up_and_remembers_a_fact_across_a_restart_offline(tmp_path):
    with Product(tmp_path, REPOMASTER_MODEL=f"local:{SMALL}") as app:
        app.executable = install_from_git(tmp_path)
        # So small a model answers anything with code unless it is told otherwise.
        app.configure('temperature = 0\nmax_tokens = 40\nsystem = "Be brief. Write no code."')
        with app.spawn("ask", "--no-history", "Hello") as first:
            announcement = first.stderr.readline().decode()
            with app.spawn("ask", "My cat is called Biscuit.") as second:
                first.send_signal(signal.SIGINT)
                assert first.wait() == 130
                told, _ = second.communicate()
        assert SMALL in announcement and "MB" in announcement and "key" in announcement.lower()
        assert told.strip() and second.returncode in (0, 3)
        app.run("daemon", "stop")

        with Website() as hub:
            result = app.run("ask", "What is my cat called?", env={"HF_ENDPOINT": hub.url}, status=None)

        assert "Biscuit" in result.stdout and not hub.requests
        assert "loaded" in app.json("daemon", "status", "--json")["embedded_model"]


def test_a_follow_up_finds_its_history_read_although_the_last_question_came_with_passages(tmp_path):
    small_gguf()
    with Product(tmp_path, REPOMASTER_MODEL=f"local:{SMALL}", HF_HUB_OFFLINE="1") as app:
        share_models(app.paths.cache)
        app.configure('temperature = 0\nembeddings = false\nsummaries = false\nsystem = "Write no code."')
        app.seed(["What is the capital of Spain?", "Madrid."], mode="repository_agent")
        (app.work / "capitals.txt").write_text("The capital of France is Paris.\n")
        mode = ("--mode", "repository_agent")
        first = app.json("ask", "--json", *mode, "What is the capital of France?")
        wait_for(lambda: not app.request(Status())["background_jobs"], 120)
        (app.work / "capitals.txt").unlink()

        usage = app.json("ask", "--json", *mode, "Why?", status=None)["usage"]

        assert first["sources"]
        assert usage["input_tokens"] - usage["cached_tokens"] < 35  # the question and its framing


def test_a_failed_download_names_its_cause_and_the_alternatives_and_keeps_the_question(tmp_path):
    with Website() as hub, Product(tmp_path, HF_ENDPOINT=hub.url) as app:
        *_, error = app.run("ask", "q", status=1).stderr.splitlines()
        assert "SmolLM2-1.7B" in error and "key" in error.lower()
        assert app.contents() == ["q"]
