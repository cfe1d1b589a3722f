"""The manual's examples run, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from repomaster.shared.config import load_settings
from support.projects import make_repository

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def runnable(page):
    """Left out: installing, other models' downloads, and files of other tools. They have tests of their own."""
    lines = "".join(blocks(page, "sh")).splitlines(keepends=True)
    return [
        line for line in lines if "repomaster " in line and not re.search(r"pip |-m local:|llm logs|~/", line)
    ]


@pytest.fixture
def project(app):
    make_repository(app.work)
    make_repository(app.root / "other")
    (app.work / "notes.txt").write_text("A few words about retries.\n")
    return app


@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page)], ids=lambda page: page.name)
def test_the_commands_run(project, page):
    script = "".join(runnable(page))
    result = subprocess.run(
        ["bash", "-ec", script],
        env=project.env,
        cwd=project.work,
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    assert result.returncode == 0, result.stderr.decode()


def test_the_python_examples_run(project):
    examples = [block for page in PAGES for block in blocks(page, "python")]
    assert examples
    for example in examples:
        subprocess.run([sys.executable, "-c", example], env=project.env, cwd=project.work, check=True)


def test_the_example_configuration_is_valid(app):
    (example,) = blocks(ROOT / "docs/configuration.md", "toml")
    app.configure(example)
    assert load_settings(app.paths, env={}).model.label == "ollama:llama3.2"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_pages_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / target if target else page).read_text(errors="replace")  # or a picture
        headings = [
            re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in re.findall(r"(?m)^#+ (.*)", text)
        ]
        assert not anchor or anchor in headings, f"{target}#{anchor}"
